"""`evaluate --against` and `evaluate --predictions`."""

import csv
import json

import pytest
from support import CASES, evaluate, rows_of
from support.multihop import question
from support.raw import quick_preprocess

from hopgraph.model.scoring.hotpotqa import NAMES
from hopgraph.model.scoring.rouge import ROUGE_TYPES, Rouge


def write_lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def test_paired_differences_and_the_examples_that_changed_most(shards, tmp_path, capsys):
    lead, before = evaluate(shards, tmp_path / "lead", "--baseline", "lead3")
    oracle, after = evaluate(
        shards, tmp_path / "oracle", "--baseline", "oracle", "--against", tmp_path / "lead"
    )
    against, rouge = oracle["against"], Rouge(["rouge1"])
    assert against["rouge1"] == pytest.approx(oracle["rouge1"] - lead["rouge1"], abs=0.011)
    gains = [
        (rouge(new["reference"], new["answer"])[0] - rouge(old["reference"], old["answer"])[0], old, new)
        for old, new in zip(before, after, strict=True)
    ]
    gain, old, new = max(gains, key=lambda found: found[0])
    texts = {"question": new["question"], "before": old["answer"], "after": new["answer"]}
    assert against["gained_most"][0] == {"id": new["id"], "change": round(gain, 2), **texts}
    for shown in (capsys.readouterr().out, (tmp_path / "oracle/report.html").read_text()):
        assert all(text in shown for text in ("Paired differences", "system lead3 → oracle", "Gained most"))

    back, _ = evaluate(shards, tmp_path / "back", "--baseline", "lead3", "--against", tmp_path / "oracle")
    assert back["against"]["lost_most"][0]["id"] == new["id"]


def test_only_the_settings_that_differ_are_listed(shards, extractive_run, tmp_path, capsys):
    evaluate(shards, first := tmp_path / "first", "--run", extractive_run)
    flags = ["--run", extractive_run, "--top-k", 1, "--against", first]
    assert evaluate(shards, tmp_path / "second", *flags)[0]["against"]["settings"] == {
        "top_k when answering": [None, 1]
    }

    metrics = json.loads((first / "metrics.json").read_text())
    del metrics["settings"]  # evaluations from earlier releases lack them
    (first / "metrics.json").write_text(json.dumps(metrics))
    evaluate(shards, tmp_path / "second", *flags)
    assert "does not record its settings" in capsys.readouterr().out


def test_an_evaluation_of_other_examples_is_refused(shards, tmp_path):
    evaluate(shards, tmp_path / "lead", "--baseline", "lead3")
    for flags, message in (
        (["--split", "dev", "--against", tmp_path / "lead"], "other examples"),
        (["--against", shards], "missing"),
    ):
        with pytest.raises(SystemExit, match=message):
            evaluate(shards, tmp_path / "refused", "--baseline", "lead3", *flags)


def test_another_systems_answers_score_the_same_in_any_order_and_on_one_line(shards, tmp_path):
    ours, predictions = evaluate(shards, tmp_path / "ours", "--baseline", "first-of-paragraph")
    with (tmp_path / "theirs.csv").open("w", newline="") as file:
        lines = ((p["answer"].replace("\n", " "), p["id"]) for p in reversed(predictions))
        csv.writer(file).writerows([("Answer", "ID"), *lines, ("Unasked.", "another")])
    for path in (tmp_path / "theirs.csv", tmp_path / "ours/predictions.jsonl"):
        theirs, _ = evaluate(shards, tmp_path / "scored", "--predictions", path)
        assert [theirs[name] for name in ROUGE_TYPES] == [ours[name] for name in ROUGE_TYPES]
        assert theirs["system"] == str(path)


def test_supporting_facts_are_scored_from_a_leaderboard_file_or_from_evidence(tmp_path):
    for split in ("train", "dev"):
        (tmp_path / f"{split}.json").write_text(json.dumps([question(n + len(split) * 9) for n in range(6)]))
    shards = quick_preprocess(dataset="hotpotqa", input=tmp_path, output=tmp_path / "shards").path
    ours, _ = evaluate(shards, tmp_path / "ours", "--baseline", "title-links")
    assert 0 < ours["sp_f1"] < 100
    for name in ("hotpot_predictions.json", "predictions.jsonl"):
        theirs, _ = evaluate(shards, tmp_path / "theirs", "--predictions", tmp_path / "ours" / name)
        assert [theirs[measure] for measure in NAMES] == [ours[measure] for measure in NAMES]

    records = [
        {"id": row["id"], "answer": row["answer"][0], "evidence": [*row["facts"], ["Elsewhere", 0]]}
        for row in rows_of(shards, "dev")
    ]
    theirs, _ = evaluate(
        shards, tmp_path / "theirs", "--predictions", write_lines(tmp_path / "a.jsonl", records)
    )
    assert (theirs["em"], theirs["sp_recall"], theirs["sp_prec"]) == (100, 100, 66.67)


def test_own_records_refuse_evidence_that_is_not_in_the_document(tmp_path):
    record = json.loads((CASES / "records/titled.jsonl").read_text().splitlines()[0])
    source = write_lines(tmp_path / "a.jsonl", [record, record | {"id": "asked", "split": "test"}])
    shards = quick_preprocess(dataset="custom", input=source, output=tmp_path / "shards").path

    def scored(sentence):
        line = {"id": "asked", "answer": "Norvik", "evidence": [["Aldous Works", sentence]]}
        predictions = write_lines(tmp_path / "p.jsonl", [line])
        return evaluate(shards, tmp_path / "out", "--predictions", predictions)[0]

    assert (scored(1)["sp_prec"], scored(1)["sp_recall"]) == (100, 50)
    with pytest.raises(SystemExit, match="not in its document"):
        scored(2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines[1:], "no answer for 1 of the 4 examples"),
        (lambda lines: [*lines, lines[0]], "line 5: an earlier record has the id"),
        (lambda lines: [*lines[:3], {"id": "a"}], "line 4: expected the fields"),
        (lambda lines: [line | {"evidence": ["A sentence."]} for line in lines], "needs a `title`"),
        (
            lambda lines: [{"id": line["id"], "text": "So."} for line in lines],
            "not in the predictions layout",
        ),
    ],
)
def test_a_file_that_could_mislead_is_refused(shards, tmp_path, change, message):
    lines = change([{"id": row["id"], "answer": "So."} for row in rows_of(shards, "test")])
    with pytest.raises(SystemExit, match=message):
        evaluate(shards, tmp_path / "out", "--predictions", write_lines(tmp_path / "a.jsonl", lines))
    assert not (tmp_path / "out").exists()


def test_the_predictions_are_never_written_over(shards, tmp_path):
    evaluate(shards, tmp_path, "--baseline", "lead3")
    with pytest.raises(SystemExit, match="would replace the file in --predictions"):
        evaluate(shards, tmp_path, "--predictions", tmp_path / "predictions.jsonl")

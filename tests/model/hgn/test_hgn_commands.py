"""train and evaluate for hgn, as a user runs them."""

import json
import shutil
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from support import evaluate, hopgraph, read_json_lines, rows_of, settings_file
from support.multihop import BANDS, question, save_language_model

from hopgraph.answer import Answerer
from hopgraph.errors import UserError
from hopgraph.model.data.splits import TrainingData
from hopgraph.model.hgn.chain.options import supporting_paragraphs
from hopgraph.model.hgn.chain.ranker import ChainResult
from hopgraph.model.hgn.confidence import ConfidenceFeatures
from hopgraph.model.hgn.predicting import HgnSystem
from hopgraph.model.hgn.selector import Selector
from hopgraph.model.hgn.settings import small
from hopgraph.model.scoring.hotpotqa import NAMES
from hopgraph.model.systems import load_predictor
from hopgraph.model.training.run import Run
from hopgraph.pipeline.shards import ShardFolder

STAGES = ["shortlist", "ranker", "selector", "reader"]


def train(hotpot, output, *flags):
    hopgraph("train", "--model", "hgn", "--data", hotpot, "--output", output, *flags)
    return json.loads((output / "run.json").read_text())


@pytest.fixture(scope="module")
def run(hotpot, language_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hgn")
    reader = shutil.copytree(language_model, folder / "reader")
    encoders = ("--selector-encoder", language_model, "--reader-encoder", reader)
    learnable = ("--reader-strategy", "full", "--reader-sentences", 2, "--precision", "fp32")
    by_stage = settings_file(selector={"batch_size": 8}, reader={"learning_rate": 1e-3, "epochs": 6})
    train(hotpot, folder / "run", *encoders, *learnable, *by_stage)
    shutil.rmtree(reader)  # the run has its own copy
    return shutil.move(folder / "run", folder / "moved")


def test_every_stage_learns_and_the_leaderboard_file_matches(hotpot, run, tmp_path, capsys):
    metrics, predictions = evaluate(hotpot, tmp_path, "--run", run)
    assert min(metrics[name] for name in NAMES) > 85
    assert {kind: scores["scored"] for kind, scores in metrics["by_type"].items()} == {
        "bridge": 12,
        "comparison": 4,
    }
    assert "comparison (4)" in capsys.readouterr().out
    assert metrics["confidence"]["mean"] == pytest.approx(
        100 * fmean(p["confidence"] for p in predictions), abs=0.01
    )
    assert metrics["confidence"]["mean"] > 70
    assert "Right answers, by their confidence" in (tmp_path / "report.html").read_text()
    assert (metrics["yes_no"]["scored"], metrics["baselines"]["title-links"]["scored"]) == (4, 16)
    assert "title-links: support" in (tmp_path / "report.html").read_text()
    assert {len(p["chain"]) for p in predictions} == {2}
    assert json.loads((tmp_path / "hotpot_predictions.json").read_text()) == {
        "answer": {p["id"]: p["answer"] for p in predictions},
        "sp": {p["id"]: [[e["title"], e["sentence"]] for e in p["evidence"]] for p in predictions},
    }
    assert {entry["stage"] for entry in read_json_lines(run / "log.jsonl")} == {*STAGES}


def test_top_n_fixes_the_number_of_facts(hotpot, run, tmp_path):
    _, predictions = evaluate(hotpot, tmp_path, "--run", run, "--top-n", 4)
    assert {len(prediction["evidence"]) for prediction in predictions} == {4}


def test_the_answers_sentence_is_evidence_whatever_the_threshold(hotpot, run):
    system, rows = load_predictor(Run(str(run)), {}), rows_of(hotpot, "dev")[:3]
    system.reader.network.threshold.fill_(1)
    selections = [
        selection._replace(scores=(1 - selection.scores / 2) * (selection.scores > 0))
        for selection in system.selector.select(rows)
    ]
    system.selector.select = lambda rows: selections
    system.reader.settings = replace(system.reader.settings, sentences=4)
    for prediction in system.predict(rows):
        assert any(
            prediction["answer"] in f"{fact['title']} {fact['text']}" for fact in prediction["evidence"]
        )
        assert len(prediction["evidence"]) == 2


def test_a_paired_difference_is_the_difference_of_the_means(hotpot, run, tmp_path, capsys):
    weak, _ = evaluate(hotpot, tmp_path / "weak", "--baseline", "tf-idf-facts")
    metrics, _ = evaluate(hotpot, tmp_path / "run", "--run", run, "--against", tmp_path / "weak")
    assert weak["sp_f1"] == metrics["baselines"]["tf-idf-facts"]["sp_f1"] < metrics["sp_f1"]
    assert metrics["against"]["sp_f1"] == pytest.approx(metrics["sp_f1"] - weak["sp_f1"], abs=0.011)
    assert "Paired differences from" in capsys.readouterr().out


def test_a_run_settles_a_comparison_and_explains_it_by_its_values_alone(run):
    texts = {"Tern": "Tern has four members. It was formed in 1990.", "Raven": "Raven was formed in 1984."}
    explanation = Answerer(run).explain("Which band was formed first, Tern or Raven?", texts)
    assert explanation.prediction["answer"] == "Raven"
    assert [fact["text"][-5:] for fact in explanation.prediction["evidence"]] == ["1990.", "1984."]
    assert "Tern: 1990. Raven: 1984. Raven has the earlier date." in explanation.page()
    assert not any(explanation.run.paths.values())


def answerer_as_sure_as(run, log_odds, **options):
    answerer = Answerer(run, **options)
    answerer._run.system.reader.network.confidence.weights[:] = torch.tensor(
        ConfidenceFeatures(is_span=log_odds)
    )
    return answerer


def test_a_doubtful_answer_gives_way_to_its_supporting_sentences(run, extractive_run):
    record = question(300)
    asked = record["question"], {title: "".join(sentences) for title, sentences in record["context"]}
    sure, doubtful = (answerer_as_sure_as(run, odds).explain(*asked) for odds in (3, 1))
    assert [sure.prediction[name] for name in ("answer", "form", "confidence")] == [
        record["answer"],
        "short",
        0.9526,
    ]
    assert [doubtful.prediction[name] for name in ("form", "confidence")] == ["quote", 0.7311]
    assert doubtful.prediction["answer"] == "\n".join(fact["text"] for fact in sure.prediction["evidence"])
    assert doubtful.text().endswith("Quoted in place of a short answer of confidence 0.73")
    assert "**" not in doubtful.text()
    assert answerer_as_sure_as(run, 1, form="short").answer(*asked)["answer"] == record["answer"]
    assert answerer_as_sure_as(run, 3, form="quote").answer(*asked)["form"] == "quote"
    with pytest.raises(UserError, match="Leave out --run or --form"):
        Answerer(extractive_run, form="short")


def test_with_an_index_the_confidence_is_the_runs(run, handbook_index):
    answerer = answerer_as_sure_as(run, 1, index=handbook_index)
    answerer._run.system.selector.network.question_type[-1].bias.data.fill_(-100)  # so it is no yes or no
    prediction = answerer.answer("How long does a shift last?")
    assert (prediction["confidence"], prediction["form"]) == (0.7311, "quote")
    assert prediction["answer"] == "\n".join(fact["text"] for fact in prediction["evidence"])


def test_the_selector_repairs_a_chain_that_the_search_doubted(hotpot, run):
    selector, row = load_predictor(Run(str(run)), {}).selector, rows_of(hotpot, "dev")[0]
    song, band = sorted(supporting_paragraphs(row), key=lambda place: row["plain_titles"][place] in BANDS)
    other = next(p for p, title in enumerate(row["plain_titles"]) if title in BANDS and p != band)

    def chain_after(odds):
        selector.ranker.search = lambda rows: [
            ChainResult([song, other], {song: 9, other: odds, band: -odds})
        ]
        return [hop["paragraph"] for hop in next(HgnSystem(small(), selector, None).predict([row]))["chain"]]

    assert (chain_after(0.2), chain_after(50)) == ([song, band], [song, other])


def test_a_new_selector_trains_on_another_runs_search_and_meets_its_rivals(
    hotpot, run, tmp_path, monkeypatch
):
    forward, labels = Selector.forward, []
    monkeypatch.setattr(
        Selector,
        "forward",
        lambda self, batch: labels.extend(batch.labels[batch.paragraphs].tolist()) or forward(self, batch),
    )
    flags = ("--ranker", run, "--stage", "selector", "--selector-rivals", 1, "--max-steps", 2)
    best, earlier = train(hotpot, tmp_path, *flags)["best"], Run(str(run)).description["best"]
    assert (best["ranker"], best["selector"]["step"]) == (earlier["ranker"], 2)
    assert (tmp_path / "ranker.safetensors").read_bytes() == (run / "ranker.safetensors").read_bytes()
    assert labels.count(1) == 2 * labels.count(0) > 0
    with pytest.raises(SystemExit, match="Leave --ranker-hops out"):
        train(hotpot, tmp_path / "other", *flags, "--ranker-hops", 2)


def test_one_paragraph_is_a_chain(run):
    prediction = Answerer(run).answer("What city is Tern from?", "Tern is from Avon.")
    assert (prediction["chain"], len(prediction["evidence"])) == ([{"title": "", "paragraph": 0}], 1)


def test_questions_without_labels_are_answered_and_not_scored(hotpot, run, tmp_path, capsys):
    metrics, predictions = evaluate(hotpot, tmp_path, "--run", run, "--split", "test")
    assert (metrics["scored"], "f1" in metrics) == (0, False)
    assert [prediction["answer"] for prediction in predictions] == [
        question(number)["answer"] for number in range(200, 203)
    ]
    assert "answered but not scored" in capsys.readouterr().out


def test_a_slice_of_train_chooses_checkpoints_and_is_not_trained_on(hotpot):
    data = TrainingData.read([ShardFolder(str(hotpot))], dev_examples=1_000)
    held_out, trained = {row["id"] for row in data.dev_rows}, {row["id"] for row in data.rows()}
    assert (len(held_out), len(trained)) == (12, 84)
    assert held_out | trained == {row["id"] for row in rows_of(hotpot)} - {"q96", "q97"}
    assert len(TrainingData.read([ShardFolder(str(hotpot))], dev_examples=5).dev_rows) == 5


def test_each_stage_trains_alone(hotpot, language_model, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    flags = ("--preset", "paper", "--max-steps", 2)
    narrow = settings_file(selector={"width": 32})
    train(hotpot, first, *flags, "--stage", "selector", "--selector-encoder", language_model, *narrow)
    alone, facts = evaluate(hotpot, first / "dev", "--run", first)
    assert (alone["system"], alone["f1"]) == ("hgn's selector alone", 0)

    adapters = ("--reader-encoder", language_model, "--reader-strategy", "adapters")
    assert list(train(hotpot, second, *flags, *adapters, "--selector", first)["best"]) == [
        "selector",
        "reader",
    ]
    _, answers = evaluate(hotpot, second / "dev", "--run", second)
    assert [p["evidence"] for p in answers] == [p["evidence"] for p in facts]
    for prediction in answers:  # the reader has barely trained, but its answer must come from what it read
        read = " ".join(f"{fact['title']} {fact['text']}" for fact in prediction["evidence"])
        assert prediction["answer"] in ("yes", "no") or prediction["answer"] in read
        assert prediction["answer"]


def test_both_stages_train_and_are_scored_in_bf16(hotpot, language_model, tmp_path):
    flags = ["--selector-encoder", language_model, "--precision", "bf16", "--max-steps", 2]
    flags += ["--reader-encoder", language_model, *settings_file(reader={"layers": 1})]
    assert train(hotpot, tmp_path, *flags)["best"]["selector"]["dev"] > 0


def test_a_flag_sets_every_stage_and_a_file_varies_it_by_stage(hotpot, language_model, tmp_path):
    (file := tmp_path / "stages.toml").write_text(
        "learning_rate = 1e-4\nselector.width = 16\n\n[reader]\nbatch-size = 2\nlayers = 1\n"
    )
    flags = ["--selector-encoder", language_model, "--reader-encoder", language_model, "--max-steps", 1]
    run = tmp_path / "run"
    settings = train(hotpot, run, *flags, "--settings", file, "--batch-size", 5)["settings"]
    assert [settings[stage]["learning_rate"] for stage in STAGES[1:]] == [1e-4] * 3
    assert settings["selector"]["width"] == 16
    examples = {entry["stage"]: entry["examples"] for entry in read_json_lines(run / "log.jsonl")}
    assert [examples[stage] for stage in STAGES[1:]] == [5, 5, 2]

    hopgraph("train", "--settings", run / "run.json", "--output", tmp_path / "again")
    assert json.loads((tmp_path / "again/run.json").read_text())["settings"] == settings
    with pytest.raises(SystemExit, match=r"was trained with --batch-size 5\. Repeat that"):
        train(hotpot, run, *flags, "--settings", file, "--batch-size", 6)
    file.write_text(file.read_text().replace("= 16", "= 32"))
    with pytest.raises(SystemExit, match=r"was trained with selector\.width = 16 in its --settings file"):
        train(hotpot, run, *flags, "--settings", file, "--batch-size", 5)


def test_a_frozen_encoder_that_has_changed_is_refused(hotpot, tmp_path):
    encoder = save_language_model(tmp_path / "encoder", seed=1)
    train(hotpot, tmp_path / "run", "--stage", "selector", "--selector-encoder", encoder, "--max-steps", 1)
    save_language_model(encoder, seed=2)
    with pytest.raises(SystemExit, match="has other weights"):
        evaluate(hotpot, tmp_path / "dev", "--run", tmp_path / "run")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hops", 1], "--hops does not apply to hgn"),
        (["--model", "gmqs-ext", "--top-n", 1], "--top-n does not apply to gmqs-ext"),
        (["--stage", "reader"], "goes with --selector RUN"),
        (settings_file(reader={"layers": 4}), "has 3 layers"),
        (["--reader-encoder", "/no/such/model"], "/no/such/model cannot be loaded"),
        (settings_file(selector={"heads": 3}), "multiple of selector.heads"),
        (settings_file(reader={"epochs": 0}), "reader.epochs must be at least 1"),
        (["--epochs", 0], "--epochs must be at least 1"),
        (["--reader-epochs", 3], "is not a flag. Write `reader.epochs = VALUE` in a TOML file"),
    ],
)
def test_a_mistake_is_named_before_an_old_run_is_replaced(
    hotpot, language_model, run, tmp_path, flags, message
):
    copy = shutil.copytree(run, tmp_path / "copy")
    encoders = (
        []
        if "--model" in flags
        else ["--selector-encoder", language_model, "--reader-encoder", language_model]
    )
    with pytest.raises(SystemExit, match=message):
        train(hotpot, copy, "--overwrite", *encoders, *flags)
    assert (copy / "run.json").read_text() == (run / "run.json").read_text()


def test_hgn_refuses_shards_with_no_supporting_facts(shards, tmp_path):
    with pytest.raises(
        SystemExit, match="Give it shards of --dataset 2wiki, hotpotqa, musique, or of records"
    ):
        train(shards, tmp_path)


def test_gmqs_trains_on_hotpotqa_with_its_blank_sentences(hotpot, tmp_path):
    train(hotpot, tmp_path, "--model", "gmqs-abs-joint", "--preset", "tiny", "--epochs", 1)
    metrics, predictions = evaluate(hotpot, tmp_path / "dev", "--run", tmp_path)
    assert metrics["scored"] == 16
    assert all(0 <= fact["score"] <= 1 for prediction in predictions for fact in prediction["evidence"])


def test_answer_gives_what_evaluate_gives(hotpot, run, tmp_path, monkeypatch):
    _, evaluated = evaluate(hotpot, tmp_path, "--run", run)
    monkeypatch.setenv("HOPGRAPH_CACHE", str(tmp_path / "empty"))
    answered = list(Answerer(run).answer_file("hotpotqa", hotpot.parent / "hotpot_dev.json"))
    assert answered == [{name: p[name] for name in p if name != "reference"} for p in evaluated]


def test_own_files_are_answered_and_explained(run, tmp_path, capsys):
    record = question(300)
    for title, sentences in record["context"]:
        (tmp_path / f"{title.replace(' ', '_')}.txt").write_text("".join(sentences))
    flags = (
        "--document",
        *sorted(tmp_path.iterdir()),
        "--explain",
        tmp_path / "page.html",
        "--form",
        "short",
    )
    hopgraph("answer", "--run", run, "--question", record["question"], *flags)
    answer, *evidence = capsys.readouterr().out.splitlines()
    assert answer == record["answer"]
    hops = [line.split("  ")[1] for line in evidence if line.startswith("Hop ")]
    assert sorted(hops) == sorted(title for title, _ in record["supporting_facts"])
    assert f"       > It is from **{answer}**." in evidence
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f'<mark class="answer">{answer}</mark>' in page
    assert '<path class="hyperlink' in page.split("viewBox")[1]


def test_both_stages_are_fine_tuned_from_their_weights(hotpot, run, tmp_path):
    before = json.loads((run / "run.json").read_text())["best"]
    train(hotpot, tmp_path, "--init", run, "--max-steps", 1, "--learning-rate", 0)
    starts = {e["stage"]: e["dev"] for e in read_json_lines(tmp_path / "log.jsonl") if e["step"] == 0}
    assert starts == {stage: pytest.approx(best["dev"]) for stage, best in before.items()}

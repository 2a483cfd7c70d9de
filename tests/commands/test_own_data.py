"""Training and evaluating on a user's own records."""

import json

import pytest
from support import SAMPLE, evaluate, hopgraph, read_json_lines, rows_of
from support.raw import quick_preprocess
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from hopgraph.pipeline.sources.raw_input import RawInput
from hopgraph.train import train


@pytest.fixture(scope="module")
def own_shards(extractive_run, tmp_path_factory):
    """The sample as custom records. Two training records and a test one have no answer."""
    folder, records = tmp_path_factory.mktemp("own"), {"train": [], "dev": [], "test": []}
    for *_, e in RawInput("wikihow", str(SAMPLE)).outcomes(""):
        records[e.split].append({"q": e.question, "document": e.texts, "answer": e.answer, "split": e.split})
    for record in (*records["train"][:2], records["test"][0]):
        del record["answer"]
    (folder / "own.json").write_text(
        json.dumps([record for of_split in records.values() for record in of_split])
    )
    options = {"fitted": str(extractive_run), "question_column": "q"}
    quick_preprocess(
        dataset="custom", input=str(folder / "own.json"), output=str(folder / "shards"), **options
    )
    return folder / "shards"


def fine_tune(init, data, output, *flags, model="gmqs-ext"):
    hopgraph("train", "--model", model, "--init", init, "--data", data, "--output", output, *flags)


def test_fine_tuning_starts_from_the_run_and_leaves_out_records_with_no_answer(
    extractive_run, own_shards, tmp_path, capsys
):
    fine_tune(extractive_run, own_shards, tmp_path, "--max-steps", 3, "--batch-size", 6)
    assert "18 examples" in capsys.readouterr().out
    before, after = (json.loads((run / "run.json").read_text()) for run in (extractive_run, tmp_path))
    assert after["settings"] == before["settings"] | {"batch_size": 6}
    first, last = (entry for entry in read_json_lines(tmp_path / "log.jsonl") if "dev" in entry)
    assert (first["step"], first["dev"], last["step"]) == (0, pytest.approx(before["best"]["gmqs"]["dev"]), 3)


def test_fine_tuning_refuses_what_would_not_fit_the_weights(extractive_run, own_shards, tmp_path):
    for flags, message in {
        ("--width", 64): "--width does not apply",
        ("--preset", "small"): "keeps that",
    }.items():
        with pytest.raises(SystemExit, match=message):
            fine_tune(extractive_run, own_shards, tmp_path, *flags)
    with pytest.raises(SystemExit, match="trained with --model gmqs-ext"):
        fine_tune(extractive_run, own_shards, tmp_path, model="gmqs-abs")
    with pytest.raises(SystemExit, match="which --init starts from"):
        fine_tune(extractive_run, own_shards, extractive_run, "--overwrite")


def test_a_record_with_no_answer_is_answered_and_not_scored(extractive_run, own_shards, tmp_path):
    metrics, predictions = evaluate(own_shards, tmp_path, "--run", extractive_run)
    assert (metrics["examples"], metrics["scored"]) == (4, 3)
    assert [bool(prediction["reference"]) for prediction in predictions] == [False, True, True, True]
    for row, prediction in zip(rows_of(own_shards, "test"), predictions, strict=True):
        assert set(prediction["answer"].split("\n")) <= set(row["sentences"])
    assert evaluate(own_shards, tmp_path, "--run", extractive_run, "--limit", 1)[0]["scored"] == 0


def test_tensorboard_reads_the_log_of_the_latest_run(shards, tmp_path):
    for steps in (6, 3):
        train(
            model="gmqs-ext",
            data=[str(shards)],
            output=str(tmp_path),
            preset="tiny",
            max_steps=steps,
            overwrite=True,
        )
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    log = read_json_lines(tmp_path / "log.jsonl")
    for name in ("loss", "dev"):
        logged = [(entry["step"], pytest.approx(entry[name])) for entry in log if name in entry]
        assert [(event.step, event.value) for event in events.Scalars(f"gmqs/{name}")] == logged != []

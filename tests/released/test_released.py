"""Shards and runs that a release wrote still open, and give what they gave. format-1 is from 3fd45cd."""

import json
import shutil
from copy import deepcopy
from pathlib import Path

import pytest
from safetensors.torch import load_file
from support import evaluate, hopgraph, is_compared, read_json_lines, rows_of

from hopgraph.answer import Answerer
from hopgraph.errors import UserError
from hopgraph.model.gmqs.predicting import WrittenText
from hopgraph.model.settings import ENTAILMENT_MODEL, JUDGE
from hopgraph.model.systems import load_predictor
from hopgraph.model.training.optimiser import Optimiser
from hopgraph.model.training.run import Run
from hopgraph.pipeline.shards import SCHEMA, ShardFolder, read_rows
from hopgraph.train import train

HERE = Path(__file__).parent
BY_FORMAT = {
    path.parent.name: json.loads(path.read_text()) for path in sorted(HERE.glob("format-*/expected.json"))
}
EXPECTED = BY_FORMAT["format-1"]
# Format 5 has no guided decoding, forced length or steering, so earlier runs of these write other text.
SEARCHED_OTHERWISE = {"on-t5", "decisions", "gmqs-abs-joint"}
NO_JUDGE = ("--judge", "none")
every_run = pytest.mark.parametrize(
    ("format", "name"), [(version, name) for version in BY_FORMAT for name in BY_FORMAT[version]]
)


@pytest.fixture
def format():
    return "format-1"


@pytest.fixture(autouse=True)
def in_a_copy(format, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / format, tmp_path / "released"))
    monkeypatch.setenv("HOPGRAPH_CACHE", str(tmp_path / "cache"))
    # The fixtures' node features were computed in fp32.
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: False)


@every_run
def test_a_run_gives_its_answers(format, name, tmp_path):
    flags, expected = (BY_FORMAT[format][name][part] for part in ("flags", "predictions"))
    _, predictions = evaluate(
        flags["data"][0],
        tmp_path / "answers",
        "--run",
        flags["output"],
        *NO_JUDGE * ("abs" in flags["model"]),
    )
    if name in SEARCHED_OTHERWISE and format < "format-5":
        # Their words differ. That their weights are whole is shown by the loss, in the next test.
        assert [(p["id"], p.get("decision")) for p in predictions] == [
            (p["id"], p.get("decision")) for p in expected
        ]
        for prediction, row in zip(predictions, rows_of(flags["data"][0], "test"), strict=True):
            assert {fact["text"] for fact in prediction["evidence"]} <= set(row["sentences"])
            assert prediction["evidence"]
        return
    for prediction in predictions:
        for fact in prediction["evidence"]:
            fact["score"] = pytest.approx(fact["score"], abs=2e-3)
    if format in ("format-1", "format-2") and flags["model"] != "hgn":
        # Those gave a generated answer evidence that it did not come from, and scores that decided nothing.
        has_top_k = json.loads(Path(flags["output"], "run.json").read_text())["settings"]["top_k"]
        for prediction in (*predictions, *(expected := deepcopy(expected))):
            prediction.pop("citations", None)
            if "abs" in flags["model"]:
                del prediction["evidence"]
            elif not has_top_k:
                prediction["evidence"] = [fact | {"score": None} for fact in prediction["evidence"]]
    assert predictions == expected


@every_run
def test_a_run_is_fine_tuned_from_the_same_loss(format, name):
    train(**BY_FORMAT[format][name]["step"], output="tuned")
    loss = next(entry["loss"] for entry in read_json_lines("tuned/log.jsonl") if is_compared(entry))
    is_exact = "hgn" not in name and (name != "on-t5" or format >= "format-5")  # or it lost its steering
    assert loss == pytest.approx(BY_FORMAT[format][name]["loss"], rel=1e-5 if is_exact else 1e-3)


@pytest.mark.parametrize("format", ["format-1", "format-3", "format-4"])
def test_a_writer_keeps_every_weight_but_its_steering(format):
    saved = load_file("runs/on-t5/gmqs.safetensors")
    loaded = load_predictor(Run("runs/on-t5"), {}).network.state_dict()
    steering = {"log_steering", "coverage.by_offset", "coverage.by_paragraphs_left"}
    assert "log_steering" in saved.keys() - loaded.keys() <= steering
    assert all(loaded[name].equal(saved[name]) for name in saved.keys() - steering)


@pytest.mark.parametrize("format", ["format-4"])
def test_an_interrupted_run_goes_on_from_its_own_file(format, capsys):
    hopgraph("train", "--settings", "runs/unfinished/run.json", "--output", "runs/unfinished")
    assert "Resuming from step 4." in capsys.readouterr().out
    assert Run("runs/unfinished").description["finished"]


@pytest.mark.parametrize("format", ["format-4"])
def test_a_writer_of_format_4_answers_through_todays_check(format, entailment):
    description = json.loads((path := Path("runs/on-t5/run.json")).read_text())
    description["settings"]["judge"] = ENTAILMENT_MODEL  # its default, which the fixture did without
    path.write_text(json.dumps(description))
    task = load_predictor(Run("runs/on-t5"), {})
    assert task.settings.judge == JUDGE
    task.entailment, (row, *_) = entailment, rows_of("wikihow", "test")
    written = ["Leave the wheels until last.", "Wash the wheels first."]  # the fixture never learned to write
    task.texts = lambda *_: [WrittenText(written, False, list(range(len(row["sentences"]))))]
    prediction = next(task.predict([row]))
    assert prediction["answer"].startswith(written[0])
    assert prediction["replaced"] == [{"text": written[1], "reason": "unsupported"}]


@pytest.mark.parametrize("format", ["format-4"])
def test_an_interrupted_writer_goes_on_with_each_weights_own_moments(format, capsys, monkeypatch):
    step, stepped = Optimiser.step, []

    def checked_step(optimiser, *arguments):
        stepped.append(
            all(state["exp_avg"].shape == weights.shape for weights, state in optimiser.adam.state.items())
        )
        assert optimiser.network.extractor.weight in optimiser.adam.state
        return step(optimiser, *arguments)

    monkeypatch.setattr(Optimiser, "step", checked_step)
    train(**json.loads(Path("runs/unfinished/run.json").read_text())["flags"], output="runs/unfinished")
    assert "Resuming from step 4." in capsys.readouterr().out
    assert stepped == [True] * 5


@pytest.mark.parametrize("format", ["format-3"])
def test_a_decision_that_was_not_calibrated_gives_no_probability(format):
    explanation = Answerer("runs/decisions", coreference="lexical").explain(
        "Does tea help?", "It did not change mood."
    )
    assert "decision_probability" not in explanation.prediction
    assert "Decision: no, from the wording" in explanation.text()


def test_an_interrupted_run_goes_on(capsys):
    train(**EXPECTED["unfinished"]["flags"])
    assert "Resuming from step 4." in capsys.readouterr().out
    log = [entry for entry in read_json_lines("runs/unfinished/log.jsonl") if "loss" in entry]
    assert (log[-1]["step"], log[-1]["examples"]) == (9, 60)
    assert log[-1]["loss"] < log[0]["loss"]


@pytest.mark.parametrize("name", ["gmqs-ext", "hgn"])
def test_a_finished_run_is_known_for_the_same_request(name, capsys):
    train(**EXPECTED[name]["flags"])
    assert "holds this run, finished" in capsys.readouterr().out
    newer = {"selector_edge_types": "hyperlink"} if name == "hgn" else {"hops": 1}
    with pytest.raises(UserError, match=r"was trained with --(hops|selector-edge-types) "):
        train(**EXPECTED[name]["flags"], **newer)


@pytest.mark.parametrize("name", ["gmqs-abs-joint", "on-t5", "hgn"])
def test_a_run_explains_a_new_answer(name):
    explanation = Answerer(f"runs/{name}").explain("What boils?", "The kettle boils. It whistles.")
    assert all(explanation.run.trace.strongest_paths(explanation.run.paths).values())
    assert "It whistles." in explanation.page()


def test_shards_are_described(capsys):
    for folder in ("wikihow", "hotpotqa"):
        hopgraph("inspect", folder)
    assert capsys.readouterr().out.count("28 records read") == 2
    assert ["support" in ShardFolder(folder).labels for folder in ("wikihow", "hotpotqa")] == [False, True]


def test_rows_of_format_1_are_given_the_newer_columns():
    folder = ShardFolder("hotpotqa")
    assert (folder.scorer, list(next(read_rows(folder.shards("dev"))))) == ("hotpotqa", SCHEMA.names)
    assert (
        list(read_rows(folder.shards("dev"), ["aliases", "answerable", "decision"]))
        == [{"aliases": [], "answerable": True, "decision": ""}] * 4
    )


@pytest.mark.parametrize(("format", "has_terms"), [("format-3", False), ("format-5", True)])
def test_a_new_document_gets_the_kind_of_coreference_that_a_run_was_trained_on(format, has_terms):
    document = "Flour is fine. Rain fell. Snow came. Wind blew. Flour is white."
    row = Answerer("runs/on-t5", judge="none").explain("Why?", document).run.row
    assert bool(row["clusters"]) == has_terms

"""A data set, an edge type and a model, each added as CONTRIBUTING.md says: some code, and one table row."""

import json
import sys
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import torch
from support import SAMPLE, evaluate, hopgraph, read_json_lines, rows_of, settings_file
from support.raw import IN_PROCESS, quick_preprocess

from hopgraph.answer import Answerer
from hopgraph.errors import UserError
from hopgraph.model.data.loader import Batcher
from hopgraph.model.data.splits import TrainingData
from hopgraph.model.graph.edge_types import EDGE_TYPES, EdgeType
from hopgraph.model.graph.edges import HIERARCHY
from hopgraph.model.prediction import extracted
from hopgraph.model.settings import LoopSettings, settings_of
from hopgraph.model.systems import SYSTEMS, System
from hopgraph.model.training.optimiser import Task
from hopgraph.model.training.weights import load_weights
from hopgraph.pipeline.datasets import ANSWER, DATASETS, SUPPORT, Dataset
from hopgraph.pipeline.sources.custom import Custom
from hopgraph.pipeline.sources.layout import Layout

BREAD = ("How to Bake Bread", (SAMPLE / "bread.txt").read_text())


@pytest.fixture
def hotpot_like(tmp_path, monkeypatch):
    from support.multihop import question

    row = Dataset(
        "hopgraph.pipeline.sources.hotpotqa:HotpotQA", labels=(ANSWER, SUPPORT), reported_split="dev"
    )
    monkeypatch.setitem(DATASETS, "bands", row)
    for split, numbers in {"train": range(12), "dev": range(20, 23)}.items():
        (tmp_path / f"{split}.json").write_text(json.dumps([question(number) for number in numbers]))
    flags = ["--input", tmp_path, "--output", tmp_path / "shards", "--coreference", "lexical", "--workers", 1]
    hopgraph("preprocess", "--dataset", "bands", *flags, IN_PROCESS)
    return tmp_path / "shards"


@pytest.fixture
def next_sentence(monkeypatch):
    def build(row, sentences):
        return [(node, node + 1) for node in range(sentences)]

    monkeypatch.setitem(
        EDGE_TYPES, "next", EdgeType((), build, lambda *_: "one follows the other", is_relation=True)
    )


@pytest.mark.usefixtures("next_sentence")
def test_a_new_data_set_trains_hgn_by_its_labels_with_an_eighth_edge_type(monkeypatch, hotpot_like, tmp_path):
    from support.multihop import save_language_model

    encoder, run = save_language_model(tmp_path / "encoder"), tmp_path / "run"
    flags = ["--selector-encoder", encoder, "--reader-encoder", encoder, "--max-steps", 1]
    flags += settings_file(reader={"layers": 1})
    flags += ["--selector-edge-types", ",".join([*HIERARCHY, "next"])]
    hopgraph("train", "--model", "hgn", "--data", hotpot_like, "--output", run, *flags)
    metrics, _ = evaluate(hotpot_like, tmp_path / "scores", "--run", run)
    assert (metrics["split"], metrics["scored"], "joint_f1" in metrics) == ("dev", 3, True)

    texts = {"Amber": "Amber was recorded by Tern. It sold well.", "Tern": "Tern is from Avon. It sings."}
    monkeypatch.setattr("hopgraph.report.graph.RIVALS", 99)  # so that every type is drawn
    page = Answerer(run).explain("What city is Tern from?", texts).page()
    assert '<path class="next' in page.split("viewBox")[1]

    monkeypatch.delitem(EDGE_TYPES, "next")
    with pytest.raises(UserError, match="trained with the edge type 'next', which this hopgraph lacks"):
        Answerer(run)


@pytest.mark.usefixtures("next_sentence")
def test_a_new_relation_is_counted_trained_on_and_explained(shards, tmp_path, capsys, monkeypatch):
    hopgraph("inspect", shards)
    assert "Next edges per document 6.0 6.0 6.0" in " ".join(capsys.readouterr().out.split())
    flags = ["--preset", "tiny", "--relations", "next", "--max-steps", 1, "--top-k", 99]
    hopgraph("train", "--model", "gmqs-ext", "--data", shards, "--output", tmp_path, *flags)
    assert "(next: one follows the other)" in Answerer(tmp_path).explain(*BREAD).text()
    hopgraph("inspect", shards, "--example", rows_of(shards)[0]["id"])
    assert "Next: 6 edges\n  Q – S1   one follows the other" in capsys.readouterr().out

    monkeypatch.delitem(EDGE_TYPES, "next")
    with pytest.raises(UserError, match="trained with the edge type 'next', which this hopgraph lacks"):
        Answerer(tmp_path)


class Papers(Custom):
    """A record is a paper with its questions, as in QASPER."""

    def __init__(self, folder):
        super().__init__({})
        self.layout = Layout(name="papers", alternatives=(("paper", "questions"),))

    def expand(self, record):
        return (asked | {"document": record["paper"]} for asked in record["questions"])


def test_a_reader_gives_several_examples_for_a_record_and_each_can_fail_alone(
    extractive_run, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "papers", SimpleNamespace(Papers=Papers, __spec__=None))
    monkeypatch.setitem(DATASETS, "papers", Dataset("papers:Papers"))
    questions = [
        {"id": text, "question": text, "answer": "So.", "split": "train"} for text in ("Why?", "?", "How?")
    ]
    records = [{"paper": "It is so.", "questions": asked} for asked in (questions, [])]
    (source := tmp_path / "a.json").write_text(json.dumps(records))
    folder = quick_preprocess(dataset="papers", input=source, output=tmp_path / "shards")
    assert folder.manifest["counts"] == {"read": 4, "written": 2, "rejected": 2, "skipped": 0}
    rejects = read_json_lines(tmp_path / "shards/rejects.jsonl")
    assert [entry["position"] for entry in rejects] == ["record 1, example 2", "record 2"]
    lines = Answerer(extractive_run).answer_file("papers", source)
    assert [line.get("answer") for line in lines] == ["It is so.", None, "It is so.", None]


class Places(NamedTuple):
    places: torch.Tensor


class PlaceBatcher(Batcher):
    columns, key = ("oracles",), None

    def encode(self, row):
        return {"places": np.array(row["oracles"][0]), "size": np.ones((1, 1), int)}

    def training_batch(self, examples, random):
        return Places(torch.from_numpy(examples["places"].values))


class PlaceNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(6))

    def forward(self, batch):
        return {"loss": -self.logits.log_softmax(0)[batch.places].mean()}


class Place(Task):
    """Answers with the sentence at the place where the oracle's most often are."""

    gives_answers = True

    def __init__(self, settings):
        self.settings, self.device = settings, torch.device("cpu")
        self.batcher, self.network = PlaceBatcher(), PlaceNetwork()

    def dev_score(self, rows):
        return self.network.logits.max().item()

    def predict(self, rows):
        return (extracted(row, {int(self.network.logits.argmax()): 1}) for row in rows)


def train(training, variant, changes):
    task = Place(LoopSettings(**changes))
    training.start(["place"], task.settings, LoopSettings())
    training.fit(task, TrainingData.read(training.folders, 1), "place", training.max_minutes)


def load(run, variant, changes):
    task = Place(LoopSettings(**run.description["settings"]))
    load_weights(task.network, run.folder, "place")
    return task


def test_a_new_model_is_trained_and_evaluated(shards, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "place", SimpleNamespace(train=train, load=load, __spec__=None))
    monkeypatch.setitem(SYSTEMS, "place", System("place", settings_of(LoopSettings)))
    hopgraph("train", "--model", "place", "--data", shards, "--output", tmp_path, "--learning-rate", 0.1)
    losses = [entry["loss"] for entry in read_json_lines(tmp_path / "log.jsonl") if "loss" in entry]
    assert losses[-1] < losses[0]
    assert evaluate(shards, tmp_path / "test", "--run", tmp_path)[0]["system"] == "place"

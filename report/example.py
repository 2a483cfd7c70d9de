"""`hopgraph inspect --example`: show one example from the shards, with its labels and its graph."""

from difflib import get_close_matches
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..model.gmqs.defaults import by_answers, sample_of
from ..model.gmqs.labels import sentence_labels
from ..model.gmqs.settings import Settings
from ..model.graph.edge_types import EDGE_TYPES, relation_names
from ..model.graph.edges import adjacency
from ..pipeline.annotate.fitted import Fitted
from ..pipeline.beam.files import replacing
from ..pipeline.row import Row
from ..pipeline.shards import SPLITS, ShardFolder, oracle_within
from .document_graph import DocumentGraph
from .outputs import is_page, refuse_replacing
from .pages import render

LABEL_MEANINGS = {
    "support": "a supporting fact, as the data gives it",
    "label": "what GMQS's extractor learns from this answer by default",
    "oracle": "the `paper` preset's label, chosen for its ROUGE against the answer",
}


def inspect_example(shards: str, example: str, page: str | None = None) -> str:
    """Return the example as text, or write it to the HTML file `page` and return a message."""
    if page:
        refuse_replacing(page, "--page", (), is_page)
    shown = ShownExample(ShardFolder(shards), example)
    if not page:
        return shown.text()
    with replacing(Path(page).resolve()) as temporary:
        temporary.write_text(render("example", example=shown, meanings=LABEL_MEANINGS), encoding="utf-8")
    return f"Wrote {example} and its graph to {page}."


class ShownExample:
    def __init__(self, folder: ShardFolder, id: str) -> None:
        self.folder = folder
        self.split, self.row = _find(folder, id)

    @cached_property
    def labels(self) -> dict[str, list[int]]:
        """The indexes of the sentences that have each label of `LABEL_MEANINGS`, for the labels in use."""
        row, count = self.row, len(self.row["sentences"])
        labels = {"support": row["support"]}
        if self.folder.scorer == "rouge":  # other data has short answers, which give no sentence labels
            settings = Settings(**by_answers(sample_of([self.folder]), {})[0])
            labels |= {"label": sentence_labels(row, settings, count), "oracle": oracle_within(row, count)}
        return {name: sentences for name, sentences in labels.items() if sentences}

    @cached_property
    def graph(self) -> DocumentGraph:
        row, count, names = self.row, len(self.row["sentences"]), relation_names()
        pairs = dict(zip(names, map(np.argwhere, adjacency(row, count, names)), strict=True))
        pairs["hyperlink"] = np.array(EDGE_TYPES["hyperlink"].build(row, count))
        labelled = next(iter(self.labels.values()), [])  # the supporting facts, if there are any
        marked = [1 + index for index in labelled]
        fitted = Fitted.from_files(self.folder.fitted_files())
        return DocumentGraph(row, fitted, {name: ends.tolist() for name, ends in pairs.items()}, marked)

    def facts(self) -> dict[str, str]:
        row = self.row
        facts = {"Answer": "\n".join(row["answer"]), "Decision": row["decision"], "Kind": row["kind"]}
        facts["Label faults"] = ", ".join(row["label_faults"])
        return {name: text for name, text in facts.items() if text}

    def paragraphs(self) -> list[tuple[str, list[tuple[int, list[str]]]]]:
        """Each paragraph's heading, with the node number and the labels of each of its sentences."""
        paragraphs = []
        for number, indexes in groupby(range(len(self.row["sentences"])), self.row["paragraphs"].__getitem__):
            nodes = [
                (1 + index, [name for name, labelled in self.labels.items() if index in labelled])
                for index in indexes
            ]
            paragraphs.append((f"P{number + 1} {self.row['plain_titles'][number]}".strip(), nodes))
        return paragraphs

    def text(self) -> str:
        row = self.row
        lines = [f"{row['id']}, in {self.split}", "", f"Question (Q): {row['question']}"]
        lines += [f"{name}: {text}".replace("\n", "\n  ") for name, text in self.facts().items()]
        for name, nodes in self.paragraphs():
            lines += ["", name]
            lines += [
                f"  S{node} {''.join(f'[{label}] ' for label in labels)}{row['sentences'][node - 1]}"
                for node, labels in nodes
            ]
        if self.labels:
            lines.append("")
            lines += [f"[{name}] is {LABEL_MEANINGS[name]}." for name in self.labels]
        return "\n".join(lines + self.graph.lines())


def _find(folder: ShardFolder, id: str) -> tuple[str, Row]:
    others: list[str] = []
    for split in SPLITS:
        for shard in folder.shards(split):
            if id in (ids := shard.read(["id"])["id"].to_pylist()):
                return split, shard.read().slice(ids.index(id), 1).to_pylist()[0]
            others += ids
    suggestions = ", ".join(map(repr, get_close_matches(id, others, cutoff=0.8) or others[:3]))
    raise UserError(f"{folder.path} has no example with the id {id!r}. It has ids such as {suggestions}.")

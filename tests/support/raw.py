"""Builders of raw input, which need the pipeline's libraries."""

import csv

from hopgraph.pipeline.annotate.tokens import split_example
from hopgraph.pipeline.example import Example
from hopgraph.pipeline.launch import preprocess
from hopgraph.pipeline.sources.raw_input import RawInput
from support import REAL_DATA

IN_PROCESS = "--direct_running_mode=in_memory"


def outcomes(dataset, path, columns=None):
    return [outcome for _, _, outcome in RawInput(dataset, str(path), columns).outcomes("test")]


def quick_preprocess(**flags):
    """The real Beam graph, in this process. Starting a worker takes longer than a test's few records."""
    return preprocess(**{"coreference": "lexical", "workers": 1} | flags, beam_flags=[IN_PROCESS])


def real_documents():
    """Real WikiHow articles and PubMedQA abstracts, a few of each."""
    found = outcomes("wikihow", REAL_DATA / "forms/wikihow/wikihowAll_pandas_shard_lf.csv")
    found += outcomes("pubmedqa", REAL_DATA / "pubmedqa/ori_pqal.json")[:20]
    return [split_example(example) for example in found if isinstance(example, Example)]


def document(question, *texts, answer="An answer."):
    fields = {"id": question, "split": "train", "question": question, "answer": answer}
    return split_example(Example(**fields, titles=[""] * len(texts), texts=list(texts)))


def write_wikihow(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("headline", "title", "text"), *rows])
    return path

"""The table of data sets. It imports no third-party library, so that `--help` can list them quickly."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

# The labels that shards can have, by the name of their column.
ANSWER, SUPPORT, DECISION = "answer", "support", "decision"
DECISIONS = ("yes", "no", "maybe")


@dataclass(frozen=True)
class Dataset:
    """How a data set is read, scored and downloaded."""

    reader: str  # "module:class" of its `Source`
    labels: tuple[str, ...] = (ANSWER,)
    reported_split: str = "test"  # if this is dev, checkpoints are chosen on a held-out part of train
    scorer: str = ""  # the official scorer to use; "" means `default_scorer`
    hub_repository: str = ""  # the Hugging Face data set that `hopgraph download` fetches
    hub_files: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()  # URLs of files that are not on Hugging Face
    unzipped: tuple[str, ...] = ()  # the files to extract, if an address is a zip archive
    manual_download: str = ""  # instructions, for a data set that cannot be fetched automatically


DATASETS = {
    "2wiki": Dataset(
        "hopgraph.pipeline.sources.twowiki:TwoWiki",
        labels=(ANSWER, SUPPORT),
        reported_split="dev",
        scorer="2wiki",
        # The authors' own archive. Copies on the Hub lack the aliases, and the `answer_id` that finds them.
        addresses=("https://www.dropbox.com/s/ms2m13252h6xubs/data_ids_april7.zip?dl=1",),
        unzipped=("train.json", "dev.json", "id_aliases.json"),
    ),
    "custom": Dataset("hopgraph.pipeline.sources.custom:Custom"),
    "hotpotqa": Dataset(
        "hopgraph.pipeline.sources.hotpotqa:HotpotQA",
        labels=(ANSWER, SUPPORT),
        reported_split="dev",  # its test labels are not public
        hub_repository="hotpotqa/hotpot_qa",
        hub_files=(
            "distractor/train-00000-of-00002.parquet",
            "distractor/train-00001-of-00002.parquet",
            "distractor/validation-00000-of-00001.parquet",
        ),
    ),
    "musique": Dataset(
        "hopgraph.pipeline.sources.musique:MuSiQue",
        labels=(ANSWER, SUPPORT),
        reported_split="dev",
        scorer="musique",
        hub_repository="bdsaglam/musique",
        hub_files=("musique_ans_v1.0_train.jsonl", "musique_ans_v1.0_dev.jsonl"),
    ),
    "pubmedqa": Dataset(
        "hopgraph.pipeline.sources.pubmedqa:PubMedQA",
        hub_repository="qiaojin/PubMedQA",
        hub_files=("pqa_artificial/train-00000-of-00001.parquet", "pqa_labeled/train-00000-of-00001.parquet"),
        addresses=(  # the Hub lacks the official test ids
            "https://raw.githubusercontent.com/pubmedqa/pubmedqa/3e7616d288b52edaf38f5fd5c59821c7806bde86"
            "/data/test_ground_truth.json",
        ),
    ),
    "pubmedqa-paper": Dataset(
        "hopgraph.pipeline.sources.pubmedqa:PaperPubMedQA",
        hub_repository="qiaojin/PubMedQA",
        hub_files=("pqa_artificial/train-00000-of-00001.parquet",),
    ),
    "wikihow": Dataset(
        "hopgraph.pipeline.sources.wikihow:WikiHow",
        manual_download="wikihowAll.csv by the link at https://github.com/mahnazkoupaee/WikiHow-Dataset, "
        "and all_train.txt, all_val.txt and all_test.txt from that repository",
    ),
}


def describe_labels(dataset: str, found: Collection[str] = ()) -> dict[str, Any]:
    """The manifest's `labels`, `reported_split` and `scorer` for a data set.

    `found` names the optional labels, such as support, that at least one record of the input had.
    """
    entry = DATASETS[dataset]
    return {
        "labels": list(dict.fromkeys([*entry.labels, *found])),
        "reported_split": entry.reported_split,
        "scorer": entry.scorer or default_scorer(entry.labels),
    }


def default_scorer(labels: Collection[str]) -> str:
    return "hotpotqa" if SUPPORT in labels else "rouge"

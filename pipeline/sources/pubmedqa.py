"""PubMedQA, in its official layout and in Hugging Face's. A paragraph is a section of the abstract."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...errors import UserError
from ..annotate.sentences import normalise
from ..beam import storage
from ..example import Example, Rejected, Skipped, split_by_hash
from ..fields import decision_label, identifier, required_text, text_list
from .layout import Layout
from .records import open_text, refusing_unreadable

TEST_IDS = "test_ground_truth.json"
_PQA_L_FILES = ("pqal", "pqa_labeled")  # in the official file's name, and in Hugging Face's
_PQA_L_FIELD = "reasoning_required_pred"  # an expert's label, which PQA-A lacks


class PubMedQA:
    layout = Layout(
        name="PubMedQA",
        alternatives=(("question", "contexts", "long_answer"), ("question", "context", "long_answer")),
        optional=("final_decision",),
        labels=("long_answer",),
    )
    side_files: tuple[str, ...] = (TEST_IDS,)

    def __init__(self, folder: str) -> None:
        path = storage.join(folder, TEST_IDS)
        self.test_ids = _read_test_ids(path) if storage.exists(path) else None

    @property
    def split_method(self) -> str:
        if self.test_ids is None:
            return f"by a hash of the id, not the official one, for lack of the ids in {TEST_IDS}"
        return f"the official test ids, from {TEST_IDS}"

    def survey(self, records: Iterable[dict[str, Any]]) -> None:
        """Drops the official test ids if no record has one. It is called before any `example`.

        The ids are all PQA-L's, so an input of PQA-A alone would otherwise have no test split.
        """
        if self.test_ids is None:
            return
        for record in records:
            with suppress(Rejected):
                if self.identify(record) in self.test_ids:
                    return
        print(f"No record has an id of {TEST_IDS}, so the test split is chosen by hash.", file=sys.stderr)
        self.test_ids = None

    def identify(self, record: dict[str, Any]) -> str:
        return identifier(record, ("pubid", "pmid", "id"))

    def question(self, record: dict[str, Any]) -> Example:
        sections = _sections(record)
        texts = text_list(sections.get("contexts"), "document")
        required_text("".join(texts), "document")
        titles = text_list(sections.get("labels"), "list of labels") or [""] * len(texts)
        if len(titles) != len(texts):
            raise Rejected("malformed", f"{len(titles)} labels for {len(texts)} sections")
        question = required_text(record["question"], "question")
        return Example(
            id=self.identify(record) or normalise(question),
            question=question,
            titles=titles,
            # A line break in an abstract is typesetting, not the end of a sentence.
            texts=[normalise(text) for text in texts],
        )

    def example(self, record: dict[str, Any], file: str) -> Example:
        example = self.question(record)
        answer = normalise(required_text(record["long_answer"], "answer"))
        decision, faults = decision_label(record.get("final_decision"))
        return replace(
            example,
            split=self._split(example.id),
            answer=answer,
            decision=decision,
            label_faults=faults,
            is_expert_labelled=self._is_pqa_l(record, example.id, file),
        )

    def _is_pqa_l(self, record: dict[str, Any], key: str, file: str) -> bool:
        return (
            bool(_sections(record).get(_PQA_L_FIELD))
            or key in (self.test_ids or ())
            or any(name in storage.base_name(file).lower() for name in _PQA_L_FILES)
        )

    def _split(self, key: str) -> str:
        if self.test_ids is None:
            return split_by_hash(key)
        return "test" if key in self.test_ids else split_by_hash(key, with_test=False)


class PaperPubMedQA(PubMedQA):
    """PubMedQA split as in the GMQS paper: PQA-A alone, 80/10/10. The paper's own ids were not published."""

    split_method = "PQA-A alone, 80/10/10 by a hash of the id, which has the sizes of the GMQS paper's"

    def example(self, record: dict[str, Any], file: str) -> Example:
        if (example := super().example(record, file)).is_expert_labelled:
            raise Skipped("expert_labelled")
        return replace(example, split=split_by_hash(example.id))

    def survey(self, records: Iterable[dict[str, Any]]) -> None:
        """Does nothing, since this split does not use the official test ids."""


def _sections(record: dict[str, Any]) -> dict[str, Any]:
    """The object with `contexts` and `labels`: the record itself, or its `context` on Hugging Face."""
    sections = record if "contexts" in record else record["context"]
    if not isinstance(sections, dict):
        raise Rejected("wrong_type", "the context is not an object with `contexts` in it")
    return sections


def _read_test_ids(path: str) -> set[str]:
    with refusing_unreadable(path), open_text(path) as text:
        decisions = json.load(text)
    if not isinstance(decisions, dict):
        raise UserError(f"{path} must be an object whose keys are the test ids. Fetch it again.")
    return set(decisions)

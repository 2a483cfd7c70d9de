"""Reads another system's predictions from a file, so that they can be scored exactly as a run's are."""

from collections.abc import Iterator
from typing import Any

from ...errors import UserError
from ...pipeline.annotate.sentences import split_sentences
from ...pipeline.example import Rejected
from ...pipeline.fields import decision_label, identifier, integer_as_text, optional_text, text_list
from ...pipeline.row import Row
from ...pipeline.sources.cells import parse_collection
from ...pipeline.sources.layout import Layout
from ...pipeline.sources.records import SUPPORTED, is_data_file, read_records
from ..prediction import Evidence, Prediction

_LAYOUT = Layout(
    name="predictions",
    alternatives=(("id", "answer"), ("answer", "sp")),  # the second is HotpotQA's leaderboard file
    optional=("evidence", "decision"),
)


class OutsidePredictions:
    def __init__(self, path: str) -> None:
        if not is_data_file(path):
            raise UserError(f"{path} is not a file of records. {SUPPORTED}")
        self.path, self.by_id = path, dict[str, dict[str, Any]]()
        for position, record in read_records(path, _LAYOUT):
            try:
                if isinstance(record, Rejected):
                    raise record
                for line in _predictions_in(record):
                    self._add(line)
            except Rejected as fault:
                raise UserError(
                    f"{path}, {position}: {fault.detail.rstrip('.')}. Mend that record."
                ) from None
        self.has_evidence = any(line["evidence"] for line in self.by_id.values())

    def _add(self, line: dict[str, Any]) -> None:
        if (id := identifier(line, ("id",))) in self.by_id:
            raise Rejected("duplicate_id", f"an earlier record has the id {id!r}")
        answer, evidence = integer_as_text(line["answer"]), parse_collection(line.get("evidence")) or []
        if isinstance(answer, list):
            answer = "\n".join(text_list(answer, "answer"))
        decision, faults = decision_label(line.get("decision"))
        if faults or not isinstance(evidence, list):
            raise Rejected("wrong_type", "a decision is yes, no or maybe, and evidence is a list")
        answer = optional_text(str(answer) if type(answer) is float else answer, "answer", limit=1 << 20)
        self.by_id[id] = {
            "answer": answer,
            "evidence": list(map(_parse_evidence, evidence)),
            "decision": decision,
        }

    def require(self, ids: list[str]) -> None:
        """Refuse a file that lacks any of `ids`. Scoring those as 0, or leaving them out, would mislead."""
        if missing := [id for id in ids if id not in self.by_id]:
            raise UserError(
                f"{self.path} has no answer for {len(missing):,} of the {len(ids):,} examples, such as "
                f"{missing[0]!r}. Check --split and --limit, or give those an empty answer."
            )

    def prediction(self, row: Row, *, is_prose: bool, by_title: bool) -> Prediction:
        """The file's prediction for a row.

        With `is_prose`, the answer is split into one sentence a line, which ROUGE-Lsum needs. With
        `by_title`, facts are scored by their titles, so a fact that is not in the document is simply wrong.
        With neither, such a fact cannot be scored, and is refused.
        """
        line = self.by_id[row["id"]]
        answer = line["answer"]
        if is_prose and "\n" not in answer:
            answer = "\n".join(split_sentences(answer))
        evidence = [_evidence(row, *location) for location in line["evidence"]]
        if not (is_prose or by_title or all("text" in fact for fact in evidence)):
            raise UserError(f"{self.path}: some evidence of {row['id']!r} is not in its document. Mend it.")
        evidence = [{"text": "", **fact} for fact in evidence]
        prediction = Prediction(id=row["id"], question=row["question"], answer=answer, evidence=evidence)
        if line["decision"]:
            prediction["decision"] = line["decision"]
        return prediction


def _predictions_in(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A record is one prediction, or else HotpotQA's leaderboard object, which holds all of them."""
    if "id" in record:
        yield record
    elif isinstance(answers := record["answer"], dict) and isinstance(facts := record["sp"], dict):
        yield from ({"id": id, "answer": text, "evidence": facts.get(id)} for id, text in answers.items())
    else:
        raise Rejected("wrong_type", "`answer` and `sp` are not objects by id")


def _parse_evidence(fact: Any) -> tuple[str | None, int | None, int]:
    """The title, paragraph index and sentence index of a fact. One of the first two may be None."""
    match fact:
        case [str(title), int(sentence)]:
            return title, None, sentence
        case {"paragraph": int(paragraph), "sentence": int(sentence)}:
            return fact.get("title"), paragraph, sentence
        case {"title": str(title), "sentence": int(sentence)}:
            return title, None, sentence
    raise Rejected("wrong_type", "a piece of evidence needs a `title` or a `paragraph`, and a `sentence`")


def _evidence(row: Row, title: str | None, paragraph: int | None, sentence: int) -> Evidence:
    """Look a fact up in the row. The result has a `text` only if the document has that sentence."""
    titles = dict(enumerate(row["titles"]))
    if paragraph is None:
        paragraph = next((number for number, known in titles.items() if known == title), -1)
    fact = Evidence(title=titles.get(paragraph, title or ""), paragraph=paragraph, sentence=sentence)
    if 0 <= sentence < row["paragraphs"].count(paragraph):
        fact["text"] = row["sentences"][row["paragraphs"].index(paragraph) + sentence]
    return fact

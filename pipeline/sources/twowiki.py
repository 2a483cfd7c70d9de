"""2WikiMultiHopQA. Its records are laid out as HotpotQA's, and a file beside them may list aliases."""

from dataclasses import replace
from typing import Any

from ...errors import UserError
from ..beam import storage
from ..example import Example, Rejected
from ..fields import identifier, text_list
from .cells import parse_collection
from .hotpotqa import HotpotQA
from .layout import Layout
from .records import read_records

ALIASES = "id_aliases.json"  # JSON Lines, whatever its name says


class TwoWiki(HotpotQA):
    layout = Layout(name="2WikiMultiHopQA", alternatives=(("question", "context"),))
    side_files: tuple[str, ...] = (ALIASES,)

    def __init__(self, folder: str) -> None:
        path = storage.join(folder, ALIASES)
        self.aliases = _read_aliases(path) if storage.exists(path) else {}

    def question(self, record: dict[str, Any]) -> Example:
        context = parse_collection(record["context"])  # one Hub copy has its lists as JSON text
        if isinstance(context, dict) and "content" in context:
            context = {"title": context.get("title"), "sentences": context["content"]}
        return super().question(record | {"context": context})

    def example(self, record: dict[str, Any], file: str) -> Example:
        record = record | {"supporting_facts": parse_collection(record.get("supporting_facts"))}
        example = super().example(record, file)
        # The official scorer ignores the letter case of a fact's title.
        spellings = {title.lower(): title for title in example.titles}
        spellings |= {title: title for title in example.titles}  # an exact match comes first
        facts = [
            (spellings.get(title, spellings.get(title.lower(), title)), sentence)
            for title, sentence in example.facts
        ]
        return replace(example, facts=facts, aliases=self.aliases.get(str(record.get("answer_id")), []))


def _read_aliases(path: str) -> dict[str, list[str]]:
    aliases, layout = {}, Layout(name="aliases", alternatives=(("q_id", "aliases"),))
    for position, record in read_records(path, layout, "jsonl"):
        try:
            if isinstance(record, Rejected):
                raise record
            names = (text_list(record.get(name), name) for name in ("aliases", "demonyms"))
            aliases[identifier(record, ("q_id",))] = sorted(set().union(*names))
        except Rejected as fault:
            raise UserError(f"{path}, {position}: {fault.detail}. Fetch it again, or remove it.") from None
    return aliases

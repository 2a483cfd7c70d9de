"""What a file of records must hold, whatever its format."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from ...errors import UserError
from ..example import Rejected

LOOKAHEAD = 20  # lines searched for a header, and records searched for the expected fields
MAX_RECORD = 1 << 24  # characters

# A position such as "line 7", and the record there, with lower-cased field names.
LocatedRecord = tuple[str, dict[str, Any] | Rejected]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The fields that a data set's files have, in lower case."""

    name: str
    alternatives: tuple[tuple[str, ...], ...]  # a record must have all the fields of one of these
    lookalikes: tuple[tuple[str, str], ...] = ()  # (a field that only a similar, wrong file has; advice)
    optional: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # fields that training needs, but answering does not
    remedy: str = ""  # advice to add when a file is refused

    def unlabelled(self) -> "Layout":
        """This layout with its label fields no longer required."""
        needed = (
            tuple(field for field in fields if field not in self.labels) for fields in self.alternatives
        )
        return replace(self, alternatives=tuple(needed))

    def fits(self, fields: Iterable[str]) -> bool:
        present = set(fields)
        if any(field in present for field, _ in self.lookalikes):
            return False
        return any(present.issuperset(wanted) for wanted in self.alternatives)

    def mismatch(self, fields: list[str]) -> str:
        expected = " or ".join(f"({', '.join(wanted)})" for wanted in self.alternatives)
        found = ", ".join(repr(field[:40]) for field in fields[:12]) or "none"
        remedies = "".join(f" {remedy}" for field, remedy in self.lookalikes if field in fields)
        return f"expected the fields {expected}; found {found}.{remedies}"

    def refusal(self, path: str, fields: list[str]) -> UserError:
        return UserError(
            f"{path} is not in the {self.name} layout: {self.mismatch(fields)} {self.remedy}".strip()
        )


def field_name(name: str) -> str:
    """Normalises a field's name. In concatenated files it may start with a byte-order mark."""
    return name.strip().strip('\ufeff"').lower()


def record_too_long(path: str, position: str, hint: str = "") -> UserError:
    return UserError(
        f"{path}, {position}, is past the limit of {MAX_RECORD:,} characters for a record.{hint}"
    )

"""The files that --exclude and --source choose: by their paths, or by patterns as in .gitignore."""

import os
import re
from collections.abc import Collection, Sequence
from itertools import accumulate

from pathspec import GitIgnoreSpec

from ...errors import UserError

_SPECIAL = re.compile(r"[\\*?\[\]]|^[#!]| $")


class Patterns:
    def __init__(self, lines: Sequence[str]) -> None:
        self.lines, self._spec = list(lines), GitIgnoreSpec.from_lines(lines)

    def matching(self, source: str) -> str | None:
        """The pattern that matches `source` or a folder above it, if any. Folders end in a slash."""
        if not self.lines:
            return None
        for name in accumulate(re.findall("[^/]+/?", source)):  # "a/", "a/b/", "a/b/c.md"
            found = self._spec.check_file(name)
            if found.include and found.index is not None:
                return self.lines[found.index]
        return None


def as_patterns(
    given: Sequence[str],
    flag: str,
    folders: Sequence[str],
    names: Collection[str],
    known: Collection[str] = (),
) -> list[str]:
    """Turn the values of `flag` into .gitignore lines for the files `names`, which are in `folders`.

    A value that is the path of one of the files is taken literally, and any other value is a pattern. A value
    that has a slash and matches nothing is refused as a typo, unless it is `known` from an earlier command.
    """
    lines = []
    for text in given:
        sign, path = ("!", text[1:]) if text.startswith("!") and text not in names else ("", text)
        literals = _as_paths(path, folders) if path.strip() else []
        found = [line for line in literals if sign + line in known or _matches(line, names)]
        if text in known:
            if _is_pattern(text):
                lines.append(text)
        elif not found and not _is_pattern(text):
            raise UserError(f"{flag} {text!r} is no file's path, and no pattern as .gitignore has them.")
        elif not found and "/" in path and not _matches(path, names):
            raise UserError(
                f"{flag} {text} matches nothing. Give a path, or a pattern that starts inside the folder."
            )
        elif not found:
            lines.append(text)
        lines += [sign + line for line in found]
    return lines


def _as_paths(path: str, folders: Sequence[str]) -> list[str]:
    """Escaped patterns for a path, which may start in the current folder or in a folder of documents."""
    expanded = os.path.expanduser(path)
    end = "/" if path.endswith("/") else ""
    inside = [
        os.path.relpath(locate(expanded), locate(folder))
        for folder in folders
        for locate in (os.path.abspath, os.path.realpath)
    ]
    anchored = [
        f"/{name}{end}" for name in inside if name.split("/")[0] not in (".", "..") and name + end != path
    ]
    paths = dict.fromkeys([re.sub(r"^\./", "/", path), *anchored])
    return [_SPECIAL.sub(r"\\\g<0>", name) for name in paths if name.strip("/")]


def _matches(line: str, names: Collection[str]) -> bool:
    return _is_pattern(line) and any(map(GitIgnoreSpec.from_lines([line]).match_file, names))


def _is_pattern(line: str) -> bool:
    """Whether a line is a usable pattern. Like git, pathspec ignores comments and unclosed brackets."""
    try:
        return any(pattern.include is not None for pattern in GitIgnoreSpec.from_lines([line]).patterns)
    except (ValueError, re.error):
        return False

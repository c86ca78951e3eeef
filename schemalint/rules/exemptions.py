"""What gets no findings: a schema that exists only for tests, and a line with an ignore comment."""

import contextlib
import io
import re
import tokenize
from collections.abc import Callable, Iterable
from pathlib import Path

from schemalint.rules.registry import Rule
from schemalint.schema.model import Schema

_TEST_FOLDERS = frozenset({"test", "tests", "__tests__", "unit_tests", "integration_tests"})
_TEST_FILE = re.compile(r"test_.*\.py|.*_tests?\.py|tests\.py")
_TEST_CODE = re.compile(r"^\s*(?:(?:async )?def test|(?:import|from) (?:pytest|unittest)\b)", re.M)
_DECLARED = ("comment", "config", "file")
_IGNORE = re.compile(r"#\s*schemalint:\s*ignore\b\s*(?:\[([^\]]*)\]|(?!\s*[\[-]))")


def is_fixture(schema: Schema, root: Path, read: Callable[[Path], str]) -> bool:
    """Whether it is defined in a test, no other code sends it, and the user has not declared it."""
    if any(call.via in _DECLARED for call in schema.calls):
        return False
    paths = dict.fromkeys([schema.path, *(call.place.path for call in schema.calls)])
    return all(_is_test(path, root, read) for path in paths)


def _is_test(path: Path, root: Path, read: Callable[[Path], str]) -> bool:
    """A script such as `ab_test.py` has the name of a test, so its text has to agree."""
    folders = path.parent.parts[len(root.parts) :] if path.is_relative_to(root) else ()
    if path.name == "conftest.py" or not _TEST_FOLDERS.isdisjoint(folders):
        return True
    return bool(_TEST_FILE.fullmatch(path.name) and _TEST_CODE.search(read(path)))


class IgnoreComments:
    """The rules that the comments of one file switch off, by line."""

    def __init__(self, source: str) -> None:
        self._by_line: dict[int, set[str]] = {}
        if "schemalint:" not in source:
            return
        for number, line in enumerate(source.split("\n"), 1):
            self._note([number], "".join(line.partition("{#")[1:]))  # as in Jinja
        tokens = tokenize.generate_tokens(io.StringIO(source, newline=None).readline)
        first = 1  # A string or a backslash joins lines, and the comment after them covers all.
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            for token in tokens:
                if token.type in (tokenize.NL, tokenize.NEWLINE):
                    first = token.start[0] + 1
                elif token.type == tokenize.COMMENT:
                    self._note(range(first, token.start[0] + 1), token.string)

    def _note(self, lines: Iterable[int], comment: str) -> None:
        if match := _IGNORE.search(comment):
            names = "all" if match[1] is None else match[1].lower()
            self._by_line |= {line: set(names.replace(",", " ").split()) for line in lines}

    def cover(self, rule: Rule, lines: set[int]) -> bool:
        names = {"all", rule.code.lower(), rule.name}
        return any(names & self._by_line[line] for line in lines & self._by_line.keys())

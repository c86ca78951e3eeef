"""Findings as text for people, and as JSON, GitHub annotations and SARIF for programs.

Styles are ANSI codes, which `typer.echo` drops when output is piped.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from typer import style

from schemalint import __version__
from schemalint.discovery.notebooks import SUFFIX, locate, where
from schemalint.errors import SchemalintError
from schemalint.finding import Finding, relative
from schemalint.report.text import printable, shorten

if TYPE_CHECKING:
    from schemalint.rules.registry import Rule

WIDEST_SOURCE = 160
_COLOURS = {"warning": "yellow", "error": "red"}
SARIF_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def concise(findings: Sequence[Finding], withheld: Mapping[Finding, str]) -> Iterator[str]:
    for finding in findings:
        reason = withheld.get(finding)
        yield _headline(finding) + (f" (fix withheld: {shorten(reason)})" if reason else "")


def full(
    findings: Sequence[Finding], withheld: Mapping[Finding, str], read: Callable[[Path], str]
) -> Iterator[str]:
    lines_of = cache(lambda path: read(path).split("\n"))
    measured = set()
    for finding in findings:
        yield _headline(finding)
        try:
            # A line of a log holds its users' text.
            source = "" if finding.count else lines_of(finding.path)[finding.line - 1]
        except (SchemalintError, IndexError):
            source = ""  # the finding is that the file can't be read
        shown = in_cell(finding)
        margin = " " * len(str(shown.line))
        if source.strip() and len(source) <= WIDEST_SOURCE:
            yield from _excerpt(shown, source, margin)
        notes = {"help": f"{finding.remedy} [{finding.rule}]"}
        if finding.call is not None:
            call = finding.call
            notes["sent at"] = f"{where(call.path, call.line)}, {call.via}"
        if finding in withheld:
            notes["fix withheld"] = withheld[finding]
        spec = f"{relative(finding.path)}:{finding.schema}"
        command = finding.command or f"schemalint optimize {shlex.quote(spec)} DATA"
        if finding.measurable and command not in measured:
            measured.add(command)
            notes["measure it"] = command
        for label, note in notes.items():
            yield f" {margin} {style(f'= {label}:', fg='cyan')} {printable(note)}"
        yield ""


def _headline(finding: Finding) -> str:
    place = style(f"{printable(where(finding.path, finding.line))}:{finding.column}:", bold=True)
    code = style(finding.code, fg=_COLOURS[finding.severity], bold=True)
    return f"{place} {code} {shorten(finding.message)}{printable(_extent(finding))}"


def _extent(finding: Finding) -> str:
    """A line of a log does not show which schema is meant."""
    if finding.count is None:
        return ""
    schema = f"`{shorten(finding.schema)}`, " if finding.schema else ""
    return f" ({schema}in {counted(finding.count, 'request')})"


def _excerpt(finding: Finding, source: str, margin: str) -> Iterator[str]:
    before, after = source[: finding.column - 1], source[finding.column - 1 :]
    indent = "".join(c if c == "\t" else " " for c in printable(before))
    marks = "^" * marked_length(after)
    yield f" {style(f'{finding.line} |', fg='cyan')} {printable(source)}"
    yield f" {margin} {style('|', fg='cyan')} {indent}{style(marks, fg=_COLOURS[finding.severity])}"


def marked_length(rest_of_line: str) -> int:
    """A finding marks the name that it starts at."""
    return max(len(rest_of_line.partition(":")[0].partition("(")[0].rstrip()), 1)


def statistics(findings: Sequence[Finding]) -> list[dict[str, str | int]]:
    counts = Counter((finding.code, finding.rule) for finding in findings)
    return [
        {"code": code, "rule": rule, "count": count} for (code, rule), count in counts.most_common()
    ]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def as_json(findings: Sequence[Finding], withheld: Mapping[Finding, str]) -> list[dict[str, Any]]:
    from schemalint.edits import summarize

    return [
        {
            "code": finding.code,
            "rule": finding.rule,
            "severity": finding.severity,
            "path": relative(finding.path),
            **({"cell": shown.cell} if shown.cell else {}),
            "line": shown.line,
            "column": finding.column,
            "schema": finding.schema,
            "schema_line": shown.schema_line,
            "field": finding.field,
            "message": finding.message,
            **({"count": finding.count} if finding.count else {}),
            "remedy": finding.remedy,
            "edits": [summarize(edit) for edit in finding.edits],
            "fix_withheld": withheld.get(finding),
        }
        for finding, shown in zip(findings, map(in_cell, findings), strict=True)
    ]


def as_github(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings:
        region = _region(finding.path, finding.line, finding.column)
        properties = {
            "title": f"schemalint ({finding.code} {finding.rule})",
            "file": relative(finding.path),
            "line": str(region["startLine"]),
            "col": str(region.get("startColumn", 1)),
        }
        place = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
        yield f"::{finding.severity} {place}::{_escape(_advice(finding))}"


def _escape(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _property(text: str) -> str:
    return _escape(text).replace(":", "%3A").replace(",", "%2C")


def _advice(finding: Finding) -> str:
    measure = " `schemalint optimize` measures whether that helps." if finding.measurable else ""
    cell, line = locate(finding.path, finding.line)
    lead = f"Cell {cell}, line {line}: " if cell else ""
    return f"{lead}{finding.message}{_extent(finding)}. {finding.remedy}.{measure}"


def as_sarif(findings: Sequence[Finding]) -> dict[str, Any]:
    from schemalint.rules.registry import find_rule

    codes = sorted({finding.code for finding in findings})
    driver = {
        "name": "schemalint",
        "version": __version__,
        "rules": [_sarif_rule(find_rule(code)) for code in codes],
    }
    results = [_sarif_result(finding, codes.index(finding.code)) for finding in findings]
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return {"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _sarif_rule(rule: "Rule") -> dict[str, Any]:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary()},
        "help": {"text": rule.page(), "markdown": rule.page()},
        "defaultConfiguration": {"level": rule.severity},
    }


def _sarif_result(finding: Finding, rule_index: int) -> dict[str, Any]:
    result = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        # In SARIF, `[text](target)` is a link.
        "message": {"text": _advice(finding).replace("](", "\\](")},
        "locations": [_location(finding.path, finding.line, finding.column)],
    }
    if (call := finding.call) is not None:
        sent_at = _location(call.path, call.line) | {"message": {"text": "Sent here."}}
        result["relatedLocations"] = [sent_at]
    return result


def _region(path: Path, line: int, column: int | None) -> dict[str, int]:
    """Viewers show a notebook as JSON, where a line of its code is no line of the file."""
    if path.suffix == SUFFIX:
        return {"startLine": 1}
    return {"startLine": line} | ({"startColumn": column} if column else {})


def _location(path: Path, line: int, column: int | None = None) -> dict[str, Any]:
    region = _region(path, line, column)
    uri = quote(relative(path), errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def in_cell(finding: Finding) -> Finding:
    cell, line = locate(finding.path, finding.line)
    schema_line = finding.schema_line and locate(finding.path, finding.schema_line)[1]
    return replace(finding, cell=cell, line=line, schema_line=schema_line)

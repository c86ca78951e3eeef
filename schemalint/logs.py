"""Lint the schemas and tools in a log of requests, as they were really sent.

A log has many requests of a few kinds, so each kind is linted once. The readers and the wire
formats are those that `--replay` uses.
"""

import io
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

from schemalint.data.cells import as_object
from schemalint.data.conversations import as_turns
from schemalint.data.exports import BODY_COLUMNS
from schemalint.data.formats import read_table, read_text
from schemalint.data.tables import is_blank
from schemalint.discovery.catalog import matches
from schemalint.discovery.files import absolute
from schemalint.discovery.finder import link_nested
from schemalint.discovery.json_schemas import JsonSchemaReader, read_json, schema_at
from schemalint.discovery.prompts import MAX_PROMPT
from schemalint.discovery.requests import provider_named, thinking_options
from schemalint.errors import SchemalintError
from schemalint.finding import Finding, relative
from schemalint.llm.wire_formats import FORMATS, Body, SchemaSlot, WireFormat, format_of
from schemalint.rules.linter import Linter
from schemalint.rules.registry import find_rule
from schemalint.schema.model import Call, Discovery, Place, Problem, Schema
from schemalint.schema.paths import plain, with_value

MAX_VARIANTS = 100  # So many kinds that differ only in their texts and numbers are linted apart.
_SAMPLES = 20  # So many requests of a kind show which part of their text is a template.

_STREAMED = (".jsonl", ".ndjson", ".log")
_SCHEMA_KEYS = {
    plain(pattern.partition(".")[0])
    for wire in FORMATS.values()
    for pattern in (*wire.responses, *wire.tools)
}
_CONVERSATION_KEYS = {key for wire in FORMATS.values() for key in wire.conversation}
_SYSTEM_KEYS = ("system", "instructions", "systeminstruction")
_URL = re.compile(r"[\w:/.@%~+=-]*", re.ASCII)
_TEXT = r'"(?:[^"\\]++|\\.)*+"'
_PARTICULARS = re.compile(
    rf'"(?:enum|examples)": \[(?:{_TEXT}|[^\]"]++)*+\]'
    rf'|"(?:description|const|default)": {_TEXT}|\d\d++'
)
_SENTENCE = re.compile(r"[^\n]*?(?:[.?!:] +|\n)")


def check_log(
    path: Path, linter: Linter, text: str | None = None
) -> tuple[Discovery, list[Finding]] | None:
    """Return a schema of each name, and each distinct finding once, with its count.

    Return None if the file holds no request. `text` stands in for the file.
    """
    path = absolute(path)
    log = _read(path, text)
    if log is None:
        return None
    first_seen: dict[object, Finding] = {}
    counts: Counter[object] = Counter()
    schemas: dict[str, Schema] = {}
    for line, count, found in log.discoveries():
        schemas |= {schema.name: schema for schema in found.schemas}
        findings = {
            (each.code, each.schema, each.field, each.message): each
            for each in linter.lint(found, lambda _: "")
        }
        for key, finding in findings.items():
            first_seen.setdefault(key, _in_log(finding, line, found))
            counts[key] += count
    counted = (replace(finding, count=counts[key]) for key, finding in first_seen.items())
    return Discovery((*schemas.values(),), files=(path,)), sorted(counted, key=lambda f: f.line)


def _in_log(finding: Finding, line: int, found: Discovery) -> Finding:
    """A finding stands at the first request that has it, and `--replay` can measure its remedy."""
    command = None
    if find_rule(finding.code).measurable:
        own = [schema for schema in found.schemas if schema.name == finding.schema]
        # The objects of a schema follow it, so the nearest one that is sent holds this one.
        sent = (s for s in found.schemas if s.place <= own[0].place and not s.calls[0].nested)
        name = max(sent, key=lambda schema: schema.place, default=own[0]).calls[0].name
        chosen = ["--replay-schema", name] if name else []
        command = shlex.join(
            ["schemalint", "optimize", relative(finding.path), "--replay", *chosen]
        )
    return replace(
        finding,
        line=line,
        column=1,
        schema_line=finding.schema_line and line,
        call=None,
        measurable=command is not None,
        command=command,
    )


@dataclass
class _Kind:
    """The requests that send the same schemas, settings and system prompt to the same model."""

    line: int
    wire: WireFormat
    url: str
    sent: Body  # This is the first request, less its conversation.
    count: int = 0
    system: str = ""
    messages: list[str] = field(default_factory=list)

    def add(self, body: Body) -> None:
        self.count += 1
        if self.count <= _SAMPLES:
            turns = as_turns(body) or [{"role": "user", "content": body.get("prompt")}]
            self.system = self.system or _said(turns, "system")
            self.messages.append(_said(turns, "user"))

    @property
    def prompt(self) -> str:
        """What only some of the users' messages hold is their own text, and is left out."""
        sample, *others = dict.fromkeys(self.messages)
        sentences = _SENTENCE.findall(sample + "\n") if others else []
        shared = (each for each in sentences if all(each.strip() in text for text in others))
        return f"{self.system}\n{''.join(shared)}".strip()[:MAX_PROMPT]

    def discovery(self, path: Path) -> Discovery:
        slots, body = self.wire.schemas(self.sent), self.sent
        for slot in slots:
            if isinstance(_at(body, slot), str):  # Some APIs take a schema as JSON text.
                body = with_value(body, slot.path, slot.schema)
        document, request = read_json(path, json.dumps(body)), self._call(path)
        schemas: dict[Place, Schema] = {}
        calls = {}
        for slot in slots:
            node, call = schema_at(document, slot.path, self._call_for(slot, request))
            schemas |= {each.place: each for each in JsonSchemaReader(node).read(slot.name)}
            calls[node.place] = [call]
        linked = link_nested(calls, schemas.get)
        return Discovery(tuple(linked.values()), by_place=linked)

    def _call(self, path: Path) -> Call:
        model, host = self.wire.model(self.sent, self.url), urlsplit(self.url).netloc
        provider: str | None = self.wire.prefix
        if provider == "openai":  # Many servers take its requests.
            is_openais = provider_named(model or "") == "openai" or matches("openai-address", host)
            provider = provider_named(host, "address") or ("openai" if is_openais else None)
        prompt = self.prompt
        return Call(
            Place(path, 1),
            "file",
            library="openai" if provider and self.wire.prefix == "openai" else None,
            provider=provider,
            model=model,
            repair="none",
            in_prompt='"properties"' in prompt,
            client=f"{self.wire.name}.create {host}",
            options=tuple(thinking_options(self.sent).items()),
            prompt=prompt,
        )

    def _call_for(self, slot: SchemaSlot, request: Call) -> Call:
        # A tool, and a response format of OpenAI's, is strict only if it says so.
        call = replace(request, strict=slot.kind == "response" and self.wire.prefix != "openai")
        if slot.kind == "tool":
            call = replace(call, channel="tool", toolset=call.place)
        is_openapi = plain(str(slot.path[-1])) in ("responseschema", "parameters")
        return (
            replace(call, repair="google-genai")
            if self.wire.name == "gemini" and is_openapi
            else call
        )


def _at(body: Any, slot: SchemaSlot) -> Any:
    for step in slot.path:
        body = body[step]
    return body


def _said(turns: list[dict[str, Any]], role: str) -> str:
    contents = (turn["content"] for turn in turns if turn["role"] == role)
    parts = (part for each in contents for part in (each if isinstance(each, list) else [each]))
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str))[:MAX_PROMPT]


class _Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.kinds: dict[tuple[str, str], _Kind] = {}
        self._variants: Counter[str] = Counter()
        self._faults: dict[str, list[int]] = {}  # Each has the lines that have it.

    def add(self, line: int, row: Mapping[str, Any]) -> None:
        body, url = _request_in(row)
        if _CONVERSATION_KEYS.isdisjoint(body):
            return
        shaping = json.dumps([url, {k: _shapes(k) and v for k, v in body.items()}], default=str)
        key = shaping, _system_in(body)
        if key not in self.kinds:
            outline = _PARTICULARS.sub("", shaping)
            self._variants[outline] += 1
            key = key if self._variants[outline] <= MAX_VARIANTS else (outline, "")
        if key not in self.kinds:
            if (wire := format_of(body, url) or format_of(body)) is None:
                return
            sent = {name: value for name, value in body.items() if _shapes(name)}
            self.kinds[key] = _Kind(line, wire, url, sent)
        self.kinds[key].add(body)

    def fault(self, line: int, message: str) -> None:
        self._faults.setdefault(message, []).append(line)

    def discoveries(self) -> Iterator[tuple[int, int, Discovery]]:
        """Yield what each kind of request sends, with its first line and its count."""
        for kind in self.kinds.values():
            try:
                yield kind.line, kind.count, kind.discovery(self.path)
            except (ValueError, TypeError, AttributeError, RecursionError):
                message = "a request's schema is malformed, or is nested too deeply"
                yield kind.line, kind.count, self._problem(message)
        for message, lines in self._faults.items():
            yield lines[0], len(lines), self._problem(message)

    def _problem(self, message: str) -> Discovery:
        return Discovery((), (Problem(Place(self.path, 1), message),))


def _request_in(row: Mapping[str, Any]) -> tuple[Body, str]:
    """A row is a body, or holds one, or holds an HTTP request that does. The URL has no query."""
    url: Any = ""
    for _ in range(2):
        url = row.get("url") or row.get("request.url") or url
        held = (value for key, value in row.items() if _holds_a_body(key))
        row = next(filter(None, map(as_object, held)), row)
    is_usable = isinstance(url, str) and _URL.fullmatch(url := url.partition("?")[0])
    return dict(row), url if is_usable else ""


@lru_cache(maxsize=1024)
def _holds_a_body(key: str) -> bool:
    return plain(key) in map(plain, (*BODY_COLUMNS, "request.body"))


@lru_cache(maxsize=1024)
def _shapes(key: str) -> bool:
    """Say whether a key of a request holds a schema, or says which model is asked and how."""
    return plain(key) in _SCHEMA_KEYS or matches("model-setting", plain(key))


def _system_in(body: Body) -> str:
    """Return a text that differs where the system prompts do. It is quicker than reading them."""
    found = [value for key, value in body.items() if plain(key) in _SYSTEM_KEYS]
    for turns in (body[key] for key in ("messages", "input") if isinstance(body.get(key), list)):
        found += (
            t for t in turns if isinstance(t, dict) and t.get("role") in ("system", "developer")
        )
    return repr(found)


def _read(path: Path, text: str | None) -> _Log | None:
    for rows in (_lines, _document, _table):
        log = _Log(path)
        with suppress(SchemalintError, ModuleNotFoundError, OSError, ValueError, RecursionError):
            for line, row in rows(path, text):
                if isinstance(row, Mapping):
                    log.add(line, row)
                else:
                    log.fault(line, "a line is not a JSON object")
            if log.kinds:
                return log
    return None


def _lines(path: Path, text: str | None) -> Iterable[tuple[int, Any]]:
    """Lines of JSON are read one at a time, so such a log may be of any size."""
    if path.suffix.lower() not in _STREAMED:
        return
    decode = json.JSONDecoder(strict=False).decode
    with _opened(path) if text is None else io.StringIO(text) as lines:
        for number, line in enumerate(lines, 1):
            if (row := line.strip(" \t\r\n\ufeff,[]")) and not row.startswith(("//", "```")):
                try:
                    yield number, decode(row)
                except (ValueError, RecursionError):
                    yield number, None


def _opened(path: Path) -> TextIO:
    with path.open("rb") as file:
        return path.open(encoding=json.detect_encoding(file.read(4)), errors="replace")


def _document(path: Path, text: str | None) -> Iterable[tuple[int, Any]]:
    """As a table, a file of one request would be taken for its messages or its tools."""
    if path.suffix.lower() != ".json":
        return []
    document = json.loads(read_text(path) if text is None else text)
    return enumerate(document if isinstance(document, list) else [document], 1)


def _table(path: Path, text: str | None) -> Iterable[tuple[int, Any]]:
    if text is not None:
        return
    table = read_table(path, BODY_COLUMNS)
    for index, row in enumerate(table.rows):
        cells = ((title, column[index]) for title, column in table.columns.items())
        yield row, {title: cell for title, cell in cells if not is_blank(cell)}

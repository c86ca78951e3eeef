"""`schemalint server`: findings, rule pages and fixes over the Language Server Protocol."""

import asyncio
import gc
import io
import os
import re
import tokenize
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from schemalint import __version__
from schemalint.cli.check import Checker
from schemalint.config import load_config
from schemalint.discovery.cache import user_cache
from schemalint.discovery.files import absolute, is_python, load_source, project_root
from schemalint.discovery.module import Module, outline_of
from schemalint.errors import SchemalintError
from schemalint.finding import Finding
from schemalint.report.findings import marked_length
from schemalint.rewrite.files import SourceFile, split_lines
from schemalint.rules.registry import UNREADABLE, find_rule

T = TypeVar("T")
FIX_ALL = "source.fixAll.schemalint"
_WATCHED = "**/{*.py,*.ipynb,*.toml,*.json,*.j2,*.jinja,*.jinja2,.gitignore}"
_PAUSE = 0.3  # Work that no edit waits for starts after so many seconds without one.
_SEVERITIES = {"warning": lsp.DiagnosticSeverity.Warning, "error": lsp.DiagnosticSeverity.Error}
_IGNORE_LIST = re.compile(r"#\s*schemalint:\s*ignore\s*\[[^\]]*(?=\])")


@dataclass(frozen=True)
class Buffer:
    """One version of an open file."""

    uri: str
    path: Path
    version: int
    text: str
    linted: str | None = None  # This is the latest text that parsed, once the buffer is linted.
    has_parsed: bool = False
    findings: Sequence[Finding] = field(default=(), compare=False)

    def parsed(self) -> "Buffer":
        """Code that is half typed leaves the last text that parsed in its place."""
        if self.text == self.linted or not is_python(str(self.path)):
            return replace(self, linted=self.text)
        with suppress(ValueError):  # It is too long, which is a finding.
            code = load_source(str(self.path), self.text)
            if Module(str(self.path), code, outline_of(code)).is_sound():
                return replace(self, linted=self.text, has_parsed=True)
        return self if self.has_parsed else replace(self, linted=self.text)

    def placed(self) -> Iterator[tuple[int, Finding]]:
        """Yield each finding whose line is still there, with the index of that line."""
        moved = None
        if self.linted not in (None, self.text) and self.findings:
            blocks = _matcher(self.linted or "", self.text).get_matching_blocks()
            moved = {old + n: new + n for old, new, size in blocks for n in range(size)}
        for finding in self.findings:
            if moved is None or finding.line - 1 in moved:
                yield finding.line - 1 if moved is None else moved[finding.line - 1], finding


class OpenFiles:
    """It lints and fixes the open files, as `check` would once they were saved."""

    def __init__(self) -> None:
        self.cache = user_cache()
        self._checkers: dict[str, Checker] = {}  # They are by their settings.
        self._of_file: dict[Path, Checker] = {}
        self._texts: dict[Path, str] = {}
        self._with_schemas: set[Path] = set()

    def lint(
        self, buffers: list[Buffer], wanted: Container[str], relist: bool
    ) -> tuple[list[Buffer], set[str]]:
        """Return the `wanted` buffers with their findings, and the errors.

        `relist` walks the folders again.
        """
        buffers = [buffer.parsed() for buffer in buffers]
        self._checkers = {} if relist else self._checkers
        self._of_file, self._texts = {}, {}
        errors, found = set(), defaultdict(list)
        files: dict[Checker, list[Path]] = defaultdict(list)
        checker_in = cache(self._checker)
        for buffer in buffers:
            try:
                if (checker := checker_in(buffer.path.parent)).tree.covers(buffer.path):
                    self._of_file[buffer.path] = checker
                    self._texts[buffer.path] = buffer.linted or ""
                    files[checker] += [buffer.path] if buffer.uri in wanted else []
            except SchemalintError as error:
                errors.add(str(error))
        for checker, paths in files.items():
            try:
                discovery, findings = checker.lint(paths, self._texts)
                self._rehearse({schema.path for schema in discovery.schemas})
                for finding in findings:
                    # The editor's own Python support shows syntax errors.
                    if finding.code != UNREADABLE.code or "syntax error" not in finding.message:
                        found[finding.path].append(finding)
            except SchemalintError as error:
                errors.add(str(error))
        return [replace(b, findings=found[b.path]) for b in buffers if b.uri in wanted], errors

    def _rehearse(self, with_schemas: set[Path]) -> None:
        """The cache holds no parsed code, so the first edit to a schema would have to parse it."""
        for path in with_schemas - self._with_schemas:
            self.cache.of(project_root(path)).rehearsed.add(str(path))
        self._with_schemas |= with_schemas

    def fix(self, buffer: Buffer, finding: Finding) -> tuple[str, str | None]:
        """Return the text with one finding fixed, and why that is not safe or not possible."""
        checker, files = self._of_file[buffer.path], self._files(buffer)
        fixes = checker.plan([finding], False, files, alone=True)
        reason = fixes.withheld([finding]).get(finding)
        if fixes.unsafe:
            fixes = checker.plan([finding], True, files, alone=True)
        return fixes.texts[buffer.path], reason

    def fix_all(self, buffer: Buffer) -> tuple[str, None]:
        """Return the text with the safe fixes."""
        fixes = self._of_file[buffer.path].plan(buffer.findings, False, self._files(buffer))
        return fixes.texts[buffer.path], None

    def _files(self, buffer: Buffer) -> list[SourceFile]:
        texts = self._texts | {buffer.path: buffer.text}
        return [SourceFile(path, text, "utf-8") for path, text in texts.items()]

    def _checker(self, folder: Path) -> Checker:
        config = load_config(folder)
        if (key := repr(config)) not in self._checkers:
            self._checkers[key] = Checker(config, self.cache, config.baseline)
        return self._checkers[key]


class Server(LanguageServer):
    """One thread does all linting, so that edits which arrive meanwhile are linted together."""

    def __init__(self) -> None:
        # pygls also splits lines at form feeds, so it would misplace an incremental change.
        super().__init__("schemalint", __version__, lsp.TextDocumentSyncKind.Full)
        self._buffers: dict[str, Buffer] = {}
        self._files = OpenFiles()
        self._worker = ThreadPoolExecutor(1)
        self._linting: asyncio.Task[None] | None = None
        self._edited: set[str] = set()  # These are linted at once, and the stale ones in a pause.
        self._stale: set[str] = set()
        self._is_awaited = asyncio.Event()
        self._should_relist = self._is_watching = False
        self._errors: set[str] = set()
        self._published: dict[str, tuple[int, list[lsp.Diagnostic]]] = {}
        kinds = [lsp.CodeActionKind.QuickFix, FIX_ALL]
        self.feature(lsp.INITIALIZED)(lambda _: self._start())
        self.feature(lsp.TEXT_DOCUMENT_DID_OPEN)(lambda p: self._update(p.text_document.uri, True))
        self.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)(lambda p: self._update(p.text_document.uri))
        self.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)(lambda p: self._close(p.text_document.uri))
        self.feature(lsp.TEXT_DOCUMENT_DID_SAVE)(lambda _: self._schedule(not self._is_watching))
        self.feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)(lambda p: self._notice(p.changes))
        self.feature(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION)(lambda _: self._schedule(True))
        self.feature(lsp.SHUTDOWN)(lambda _: self._save())
        self._request(lsp.TEXT_DOCUMENT_HOVER, self._hover)
        self._request(
            lsp.TEXT_DOCUMENT_CODE_ACTION,
            self._actions,
            lsp.CodeActionOptions(code_action_kinds=kinds, resolve_provider=True),
        )
        self._request(lsp.CODE_ACTION_RESOLVE, self._resolve)

    def _request(self, name: str, handler: Callable[[Any], Any], options: object = None) -> None:
        """A request is answered once the findings are up to date."""

        async def answer(params: Any) -> Any:
            self._is_awaited.set()
            if self._linting:
                await asyncio.shield(self._linting)
            return await handler(params)

        self.feature(name, options)(answer)

    async def _work(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)

    def _start(self) -> None:
        folders = (to_fs_path(uri) for uri in self.workspace.folders)
        with suppress(OSError):  # Paths are then read and shown as `check` does in that folder.
            os.chdir(self.workspace.root_path or next(filter(None, folders), "."))
        watching = getattr(self.client_capabilities.workspace, "did_change_watched_files", None)
        if watching and watching.dynamic_registration:
            self._is_watching = True
            options = {"watchers": [{"globPattern": _WATCHED}]}
            registration = lsp.Registration(
                "files", lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, options
            )
            self.client_register_capability(lsp.RegistrationParams([registration]))

    def _update(self, uri: str, is_new: bool = False) -> None:
        document = self.workspace.get_text_document(uri)
        if path := _path_of(uri):
            old = self._buffers.get(uri) or Buffer(uri, path, 0, "")
            self._buffers[uri] = replace(old, version=document.version or 0, text=document.source)
            self._edited.add(uri)
            self._schedule(is_new)

    def _close(self, uri: str) -> None:
        self._published.pop(uri, None)
        if self._buffers.pop(uri, None):
            self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))
            self._schedule(False)

    def _notice(self, events: Sequence[lsp.FileEvent]) -> None:
        """A change to a Python file that is already there leaves the list of files as it is."""
        edits = (e.type == lsp.FileChangeType.Changed and e.uri.endswith(".py") for e in events)
        self._schedule(not all(edits))

    def _schedule(self, relist: bool) -> None:
        self._stale, self._should_relist = set(self._buffers), self._should_relist or relist
        self._is_awaited.set()
        if not self._linting or self._linting.done():
            self._linting = asyncio.ensure_future(self._lint())

    async def _lint(self) -> None:
        should_save = False
        while self._stale:
            if not self._edited:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_awaited.wait(), _PAUSE)
            self._is_awaited.clear()
            wanted, relist = self._edited or self._stale, self._should_relist
            self._stale = self._stale if self._edited else set()
            self._edited, self._should_relist, should_save = set(), False, should_save or relist
            try:
                every = list(self._buffers.values())
                buffers, errors = await self._work(self._files.lint, every, wanted, relist)
            except Exception as error:  # The next edit may well be linted again.
                buffers, errors = [], {f"internal error: {error!r}"}
            for message in sorted(errors - self._errors):
                self._tell(lsp.MessageType.Error, message)
            self._errors |= errors
            self._errors &= errors if wanted.issuperset(self._buffers) else self._errors
            for linted in buffers:
                if now := self._buffers.get(linted.uri):
                    self._buffers[now.uri] = replace(linted, version=now.version, text=now.text)
                    if now.version == linted.version:
                        self._publish(linted)
        if should_save:
            self._save()

    def _save(self) -> None:
        """Save the analysis, and keep the collector away from the code that it first parsed."""
        self._worker.submit(self._files.cache.save)
        if not gc.get_freeze_count():
            gc.freeze()

    def _tell(self, kind: lsp.MessageType, message: str) -> None:
        self.window_show_message(lsp.ShowMessageParams(kind, f"schemalint: {message}"))

    def _publish(self, buffer: Buffer) -> None:
        diagnostics = [diagnostic for diagnostic, _ in self._diagnostics(buffer)]
        if self._published.get(buffer.uri) != (buffer.version, diagnostics):
            self._published[buffer.uri] = buffer.version, diagnostics
            params = lsp.PublishDiagnosticsParams(buffer.uri, diagnostics, buffer.version)
            self.text_document_publish_diagnostics(params)

    def _diagnostics(self, buffer: Buffer) -> Iterator[tuple[lsp.Diagnostic, Finding]]:
        lines = _bare_lines(buffer.text) if buffer.findings else []
        for index, finding in buffer.placed():
            line = lines[index] if index < len(lines) else ""
            start = finding.column - 1 + line.startswith("\ufeff")
            ends = (
                self._position(index, line[:at])
                for at in (start, start + marked_length(line[start:]))
            )
            related = None
            if call := finding.call:
                place = lsp.Position(call.line - 1, 0)
                location = lsp.Location(call.path.as_uri(), lsp.Range(place, place))
                related = [lsp.DiagnosticRelatedInformation(location, f"Sent here: {call.via}")]
            diagnostic = lsp.Diagnostic(
                range=lsp.Range(*ends),
                message=f"{finding.message}. {finding.remedy}.",
                severity=_SEVERITIES[finding.severity],
                code=finding.code,
                source="schemalint",
                related_information=related,
            )
            yield diagnostic, finding

    def _position(self, index: int, before: str) -> lsp.Position:
        return lsp.Position(index, self.workspace.position_codec.client_num_units(before))

    async def _hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        """Show the page of a finding's rule, or of a rule that an ignore comment names."""
        if not (buffer := self._buffers.get(params.text_document.uri)):
            return None
        at = params.position
        named = [(each.range, finding.code) for each, finding in self._diagnostics(buffer)]
        for line in _bare_lines(buffer.text)[at.line : at.line + 1]:
            for listed in _IGNORE_LIST.finditer(line):
                for word in re.compile(r"[\w-]+").finditer(line, *listed.span()):
                    ends = (self._position(at.line, line[:end]) for end in word.span())
                    named.append((lsp.Range(*ends), word[0]))
        pages: dict[str, lsp.Range] = {}
        for span, name in named:
            with suppress(SchemalintError):
                pages |= {find_rule(name).page(): span} if span.start <= at <= span.end else {}
        content = lsp.MarkupContent(lsp.MarkupKind.Markdown, "\n---\n\n".join(pages))
        return lsp.Hover(content, next(iter(pages.values()))) if pages else None

    async def _actions(self, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        buffer = self._buffers.get(params.text_document.uri)
        if not buffer or buffer.text != buffer.linted or not is_python(str(buffer.path)):
            return []
        actions, kind = [], lsp.CodeActionKind.QuickFix
        for number, (diagnostic, finding) in enumerate(self._diagnostics(buffer)):
            if params.range.start.line <= diagnostic.range.start.line <= params.range.end.line:
                quick = partial(lsp.CodeAction, kind=kind, diagnostics=[diagnostic])
                if finding.edits:
                    title, data = (
                        f"Fix {finding.rule}: {finding.remedy}",
                        [buffer.uri, buffer.version, number],
                    )
                    actions.append(quick(title, data=data))
                if (text := _with_ignore(buffer.text, finding)) != buffer.text:
                    title = f"Ignore {finding.rule} here"
                    actions.append(quick(title, edit=self._edit(buffer, text)))
        if any(finding.edits for finding in buffer.findings):
            data = [buffer.uri, buffer.version, None]
            actions.append(lsp.CodeAction("Apply schemalint's safe fixes", FIX_ALL, data=data))
        if (only := params.context.only) is not None:
            actions = [a for a in actions if any(_is_of_kind(a, each) for each in only)]
        # Judging a fix reads the whole repository, so it waits while the cursor only passes by.
        support = getattr(self.client_capabilities.text_document, "code_action", None)
        can_wait = (
            support and support.resolve_support and "edit" in support.resolve_support.properties
        )
        if can_wait and params.context.trigger_kind == lsp.CodeActionTriggerKind.Automatic:
            return actions
        for action in actions:
            if action.data and (reason := await self._complete(action)):
                action.title += f" (unsafe: {reason})"
            elif action.data and action.diagnostics:
                action.is_preferred = True
        return [action for action in actions if action.edit]

    async def _resolve(self, action: lsp.CodeAction) -> lsp.CodeAction:
        if action.data and not action.edit and (reason := await self._complete(action)):
            lead = "this fix may break other code" if action.edit else "this can't be fixed"
            self._tell(lsp.MessageType.Warning, f"{lead}: {reason}")
        return action

    async def _complete(self, action: lsp.CodeAction) -> str | None:
        """Give a fix its edit, if it has one. Return why it is not safe or not possible."""
        uri, version, number = action.data or ("", 0, None)
        buffer = self._buffers.get(uri)
        if not buffer or buffer.version != version or (number or 0) >= len(buffer.findings):
            return "the file has changed"
        try:
            if number is None:
                text, reason = await self._work(self._files.fix_all, buffer)
            else:
                text, reason = await self._work(self._files.fix, buffer, buffer.findings[number])
        except SchemalintError as error:
            return str(error)
        action.edit = self._edit(buffer, text) if text != buffer.text else None
        return reason

    def _edit(self, buffer: Buffer, text: str) -> lsp.WorkspaceEdit:
        """Only the lines that differ are replaced, so that the cursor and the marks stay put."""
        old, new = split_lines(buffer.text), split_lines(text)

        def start_of(index: int) -> lsp.Position:
            is_past_the_end = index == len(old) > 0 and not old[-1].endswith(("\n", "\r"))
            return self._position(index - 1, old[-1]) if is_past_the_end else lsp.Position(index, 0)

        edits = [
            lsp.TextEdit(lsp.Range(start_of(start), start_of(stop)), "".join(new[first:last]))
            for kind, start, stop, first, last in _matcher(buffer.text, text).get_opcodes()
            if kind != "equal"
        ]
        support = getattr(self.client_capabilities.workspace, "workspace_edit", None)
        if not (support and support.document_changes):
            return lsp.WorkspaceEdit(changes={buffer.uri: edits})
        version = lsp.OptionalVersionedTextDocumentIdentifier(buffer.uri, buffer.version)
        return lsp.WorkspaceEdit(document_changes=[lsp.TextDocumentEdit(version, [*edits])])


def _path_of(uri: str) -> Path | None:
    """A buffer that was never saved counts as a file in the workspace. Others have no path."""
    if uri.startswith("untitled:"):
        return absolute(Path(re.sub(r"\W", "_", uri) + ".py"))
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return absolute(Path(path)) if path and not path.endswith(".ipynb") else None


def _is_of_kind(action: lsp.CodeAction, kind: lsp.CodeActionKind | str) -> bool:
    own, wanted = (getattr(each, "value", each) for each in (action.kind, kind))
    return f"{own}.".startswith(f"{wanted}.")


def _bare_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _matcher(old: str, new: str) -> SequenceMatcher[str]:
    return SequenceMatcher(None, split_lines(old), split_lines(new))


def _with_ignore(text: str, finding: Finding) -> str:
    """Name a rule in a comment on a finding's line, or after the string that holds that line."""
    lines, comment = split_lines(text), ""
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(text, newline=None).readline):
            if token.start[0] < finding.line:
                continue
            if token.type == tokenize.COMMENT:
                comment = token.string
            elif token.type in (tokenize.NL, tokenize.NEWLINE):
                code = (line := lines[token.start[0] - 1]).rstrip("\r\n")
                named = _IGNORE_LIST.sub(rf"\g<0>, {finding.rule}", comment, count=1)
                if named == comment:
                    named = f"{comment.rstrip()}  # schemalint: ignore[{finding.rule}]"
                lines[token.start[0] - 1] = code.removesuffix(comment) + named + line[len(code) :]
                break
    return "".join(lines)


def server(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # Some clients pass it.
) -> None:
    """Show findings and fixes in an editor, over the Language Server Protocol."""
    import_module("schemalint.discovery.finder")  # The first edit need not wait for it.
    Server().start_io()

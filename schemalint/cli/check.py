"""`schemalint check`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from enum import StrEnum
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from schemalint.cli import lint_options as shared
from schemalint.config import Config
from schemalint.discovery import discover, notebooks
from schemalint.discovery.cache import Cache
from schemalint.discovery.files import (
    MAX_NOTEBOOK_BYTES,
    Tree,
    absolute,
    has_known_suffix,
    read_source,
    unread_notice,
)
from schemalint.errors import SchemalintError
from schemalint.finding import Finding, relative
from schemalint.report import findings as output
from schemalint.report.baseline import new_findings, write_baseline
from schemalint.report.findings import counted
from schemalint.report.text import printable
from schemalint.schema.model import Discovery

if TYPE_CHECKING:
    from schemalint.rewrite.files import SourceFile
    from schemalint.rewrite.fixing import Fixes
    from schemalint.rules.linter import Linter

STDIN = Path("-")


class Format(StrEnum):
    FULL = "full"
    CONCISE = "concise"
    JSON = "json"
    GITHUB = "github"
    SARIF = "sarif"


class Level(StrEnum):
    WARNING = "warning"
    ERROR = "error"


class Checker:
    """It lints and plans fixes under one set of settings, for `check` and for the server.

    Findings that the `baseline` holds are left out. `fork` allows worker processes.
    """

    def __init__(
        self, config: Config, cache: Cache, baseline: Path | None, fork: bool = False
    ) -> None:
        self.tree = Tree(config)
        self._discover = partial(discover, config=config, fork=fork, cache=cache, tree=self.tree)
        self._baseline = baseline
        self._config = config
        self.log = lru_cache(maxsize=16)(self._log)
        names_rules = config.select or config.extend_select or config.ignore
        if names_rules or config.per_file_ignores or config.target is not None:
            self._linter  # noqa: B018 (It refuses an unknown rule or target at once.)

    @cached_property
    def _linter(self) -> "Linter":
        """Most files hold no schema, and loading the rules takes longer than checking one."""
        from schemalint.rules.linter import Linter

        return Linter(self._config)

    def _log(self, path: Path, text: str | None) -> tuple[Discovery, list[Finding]] | None:
        """Return what a log of requests sends and its findings, or None for any other path."""
        if path.suffix in (".py", notebooks.SUFFIX) or not (text or path.is_file()):
            return None
        if self._config.force_exclude and self._config.excludes(absolute(path)):
            return Discovery(()), []
        from schemalint.logs import check_log

        return check_log(path, self._linter, text)

    def lint(
        self, paths: Sequence[Path], texts: Mapping[Path, str]
    ) -> tuple[Discovery, list[Finding]]:
        """`texts` stand in for the files on disk."""
        logs = {path: log for path in paths if (log := self.log(path, texts.get(path)))}
        found = self._discover([path for path in paths if path not in logs], sources=texts)
        is_empty = not (found.schemas or found.problems)
        findings = [] if is_empty else self._linter.lint(found, partial(_text_of, texts))
        for logged, more in logs.values():
            schemas, files = found.schemas + logged.schemas, found.files + logged.files
            found, findings = replace(found, schemas=schemas, files=files), findings + more
        return found, new_findings(findings, self._baseline) if self._baseline else findings

    def plan(
        self,
        findings: Sequence[Finding],
        unsafe: bool,
        unsaved: Sequence["SourceFile"] = (),
        alone: bool = False,
    ) -> "Fixes":
        """Unless these findings are fixed `alone`, so are those that their fixes uncover."""
        from schemalint.rewrite.fixing import plan_fixes

        first = [list(findings), []]

        def lint(paths: Sequence[Path], texts: Mapping[Path, str]) -> list[Finding]:
            return first.pop(0) if alone else self.lint(paths, texts)[1]

        return plan_fixes(findings, lint, unsafe, unsaved)


def _text_of(texts: Mapping[Path, str], path: Path) -> str:
    return texts[path] if path in texts else read_source(path)


def _rules(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="RULE", help=text)
    return option


def check(
    paths: shared.Paths = None,
    select: Annotated[list[str] | None, _rules("Run only these: codes, names or ALL.")] = None,
    extend_select: Annotated[list[str] | None, _rules("Run these as well.")] = None,
    ignore: Annotated[list[str] | None, _rules("Leave these out.")] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="PROVIDER", help="Also check every schema against this provider."),
    ] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Write the fixes.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show the fixes; write nothing.")] = False,
    unsafe_fixes: Annotated[
        bool, typer.Option("--unsafe-fixes", help="Also take the fixes that may break other code.")
    ] = False,
    output_format: Annotated[Format, typer.Option(help="How to print findings.")] = Format.FULL,
    statistics: Annotated[bool, typer.Option("--statistics", help="Count by rule.")] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Report only findings not in this file.")
    ] = None,
    record: Annotated[
        bool, typer.Option("--write-baseline", help="Record today's findings in the baseline.")
    ] = False,
    fail_on: Annotated[Level | None, typer.Option(help="The least that exits with 1.")] = None,
    exit_zero: Annotated[bool, typer.Option("--exit-zero", help="Exit 0 on findings.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print findings only.")] = False,
    stdin_filename: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Read standard input as this file.")
    ] = None,
    exclude: shared.Exclude = None,
    force_exclude: shared.ForceExclude = False,
    config_file: shared.ConfigFile = None,
    isolated: shared.Isolated = False,
    no_cache: shared.NoCache = False,
) -> None:
    """Find risky schemas, without running any code."""
    _check_flags(fix, diff, record, statistics, output_format)
    piped = _piped_file(paths or [], stdin_filename)
    targets = [piped] if piped else paths or [Path()]
    config = shared.settings(targets, config_file, isolated, exclude, force_exclude)
    if select:  # the flag replaces the file's whole choice of rules
        config = replace(config, select=shared.split(select), extend_select=(), ignore=())
    config = replace(
        config,
        extend_select=config.extend_select + shared.split(extend_select),
        ignore=config.ignore + shared.split(ignore),
        target=target or config.target,
    )
    known = baseline or config.baseline
    with shared.caching(no_cache) as cache, ExitStack() as stack:
        checker = Checker(config, cache, None if record else known, fork=True)
        texts: dict[Path, str] = {}
        unsaved: list[SourceFile] = []
        if piped:
            data = sys.stdin.buffer.read(MAX_NOTEBOOK_BYTES + 1)
            texts[piped] = _decoded(piped, data)
            stack.enter_context(notebooks.unsaved(piped, data))
            unsaved = [_rewritable(piped, data)] if fix or diff else []
            if piped.suffix and not (has_known_suffix(piped) or checker.log(piped, texts[piped])):
                raise SchemalintError(unread_notice(Path(relative(piped))))
        found, findings = checker.lint(targets, texts)
        if record:
            notice, failed = _record(found, findings, known), False
        elif diff:
            notice, failed = _diff(findings, checker.plan(findings, unsafe_fixes, unsaved))
        else:
            notice, withheld = _summary(found, findings), {}
            if fix:
                fixes = checker.plan(findings, unsafe_fixes, unsaved)
                if (
                    unsaved
                ):  # As in Ruff, the fixed source is the output, and findings go beside it.
                    texts = fixes.texts
                    typer.echo(unsaved[0].with_text(texts[targets[0]]).data, nl=False)
                    stack.enter_context(redirect_stdout(sys.stderr))
                else:
                    fixes.write()
                findings = checker.lint(targets, texts)[1] if fixes.rewrites else findings
                notice, withheld = _fixed(fixes, findings), fixes.withheld(findings)
            _print(findings, withheld, output_format, statistics, partial(_text_of, texts))
            only_errors = (fail_on or config.fail_on) == Level.ERROR
            failed = any(finding.severity == "error" or not only_errors for finding in findings)
    shared.warn_of_other_kinds([path for path in targets if not checker.log(path, texts.get(path))])
    if not quiet:
        typer.echo(printable(notice), err=True)
    raise typer.Exit(1 if failed and not exit_zero else 0)


def _check_flags(fix: bool, diff: bool, record: bool, statistics: bool, form: Format) -> None:
    if fix + diff + record > 1:
        raise SchemalintError("choose one of --fix, --diff and --write-baseline")
    if diff and form not in (Format.FULL, Format.CONCISE):
        raise SchemalintError(f"--diff prints a patch, so it can't print {form} too")
    if statistics and form in (Format.GITHUB, Format.SARIF):
        raise SchemalintError(f"--statistics has no {form} form")


def _piped_file(paths: list[Path], name: Path | None) -> Path | None:
    """Return the file that standard input stands for, if it is read."""
    if name is None and STDIN not in paths:
        return None
    if set(paths) - {STDIN}:
        raise SchemalintError("standard input is checked alone: name no other file or folder")
    if name and name.is_dir():
        raise SchemalintError(f"--stdin-filename names a folder: {name}")
    return absolute(name or STDIN)


def _decoded(path: Path, data: bytes) -> str:
    try:
        if len(data) > MAX_NOTEBOOK_BYTES:
            raise ValueError(f"it is over the limit of {MAX_NOTEBOOK_BYTES // 1_000_000} MB")
        return notebooks.source_of_file(str(path), data)
    except (SyntaxError, ValueError, LookupError) as error:
        raise SchemalintError(f"standard input can't be read: {error}") from error


def _rewritable(path: Path, data: bytes) -> "SourceFile":
    from schemalint.rewrite import files

    return files.read_source(path, data)


def _summary(found: Discovery, findings: list[Finding]) -> str:
    checked = f"{counted(len(found.schemas), 'schema')} in {counted(len(found.files), 'file')}"
    return f"Checked {checked}: {counted(len(findings), 'finding')}."


def _fixed(fixes: "Fixes", left: list[Finding]) -> str:
    notice = f"Fixed {counted(len(fixes.fixed), 'finding')}; {len(left)} left."
    if fixes.fixed:
        notice += " A fix changes what the model sees: `schemalint optimize` measures one."
    return notice + _advice(fixes)


def _advice(fixes: "Fixes") -> str:
    return f" --unsafe-fixes would take {fixes.unsafe} more." if fixes.unsafe else ""


def _diff(findings: list[Finding], fixes: "Fixes") -> tuple[str, bool]:
    from schemalint.rewrite.files import unified_diff

    on_terminal = typer.get_text_stream("stdout").isatty()
    for old, new in fixes.rewrites:
        patch = unified_diff(old, new, relative(old.path))
        encoding = old.encoding.removesuffix("-sig")
        typer.echo(printable(patch) if on_terminal else patch.encode(encoding, "replace"), nl=False)
    lines = [
        f"{relative(finding.path)}:{finding.line}: {finding.code} fix withheld: {reason}"
        for finding, reason in fixes.withheld(findings).items()
    ]
    total = counted(len(findings) + fixes.uncovered(findings), "finding")
    lines.append(f"Would fix {len(fixes.fixed)} of {total}.{_advice(fixes)}")
    return "\n".join(lines), bool(findings)


def _record(found: Discovery, findings: list[Finding], file: Path | None) -> str:
    if file is None:
        raise SchemalintError("--write-baseline needs --baseline FILE, or the `baseline` setting")
    write_baseline(findings, found.files, file)
    return f"Recorded {counted(len(findings), 'finding')} in {relative(file)}."


def _print(
    findings: Sequence[Finding],
    withheld: Mapping[Finding, str],
    form: Format,
    statistics: bool,
    read: Callable[[Path], str],
) -> None:
    if statistics and form == Format.JSON:
        shared.echo_json(output.statistics(findings))
    elif statistics:
        rows = output.statistics(findings)
        shared.echo_lines(f"{row['count']:>5}  {row['code']}  {row['rule']}" for row in rows)
    elif form == Format.JSON:
        shared.echo_json(output.as_json(findings, withheld))
    elif form == Format.SARIF:
        shared.echo_json(output.as_sarif(findings))
    elif form == Format.GITHUB:
        shared.echo_lines(output.as_github(findings))
    elif form == Format.CONCISE:
        shared.echo_lines(output.concise(findings, withheld))
    else:
        shared.echo_lines(output.full(findings, withheld, read))

"""`schemalint check`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from schemalint.cli import lint_options as shared
from schemalint.discovery import discover
from schemalint.discovery.files import read_source
from schemalint.errors import SchemalintError
from schemalint.finding import Finding, relative
from schemalint.report import findings as output
from schemalint.report.baseline import new_findings, write_baseline
from schemalint.report.findings import counted
from schemalint.report.text import printable
from schemalint.rules.linter import Linter
from schemalint.schema.model import Discovery

if TYPE_CHECKING:
    from schemalint.rewrite.fixing import Fixes

Lint = Callable[[], tuple[Discovery, list[Finding]]]


class Format(StrEnum):
    FULL = "full"
    CONCISE = "concise"
    JSON = "json"
    GITHUB = "github"
    SARIF = "sarif"


class Level(StrEnum):
    WARNING = "warning"
    ERROR = "error"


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
    exclude: shared.Exclude = None,
    force_exclude: shared.ForceExclude = False,
    config_file: shared.ConfigFile = None,
    isolated: shared.Isolated = False,
    no_cache: shared.NoCache = False,
) -> None:
    """Find risky schemas, without running any code."""
    _check_flags(fix, diff, record, statistics, output_format)
    targets = paths or [Path()]
    config = shared.settings(targets, config_file, isolated, exclude, force_exclude)
    if select:  # the flag replaces the file's whole choice of rules
        config = replace(config, select=shared.split(select), extend_select=(), ignore=())
    config = replace(
        config,
        extend_select=config.extend_select + shared.split(extend_select),
        ignore=config.ignore + shared.split(ignore),
        target=target or config.target,
    )
    linter = Linter(config)
    known = baseline or config.baseline

    def lint(
        files: Sequence[Path] = targets, texts: Mapping[Path, str] | None = None
    ) -> tuple[Discovery, list[Finding]]:
        found = discover(files, config, texts, fork=True, cache=cache)
        findings = linter.lint(found, lambda path: (texts or {}).get(path) or read_source(path))
        return found, findings if known is None or record else new_findings(findings, known)

    def plan() -> tuple[list[Finding], "Fixes"]:
        from schemalint.rewrite.fixing import plan_fixes

        findings = lint()[1]
        fixes = plan_fixes(findings, lambda *given: lint(*given)[1], unsafe_fixes)
        return findings, fixes

    with shared.caching(no_cache) as cache:
        if record:
            notice, failed = _record(lint, known), False
        elif diff:
            notice, failed = _diff(*plan())
        else:
            notice, findings, withheld = _fix(*plan(), lint) if fix else _look(lint)
            _print(findings, withheld, output_format, statistics)
            only_errors = (fail_on or config.fail_on) == Level.ERROR
            failed = any(finding.severity == "error" or not only_errors for finding in findings)
    shared.warn_of_other_kinds(targets)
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


def _look(lint: Lint) -> tuple[str, list[Finding], Mapping[Finding, str]]:
    found, findings = lint()
    checked = f"{counted(len(found.schemas), 'schema')} in {counted(len(found.files), 'file')}"
    notice = f"Checked {checked}: {counted(len(findings), 'finding')}."
    return notice, findings, {}


def _fix(
    findings: list[Finding], fixes: "Fixes", lint: Lint
) -> tuple[str, list[Finding], Mapping[Finding, str]]:
    if fixes.rewrites:
        fixes.write()
        findings = lint()[1]
    notice = f"Fixed {counted(len(fixes.fixed), 'finding')}; {len(findings)} left."
    if fixes.fixed:
        notice += " A fix changes what the model sees: `schemalint optimize` measures one."
    return notice + _advice(fixes), findings, fixes.withheld(findings)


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


def _record(lint: Lint, file: Path | None) -> str:
    if file is None:
        raise SchemalintError("--write-baseline needs --baseline FILE, or the `baseline` setting")
    found, findings = lint()
    write_baseline(findings, found.files, file)
    return f"Recorded {counted(len(findings), 'finding')} in {relative(file)}."


def _print(
    findings: Sequence[Finding], withheld: Mapping[Finding, str], form: Format, statistics: bool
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
        shared.echo_lines(output.full(findings, withheld))

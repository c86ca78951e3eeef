"""Makes the flags of `eval` and `optimize` from their options, and asks before spending."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from schemalint.cli.tasks import RunCommand
from schemalint.errors import SchemalintError
from schemalint.runs.flags import Flag, build, flags_of
from schemalint.runs.identity import digest
from schemalint.runs.options import RUN

T = TypeVar("T")
Command = Callable[..., None]


def option(flag: str, metavar: str | None, panel: str, text: str) -> object:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)


# None only under --replay.
Spec = Annotated[
    str | None,
    typer.Argument(
        metavar="TARGET",
        help="The schema, as FILE:NAME or FILE.json, or the name of a task in pyproject.toml.",
    ),
]
Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="The rows: JSON Lines, JSON, CSV, TSV, Excel or Parquet."),
]
_Root = Annotated[Path, typer.Option(hidden=True)]  # set by `RunCommand`
DryRun = Annotated[
    bool, option("--dry-run", None, RUN, "Show the first request and the cost; send nothing.")
]
QuoteInputs = Annotated[
    bool, typer.Option("--quote-inputs", help="Let the Markdown quote inputs and replies.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Never ask anything.")]


def with_flags(*options: type, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command that takes `**flags` a flag for each field of these dataclasses."""

    def decorate(command: Command) -> Command:
        spec, data, *own, _ = inspect.signature(command).parameters.values()
        added = [
            parameter
            for kind, name, flag in _flags(options)
            if name not in without
            for parameter in _parameters(name, flag, getattr(kind, name, None))
        ]
        root = spec.replace(name="root", annotation=_Root)
        parameters = [*(each.replace(default=None) for each in (spec, data, root)), *added, *own]
        command.command_class = RunCommand  # type: ignore[attr-defined]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _flags(options: Sequence[type]) -> list[tuple[type, str, Flag]]:
    """Of two fields with one flag, the first has it."""
    found: dict[str, tuple[type, str, Flag]] = {}
    for kind in options:
        for name, flag in flags_of(kind).items():
            found.setdefault(flag.name, (kind, name, flag))
    return list(found.values())


def _parameters(name: str, flag: Flag, default: object) -> Iterator[inspect.Parameter]:
    def parameter(name: str, typed: Any, info: object, default: object) -> inspect.Parameter:
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        hint: Any = Annotated[typed if typed is bool else typed | None, info]
        return inspect.Parameter(name, kind, default=default, annotation=hint)

    shown = str(default) if isinstance(default, str) else default
    info = option(flag.name, flag.metavar, flag.panel, flag.help)
    yield parameter(name, flag.typed, info, shown if isinstance(shown, str | int | float) else None)
    if flag.from_file:
        info = option(f"{flag.name}-file", "FILE", flag.panel, f"As {flag.name}, from a file.")
        yield parameter(f"{name}_file", Path if flag.typed is str else list[Path], info, None)


def read(options: type[T], flags: Mapping[str, Any]) -> T:
    """One dataclass of options, from the flags as typed."""
    given = {}
    for name, flag in flags_of(options).items():
        value, files, what = flags.get(name), flags.get(f"{name}_file"), flag.name.lstrip("-")
        if isinstance(files, Path):
            if value is not None:
                raise SchemalintError(f"give {flag.name} or {flag.name}-file, not both")
            value = _read_text(files, what)
        elif files:
            value = [*(value or ()), *(_read_text(file, what) for file in files)]
        given[name] = value
    return build(options, given)


def _read_text(path: Path, what: str) -> str:
    from schemalint.data.text import read_text

    if not (text := read_text(path).strip()):
        raise SchemalintError(f"the {what} {path} is empty")
    return text


def default_out(command: str, name: str, settings: object, root: Path = Path()) -> Path:
    """A run directory that the same command finds again. `settings` is JSON data."""
    return Path(root, ".schemalint", f"{command}-{name}-{digest(settings)[:8]}")


def confirm_spending(calls: int, cost: float | None, *, yes: bool) -> None:
    """Ask before a run that may cost money. `cost` is None if the price is unknown."""
    from schemalint.report.figures import dollars

    if yes or calls == 0 or cost == 0:
        return
    amount = "at an unknown price" if cost is None else f"for about {dollars(cost)}"
    plan = f"about {calls:,} calls, {amount}"
    if not sys.stdin.isatty():
        raise SchemalintError(f"this run would make {plan}: add --yes to go ahead")
    if not typer.confirm(f"This run will make {plan}. Go ahead?", err=True):
        raise SchemalintError("stopped before any call was made")

"""The arguments and flags of `eval` and `optimize`, and the question before any spending."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import typer

from schemalint.compare.options import Grid
from schemalint.config import Config, load_config, suggestion
from schemalint.errors import SchemalintError
from schemalint.runs.flags import Flag, NamedTask, fill, flags_of, listed
from schemalint.runs.options import RUN, Origin, RunOptions
from schemalint.search.options import SearchOptions
from schemalint.targets.interpreter import find_python

T = TypeVar("T")
Command = Callable[..., None]
# `--help` leads with these.
_MOST_USED = (
    *("call", "replay", "model", "prompt", "label"),
    *("max-cost", "max-calls", "out", "dry-run", "yes"),
)
_TARGET = "The schema, as FILE:NAME or FILE.json, or the name of a task in pyproject.toml."
_DATA = "The rows: JSON Lines, JSON, CSV, TSV, Excel, Parquet, or a folder of documents."
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Never ask anything.")]


@dataclass(frozen=True, kw_only=True)
class Dialogue:
    """The options that only the command line has."""

    dry_run: Annotated[
        bool,
        Flag("--dry-run", None, RUN, "Show the first request and the cost; send nothing.", bool),
    ] = False
    yes: Annotated[bool, Flag("--yes", None, RUN, "Never ask anything.", bool)] = False
    output_format: Annotated[
        str,
        Flag(
            "--output-format",
            "full|json|markdown",
            "Output",
            "What to print. markdown is the text of a pull request.",
            Literal["full", "json", "markdown"],
        ),
    ] = "full"
    quote_inputs: Annotated[
        bool,
        Flag("--quote-inputs", None, "Output", "Let the Markdown quote inputs and replies.", bool),
    ] = False

    def agree(self, reason: str) -> bool:
        """Whether the user's function may make a trial call that can't be held back."""
        return not self.dry_run and (self.yes or _ask(reason))


_KINDS = {
    "eval": (Grid, RunOptions, Dialogue),
    "optimize": (RunOptions, SearchOptions, Dialogue),
}


def _flags(command: str) -> dict[str, Flag]:
    flags = flags_of(*_KINDS[command])
    return {n: f for n, f in flags.items() if (command, n) != ("optimize", "slice_column")}


def with_flags(name: str) -> Callable[[Command], Command]:
    """Give a function that takes `**typed` the arguments and flags of this command."""

    def decorate(command: Command) -> Command:
        places = {key: at for at, key in enumerate(_MOST_USED)}
        flags = sorted(_flags(name).items(), key=lambda pair: places.get(pair[1].key, len(places)))
        parameters = [
            _parameter("spec", str, typer.Argument(metavar="TARGET", help=_TARGET)),
            _parameter("data", str, typer.Argument(metavar="DATA", help=_DATA)),
            *(each for field, flag in flags for each in _parameters(field, flag, name)),
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _parameters(name: str, flag: Flag, command: str) -> Iterator[inspect.Parameter]:
    """Each defaults to None, so that a flag which was not typed leaves a task's setting alone."""
    default = next(getattr(k, name, None) for k in _KINDS[command] if name in flags_of(k))
    has_default = default and isinstance(default, str | int | float)
    info = typer.Option(
        flag.name,
        *(["-y"] if flag.key == "yes" else []),
        metavar=flag.metavar,
        help=flag.help + f" By default {default}." * bool(has_default),
        rich_help_panel=None if flag.key in _MOST_USED else flag.panel,
    )
    yield _parameter(name, flag.typed, info)
    if flag.from_file:
        text = f"As {flag.name}, from a file."
        info = typer.Option(
            f"{flag.name}-file", metavar="FILE", help=text, rich_help_panel=flag.panel
        )
        yield _parameter(f"{name}_file", list[Path] if flag.repeats else Path, info)


def _parameter(name: str, typed: Any, info: object) -> inspect.Parameter:
    hint: Any = Annotated[typed | None, info]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint)


@dataclass(frozen=True)
class Invocation:
    """A command line, joined with the task that it names."""

    spec: str | None  # None only under --replay or --tools
    data: Path
    root: Path  # the folder that holds the default run directories
    options: RunOptions
    own: Any  # the command's own options
    dialogue: Dialogue


def read_invocation(command: str, typed: Mapping[str, Any]) -> Invocation:
    given = {name: value for name, value in typed.items() if value not in (None, [], ())}
    words = [given.pop(name) for name in ("spec", "data") if name in given]
    config = Config() if words and ":" in words[0] else load_config()
    flags, task = _flags(command), None
    keys = [flags[name.removesuffix("_file")].key for name in given if name not in flags]
    keys += [flags[name].key for name in given if name in flags]
    if words and words[0] in config.tasks:
        task = NamedTask(config, words.pop(0), command)
        others = [flag for name in _KINDS for flag in _flags(name).values()]
        given = task.values(flags, others, keys) | given
        words = [task.place("schema"), words[0] if words else task.place("data")]
        if not words[1] or not (words[0] or given.get("replay") or given.get("tools")):
            raise task.refusal(f'add `{"schema" if words[1] else "data"} = "..."` to it')
    elif len(words) == 1 and (given.get("replay") or given.get("tools")):
        words.insert(0, "")
    elif len(words) < 2:
        raise SchemalintError(_usage(command, words, config))
    texts = (given.get(f"{name}_file") for name, flag in flags.items() if flag.from_file)
    files = [str(file) for each in texts for file in listed(each)]
    origin = Origin(command, task.name if task else None, keys, files)
    dialogue = fill(Dialogue, given)
    own = fill(Grid, given) if command == "eval" else fill(SearchOptions, given)
    given.setdefault("python", find_python(given.get("call"), words[0]))
    options = fill(RunOptions, given, origin=origin, agree=dialogue.agree)
    root = task.root if task else Path()
    return Invocation(words[0] or None, Path(words[1]), root, options, own, dialogue)


def _usage(command: str, words: list[str], config: Config) -> str:
    how = f"`schemalint {command} schemas.py:Ticket tickets.csv`"
    if words and not re.fullmatch(r"[\w-]+", words[0]):
        return f"give a schema and then the data, as in {how}. Logged requests need only --replay"
    problem = f"there is no task `{words[0]}`" if words else f"{command} needs something to measure"
    if near := words and suggestion(words[0], config.tasks):
        return problem + near
    tasks = f"run one of the tasks ({', '.join(config.tasks)})"
    define = "define a task under [tool.schemalint.tasks] in pyproject.toml"
    return f"{problem}: {tasks if config.tasks else define}, or give a schema and data, as in {how}"


def default_out(command: str, name: str, settings: object, root: Path = Path()) -> Path:
    """A run directory that the same command finds again. `settings` is JSON data."""
    from schemalint.stored import digest

    return Path(root, ".schemalint", f"{command}-{name}-{digest(settings)[:8]}")


class Approval:
    """Asks before a command spends, and again when it has spent twice what it announced."""

    def __init__(self, *, yes: bool, max_cost: float | None) -> None:
        from schemalint.report.progress import RunProgress
        from schemalint.runs.bill import Bill

        self.progress = RunProgress()
        self.bill = Bill(self.progress.notify)
        self.is_repeat = False
        self._yes, self._max_cost = yes, max_cost

    def run(self, command: Callable[[], T], advice: str = "") -> T:
        """A command that was stopped starts over, which is how it resumes."""
        from schemalint.runs.bill import OverEstimate

        while True:
            try:
                return command()
            except OverEstimate as over:
                if self._yes or not _can_ask():
                    raise SchemalintError(
                        f"{over} The same command resumes with a new estimate, and stored replies "
                        f"are free. --max-cost USD allows more at once.{advice}"
                    ) from None
                self.progress.notify(str(over))
                self.is_repeat = True

    def ask(self, calls: int, cost: float | None, reasks: float = 0.0) -> None:
        """`cost` is None if the price is unknown. Re-asks may add as much as `reasks`."""
        from schemalint.llm.records import dollars
        from schemalint.runs.bill import LEEWAY

        amount = "at an unknown price" if cost is None else f"for about {dollars(cost)}"
        plan = f"This run will make about {calls:,} calls, {amount}."
        if cost is not None and reasks:
            plan += f" Re-asks may add {dollars(reasks)}."
        if cost is not None and self._max_cost is None:
            self.bill.announce(cost, reasks)
            plan += f" It stops before it passes {dollars(LEEWAY * cost + reasks)}."
        elif cost is not None and self._max_cost is not None and cost > self._max_cost:
            plan += f" --max-cost {self._max_cost:g} will stop it first."
        if self.is_repeat or (calls and cost != 0):
            (self.progress.notify if self._yes else _ask)(plan)


def _can_ask() -> bool:
    return sys.stdin.isatty()


def _ask(plan: str) -> bool:
    """Raises unless the user says yes."""
    if not _can_ask():
        raise SchemalintError(f"{plan} To go ahead, add --yes")
    if not typer.confirm(f"{plan} Go ahead?", err=True):
        raise SchemalintError("stopped before any of these calls was made")
    return True

"""Fills options from flags, from a task in `pyproject.toml`, or from Python keywords.

An option is declared once, as a dataclass field that is annotated with a `Flag`. All three ways
of giving it go through `fill`, and so are checked alike.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from schemalint.config import Config, suggestion
from schemalint.errors import SchemalintError

T = TypeVar("T")
RUN_COMMANDS = ("eval", "optimize")
_FUNCTION = re.compile(r"([^=]+=)?(.+\.py:[\w.]+)")  # alone, or after FIELD=


@dataclass(frozen=True)
class Flag:
    name: str  # "--on/--off" for a switch that has both
    metavar: str | None
    panel: str  # the heading under which `--help` lists it
    help: str
    typed: Any = str  # what the command line hands over; a list if the flag can be repeated
    parse: Callable[[Any], Any] = lambda value: value  # from that, or from a Python value
    from_file: bool = False  # NAME-file gives the same text from a file

    @property
    def key(self) -> str:
        """Its name in a task."""
        return self.name.partition("/")[0].removeprefix("--")

    @property
    def repeats(self) -> bool:
        return get_origin(self.typed) is list

    def read(self, value: Any) -> Any:
        if not self.repeats:
            return self.parse(self._checked(value, self.typed))
        if isinstance(value, Mapping) and "=" in (self.metavar or ""):
            return self.parse(value)
        is_one = isinstance(value, str | Mapping | type) or not isinstance(value, Iterable)
        (kind,) = get_args(self.typed)
        return self.parse([self._checked(each, kind) for each in ([value] if is_one else value)])

    def _checked(self, value: Any, kind: Any) -> Any:
        """In Python, a text may also be the thing that it names, such as a function."""
        shape = "true or false" if kind is bool else self.metavar or "see --help"
        refusal = SchemalintError(f"--{self.key} takes {shape}, not {value!r:.60}")
        if isinstance(value, bool) != (kind is bool):
            raise refusal
        if kind is str:
            return str(value) if isinstance(value, int | float | os.PathLike) else value
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError:
            raise refusal from None


@cache
def _own_flags(kind: type) -> dict[str, Flag]:
    hints = get_type_hints(kind, include_extras=True)
    return {
        name: flag for name, hint in hints.items() for flag in getattr(hint, "__metadata__", ())
    }


def flags_of(*kinds: type) -> dict[str, Flag]:
    """By field name. Of two fields with one flag, the first has it."""
    found: dict[str, tuple[str, Flag]] = {}
    for kind in kinds:
        for name, flag in _own_flags(kind).items():
            found.setdefault(flag.name, (name, flag))
    return dict(found.values())


def fill(kind: type[T], given: dict[str, Any], **fixed: Any) -> T:
    """The options, from the values by field name that it takes out of `given`.

    None stands for the default, and `NAME_file` holds the path of a text. `fixed` is not parsed.
    """
    for name, flag in flags_of(kind).items():
        value = given.pop(name, None)
        if "/" in flag.name and given.pop(f"no_{name}", None):
            value = False
        if flag.from_file and (files := given.pop(f"{name}_file", None)):
            value = _with_files(flag, value, files)
        if value is not None:
            fixed[name] = flag.read(value)
    return kind(**fixed)


def _with_files(flag: Flag, value: Any, files: Any) -> Any:
    if flag.repeats:
        return [*listed(value), *(_read_text(file, flag.key) for file in listed(files))]
    if value is not None:
        raise SchemalintError(f"give {flag.name} or {flag.name}-file, not both")
    return _read_text(files, flag.key)


def _read_text(path: str | Path, what: str) -> str:
    from schemalint.data.formats import read_text

    if not (text := read_text(Path(path)).strip()):
        raise SchemalintError(f"the {what} {path} is empty")
    return text


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def refuse_unknown(left: Iterable[str], *kinds: type) -> None:
    """Refuse the keywords that no `fill` took."""
    for name in left:
        known = [field for kind in kinds for field in flags_of(kind)]
        raise SchemalintError(f"there is no option `{name}`{suggestion(name, known)}")


def at_least(least: int, flag: str, count: int | None) -> None:
    if count is not None and count < least:
        bound = f"at least {least}" if least else "0 or more"
        raise SchemalintError(f"{flag} must be {bound}, not {count}")


def refuse_set(options: object, names: Iterable[str], reason: str) -> None:
    """Refuse any of these options that is not at its default."""
    for name in names:
        value, default = getattr(options, name), getattr(type(options), name)
        if (tuple(value) if isinstance(value, list) else value) != default:
            raise SchemalintError(f"{flags_of(type(options))[name].name} can't go with {reason}")


class NamedTask:
    """A table under `[tool.schemalint.tasks]`, as one command sees it."""

    def __init__(self, config: Config, name: str, command: str) -> None:
        self.name, self._command, self._file = name, command, config.root / "pyproject.toml"
        self.root = Path(os.path.relpath(config.root))
        table = config.tasks[name]
        self._own = table.get(command, {})
        if not isinstance(self._own, dict):
            raise self.refusal(f"`{command}` must be a table of settings for that command alone")
        shared = {key: value for key, value in table.items() if key not in RUN_COMMANDS}
        overridden = set(map(stem, self._own))
        self.settings = {k: v for k, v in shared.items() if stem(k) not in overridden} | self._own

    def refusal(self, problem: str) -> SchemalintError:
        return SchemalintError(f"{os.path.relpath(self._file)}: task `{self.name}`: {problem}")

    def place(self, key: str) -> str:
        """The task's `schema` or `data`, or "" if it has none."""
        if not isinstance(value := self.settings.get(key, ""), str):
            raise self.refusal(f"`{key}` must be a string")
        return value and self._path(value)

    def values(
        self, flags: Mapping[str, Flag], others: Sequence[Flag], typed: Collection[str]
    ) -> dict[str, Any]:
        """The settings by field name, without the keys that were `typed` on the command line.

        `others` are the flags of the other command, whose settings are left for that one.
        """
        own, values = _by_key(flags), {}
        for key, value in self.settings.items():
            known = {"schema", "data", *own}
            known.update(() if key in self._own else _by_key({f.key: f for f in others}))
            if key not in known:
                advice = suggestion(key, known) or ": its settings are the flags in --help"
                raise self.refusal(f"unknown setting `{key}`{advice}")
            if key == "write-baseline" and value:
                raise self.refusal(
                    "with `write-baseline`, its gate would never compare: "
                    "take that out, and pass --write-baseline when you mean to"
                )
            if key in own and stem(key) not in typed:
                name, flag = own[key]
                values[name] = self._value(key, value, flag)
        return values

    def _value(self, key: str, value: Any, flag: Flag) -> Any:
        shape = "FILE" if key.endswith("-file") else flag.metavar or ""
        if isinstance(value, dict) and "=" in shape:
            value = [f"{field}={','.join(map(str, listed(each)))}" for field, each in value.items()]
        values = [",".join(map(str, listed(value)))] if shape == "IN,OUT" else listed(value)
        if len(values) > 1 and not flag.repeats:
            raise self.refusal(
                f"{self._command} takes one `{key}`: give it one under "
                f"[tool.schemalint.tasks.{self.name}.{self._command}]"
            )
        if any(isinstance(each, list | dict) for each in values):
            raise self.refusal(f"`{key}` takes what --{key} does ({shape or 'see --help'})")
        values = [self._relocated(each, shape) for each in values]
        value = values if flag.repeats else next(iter(values), None)
        try:
            if value is not None and not key.endswith("-file"):
                flag.read(value)
        except SchemalintError as error:
            raise self.refusal(str(error)) from None
        return value

    def _relocated(self, value: Any, shape: str) -> Any:
        """With its path made to start from the working directory."""
        if not isinstance(value, str) or shape == "TEXT":
            return value
        if shape.startswith(("FILE", "PATH", "RUN_DIR", "TARGET")):
            return self._path(value)
        found = _FUNCTION.fullmatch(value)
        return (found[1] or "") + self._path(found[2]) if found else value

    def _path(self, text: str) -> str:
        return str(self.root / Path(text).expanduser())


def _by_key(flags: Mapping[str, Flag]) -> dict[str, tuple[str, Flag]]:
    """Each key that a task may have, with the name under which `fill` takes it."""
    found = {}
    for name, flag in flags.items():
        found[flag.key] = name, flag
        if flag.from_file:
            found[f"{flag.key}-file"] = f"{name}_file", flag
        if "/" in flag.name:
            found[f"no-{flag.key}"] = f"no_{name}", flag
    return found


def stem(key: str) -> str:
    """`prompt` and `prompt-file` are one setting, and so are `examples` and `no-examples`."""
    return key.removesuffix("-file").removeprefix("no-")

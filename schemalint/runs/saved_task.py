"""How a run's task was given, less any secret, so that `label` and `confirm` can reopen it."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from schemalint.callers.own_function.caller import files_used
from schemalint.callers.own_function.endpoints import settings_in, state_of
from schemalint.callers.own_function.program import environment_of
from schemalint.config import load_config
from schemalint.data.formats import read_text
from schemalint.errors import SchemalintError
from schemalint.rewrite.files import read_source
from schemalint.runs.flags import NamedTask, flags_of, refuse_unknown, stem
from schemalint.runs.options import Origin, RunOptions
from schemalint.runs.run_file import RUN_FILE, RunFile
from schemalint.runs.task import Task
from schemalint.stored import digest
from schemalint.targets.interpreter import executable, find_python
from schemalint.targets.target import Target

T = TypeVar("T")
# What belongs to one run alone. `storage` may also hold a password.
_NOT_KEPT = {"out", "max_calls", "max_cost", "storage", "origin", "agree"}
# The keys of a named task that shape its requests.
_OF_A_REQUEST = (
    *("call", "replay", "model", "api-base", "mode", "max-tokens", "temperature", "shots"),
    *("prompt", "prompt-file", "template", "template-file", "input"),
    *("reasoning-effort", "tools", "python"),
)
_QUOTED = re.compile(r"""["'](\w+)["']""")
_OF_A_MODEL = re.compile(
    r"(^|_)(MODEL|LLM|DEPLOYMENT|TEMPERATURE)(_|$)|_(BASE_URL|API_BASE|ENDPOINT)$", re.I
)


class SavedTask(BaseModel):
    """A schema or the data is None if it was given in memory."""

    directory: Path  # the working directory, which other paths start from
    from_run: str  # the way there from the run directory, for when both have moved
    schemas: list[str | None]
    data: Path | None
    options: dict[str, Any]
    own_options: dict[str, Any] = {}  # those of `eval` or of `optimize` alone
    withheld: list[str] = []  # options that are functions, or may hold a secret
    identity: dict[str, str]
    origin: Origin = Origin()
    read_from_origin: dict[str, str] = {}  # what `_read_from` gave when the run was made
    files: dict[str, str] = {}  # a digest of each file that the user's function used
    variables: dict[str, str] | None = None  # what `variables_now` gave

    @staticmethod
    def read(run_dir: Path) -> "SavedTask":
        with suppress(OSError, ValueError):
            if run := RunFile.read(run_dir):
                return SavedTask.model_validate(run.task)
        raise SchemalintError(
            f"{run_dir / RUN_FILE} does not say how the run was given. Run the command that made "
            "it once more: that makes no calls, and records it"
        )

    def working_directory(self, run_dir: Path) -> Path:
        moved = (run_dir / self.from_run).resolve()
        is_inside = set(Path(self.from_run).parts) <= {".."}
        for folder in (moved, self.directory) if is_inside else (self.directory, moved):
            if folder.is_dir() and (self.data is None or (folder / self.data).exists()):
                return folder
        return self.directory if self.directory.is_dir() else Path.cwd()

    def interpreter(self, run_dir: Path) -> Path:
        """The Python that ran the project, or if that is gone, the one that it has now."""
        folder = self.working_directory(run_dir.resolve())
        if (python := self.options.get("python")) and (folder / python).is_file():
            return folder / str(python)
        return find_python(folder / (self.options.get("call") or self.schemas[0] or ""))

    def run_options(self, given: Mapping[str, Any]) -> RunOptions:
        """`given` holds options as a user gives them, which win over the saved ones."""
        for name in self.withheld:
            if name == "api_base" and name not in given:
                raise SchemalintError(
                    "the run's address may hold a secret, so it was not saved: give --api-base"
                )
            if name not in given:
                raise SchemalintError(
                    f"the run's `{name}` holds a function, which can't be saved: "
                    f"call schemalint.label or schemalint.confirm with {name}="
                )
        flags = flags_of(RunOptions)
        refuse_unknown(given.keys() - flags.keys(), RunOptions)
        parsed = {name: flags[name].read(value) for name, value in given.items()}
        return restore(RunOptions, {**self.options, **parsed})

    def edited_settings(self) -> str:
        """What the user has edited in the run's task or prompt files, or "" if nothing."""
        now = _read_from(self.origin)
        edited = [
            name for name, then in self.read_from_origin.items() if now.get(name, then) != then
        ]
        return f"you have edited {' and '.join(edited)}" if edited else ""

    def edited_files(self) -> str:
        """Which of the function's files or variables have changed since the run, or "" if none."""
        edited = [path for path, state in self.files.items() if state_of([path]) != state]
        if edited:
            return f"you have edited {', '.join(edited[:5])}"
        # A variable that is unset now does not count, since this may be another shell.
        then, now = self.variables, self.variables_now()
        edited = [] if then is None else [name for name in now if then.get(name) != now[name]]
        return f"the environment has another {', '.join(edited[:5])}" if edited else ""

    def variables_now(self) -> dict[str, str]:
        """A digest of each environment variable that the function names, or an SDK may read."""
        code = [Path(path) for path in self.files if path.endswith(".py") and Path(path).is_file()]
        if not code:
            return {}
        named = {name for path in code for name in _QUOTED.findall(read_source(path).text)}
        start = Path(self.options.get("call", "").rpartition(":")[0] or code[0])
        return {
            name: digest(value.rpartition("@")[2])  # An address may start with a password.
            for name, value in settings_in(environment_of(start.resolve())).items()
            if name in named or _OF_A_MODEL.search(name)
        }


def _is_database(path: str) -> bool:
    """A SQLite file changes whenever the service is used, which is no edit of its call."""
    with suppress(OSError), Path(path.removesuffix("-wal")).open("rb") as file:
        return file.read(6) == b"SQLite"
    return False


def _read_from(origin: Origin) -> dict[str, str]:
    """A digest of each setting and file that can still be read, under the name that users see."""
    found = {}
    with suppress(SchemalintError):
        if origin.task is not None and origin.task in (config := load_config()).tasks:
            settings = NamedTask(config, origin.task, origin.command).settings
            for key in (key for key in _OF_A_REQUEST if stem(key) not in origin.typed):
                found[f"`{key}` in the task {origin.task}"] = digest(repr(settings.get(key)))
    for file in origin.files:
        with suppress(SchemalintError):
            found[file] = digest(read_text(Path(file)).strip())
    return found


def restore(kind: type[T], values: Mapping[str, Any]) -> T:
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        raise SchemalintError(
            f"{RUN_FILE} is damaged ({error.errors()[0]['msg']}): the run's command writes it again"
        ) from None


def save_task(task: Task, against: Sequence[Target] = (), own: object = None) -> None:
    """Does nothing for a run with no directory. `own` is the command's own options."""
    if (out := task.options.out) is None:
        return
    options, withheld = _plain(task.options)
    options["python"] = _relative(executable(task.options.python), Path.cwd(), inside=True)
    used = [_relative(Path(path), Path.cwd(), inside=True) for path in files_used(task.caller)]
    saved = SavedTask(
        directory=Path.cwd(),
        from_run=_relative(Path.cwd(), out.resolve()),
        schemas=[_spec(target) for target in (task.target, *against)],
        data=task.dataset.path and Path(_relative(task.dataset.path, Path.cwd(), inside=True)),
        options=options,
        own_options=_plain(own)[0] if own else {},
        withheld=withheld,
        identity=task.identity("confirm"),
        origin=task.options.origin,
        read_from_origin=_read_from(task.options.origin),
        files={path: state_of([path]) for path in used if not _is_database(path)},
    )
    if run := RunFile.read(out):
        kept = SavedTask.model_validate(run.task) if run.task else saved
        if kept.identity == saved.identity and not kept.edited_files():
            saved.files = kept.files | saved.files  # A command that makes no call reads fewer.
        saved.variables = saved.variables_now()
        run.task = saved.model_dump(mode="json")
        run.write(out)


def _plain(options: Any) -> tuple[dict[str, Any], list[str]]:
    """The options as JSON data, and the names of those that are not data or may be secret."""
    plain, withheld = {}, []
    for name in (each.name for each in fields(options) if each.name not in _NOT_KEPT):
        value = getattr(options, name)
        with suppress(PydanticSerializationError, TypeError):
            if not (name.endswith("api_base") and set(value or "") & set("@?#")):
                plain[name] = to_jsonable_python(value)
                continue
        withheld.append(name)
    return plain, withheld


def _spec(target: Target) -> str | None:
    return target.spec and target.spec.removeprefix(f"{Path.cwd()}{os.sep}")


def _relative(path: Path, start: Path, *, inside: bool = False) -> str:
    path = path.absolute()
    if path.drive != start.drive or (inside and not path.is_relative_to(start)):
        return str(path)
    return os.path.relpath(path, start)

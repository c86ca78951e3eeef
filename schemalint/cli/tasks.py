"""The arguments of `eval` and `optimize`: TARGET DATA, DATA with --replay, or a named task."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from schemalint.cli.command import Command, load_command
from schemalint.config import Config, load_config, suggestion
from schemalint.errors import SchemalintError

RUN_COMMANDS = ("eval", "optimize")
_PLACES = ("schema", "data")
_FUNCTION = re.compile(r"([^=]+=)?(.+\.py:[\w.]+)")  # alone, or after FIELD=


class RunCommand(Command):
    """Adds a task's settings to the command line, so that they are checked as flags are.

    The command gets `spec` and `data`, and as `root` the folder that holds its default runs.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[0]
        if (helps := self.get_help_option(ctx)) and helps.name in given:
            return super().parse_args(ctx, args)
        words = [word for name in ("spec", "data") if isinstance(word := given.get(name), str)]
        config = Config() if words and ":" in words[0] else load_config()
        root, settings, added = Path(), {}, []
        if words and words[0] in config.tasks:
            task = _Task(config, words.pop(0), str(self.name))
            root, settings = task.root, task.settings
            added = list(task.flags(_options(self), given))
            words = [task.place("schema"), words[0] if words else task.place("data")]
            if not words[1] or not (words[0] or "replay" in given or settings.get("replay")):
                raise task.refusal(f'add `{"schema" if words[1] else "data"} = "..."` to it')
        elif len(words) == 1 and "replay" in given:
            words.insert(0, "")
        elif len(words) < 2:
            raise SchemalintError(_usage(str(self.name), words, config))
        rest = super().parse_args(ctx, [*added, *args])
        ctx.params.update(spec=words[0] or None, data=Path(words[1]), root=root)
        return rest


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


def _options(command: Any) -> dict[str, Any]:
    shown = (option for option in command.params if not option.hidden)
    flags = ((flag, option) for option in shown for flag in (*option.opts, *option.secondary_opts))
    return {flag[2:]: option for flag, option in flags if flag.startswith("--")}


class _Task:
    def __init__(self, config: Config, name: str, command: str) -> None:
        self._name, self._command, self._file = name, command, config.root / "pyproject.toml"
        self.root = Path(os.path.relpath(config.root))
        table = config.tasks[name]
        self._own = table.get(command, {})
        if not isinstance(self._own, dict):
            raise self.refusal(f"`{command}` must be a table of settings for that command alone")
        shared = {key: value for key, value in table.items() if key not in RUN_COMMANDS}
        overridden = set(map(_stem, self._own))
        self.settings = {k: v for k, v in shared.items() if _stem(k) not in overridden} | self._own

    def refusal(self, problem: str) -> SchemalintError:
        return SchemalintError(f"{os.path.relpath(self._file)}: task `{self._name}`: {problem}")

    def place(self, key: str) -> str:
        if not isinstance(value := self.settings.get(key, ""), str):
            raise self.refusal(f"`{key}` must be a string")
        return value and self._path(value)

    def flags(self, options: Mapping[str, Any], given: Collection[str]) -> Iterator[str]:
        """The settings as flags, but for those that the command line gives."""
        typed = {_stem(key) for key, option in options.items() if option.name in given}
        for key, value in self.settings.items():
            if key == "write-baseline" and value:
                raise self.refusal(
                    "with `write-baseline`, its gate would never compare: "
                    "take that out, and pass --write-baseline when you mean to"
                )
            if key not in options:
                self._check_known(key, options)
            elif _stem(key) not in typed:
                yield from self._flag(key, value, options[key])

    def _check_known(self, key: str, options: Collection[str]) -> None:
        """A setting of the other command is left for that one."""
        known = {*_PLACES, *options}
        if key not in known and key not in self._own:
            known.update(*(_options(load_command(name)) for name in RUN_COMMANDS))
        if key not in known:
            advice = suggestion(key, known) or ": its settings are the flags in --help"
            raise self.refusal(f"unknown setting `{key}`{advice}")

    def _flag(self, key: str, value: Any, option: Any) -> Iterator[str]:
        if option.is_flag:
            if not isinstance(value, bool):
                raise self.refusal(f"`{key}` must be true or false")
            yield from [f"--{key}"] * value
            return
        shape = option.metavar or ""
        if isinstance(value, dict) and "=" in shape:
            value = [f"{field}={_joined(each)}" for field, each in value.items()]
        values = value if isinstance(value, list) and "IN,OUT" not in shape else [_joined(value)]
        if len(values) > 1 and not option.multiple:
            raise self.refusal(
                f"{self._command} takes one `{key}`: give it one under "
                f"[tool.schemalint.tasks.{self._name}.{self._command}]"
            )
        for each in values:
            if isinstance(each, bool | list | dict):
                raise self.refusal(f"`{key}` takes what --{key} does ({shape or 'see --help'})")
            yield f"--{key}={self._relocated(str(each), shape)}"

    def _relocated(self, text: str, shape: str) -> str:
        if shape.startswith(("FILE", "RUN_DIR", "TARGET")):
            return self._path(text)
        if shape != "TEXT" and (found := _FUNCTION.fullmatch(text)):
            return (found[1] or "") + self._path(found[2])
        return text

    def _path(self, text: str) -> str:
        return str(self.root / Path(text).expanduser())


def _stem(key: str) -> str:
    """`prompt` and `prompt-file` are one setting."""
    return key.removesuffix("-file")


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value

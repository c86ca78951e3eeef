"""The options that only `eval` has."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from schemalint.errors import SchemalintError
from schemalint.llm.records import Mode
from schemalint.runs.flags import Flag, at_least
from schemalint.runs.options import DATA, EFFORT_NAMES, MODE_NAMES, parse_effort, parse_modes

GRID, RECOVERY, GATE = "Grid (each is repeatable)", "Recovery", "Gate"


def _with_or_without(choices: Sequence[Literal["with", "without"]]) -> list[bool]:
    if unknown := set(choices) - {"with", "without"}:
        raise SchemalintError(f"--shot-reasoning takes with or without, not {min(unknown)!r}")
    return [choice == "with" for choice in choices]


@dataclass(frozen=True, kw_only=True)
class Grid:
    """What varies between cells. Models, modes, efforts and prompts default to the run's."""

    against: Annotated[
        Sequence[Any], Flag("--against", "TARGET", GRID, "Another schema.", list[str])
    ] = ()
    models: Annotated[
        Sequence[str],
        Flag("--model", "NAME", GRID, "A litellm model name. By default `local`.", list[str]),
    ] = ()
    modes: Annotated[
        Sequence[Mode],
        Flag("--mode", "MODE", GRID, f"One of {MODE_NAMES}.", list[str], parse_modes),
    ] = ()
    reasoning_efforts: Annotated[
        Sequence[str | None],
        Flag(
            "--reasoning-effort",
            "LEVEL",
            GRID,
            f"How long the model thinks: {EFFORT_NAMES}, or default for its own level.",
            list[str],
            lambda levels: [None if each == "default" else parse_effort(each) for each in levels],
        ),
    ] = ()
    prompts: Annotated[
        Sequence[str | None],
        Flag("--prompt", "TEXT", GRID, "A system prompt.", list[str], from_file=True),
    ] = ()
    shots: Annotated[
        Sequence[int], Flag("--shots", "N", GRID, "Items to show as worked examples.", list[int])
    ] = (0,)
    shot_reasoning: Annotated[
        Sequence[bool],
        Flag(
            "--shot-reasoning",
            "with|without",
            GRID,
            "Whether shots show the data's reasoning. By default they do, if it has any.",
            list[str],
            _with_or_without,
        ),
    ] = ()
    limit: Annotated[
        int | None, Flag("--limit", "N", DATA, "Score a seeded sample of this many items.", int)
    ] = None
    unlabelled: Annotated[
        bool, Flag("--unlabelled", None, DATA, "Also ask the rows that have no label.", bool)
    ] = False
    repair: Annotated[bool, Flag("--repair", None, RECOVERY, "Mend broken JSON.", bool)] = False
    coerce: Annotated[bool, Flag("--coerce", None, RECOVERY, "Convert wrong types.", bool)] = False
    reasks: Annotated[
        int, Flag("--reasks", "N", RECOVERY, "Show the model its error, up to N times.", int)
    ] = 0
    fail_under: Annotated[
        float | None,
        Flag(
            "--fail-under",
            "RATE",
            GATE,
            "Exit 1 if the share wholly right, or --metric, is lower.",
            float,
        ),
    ] = None
    baseline: Annotated[
        Path | None,
        Flag("--baseline", "FILE", GATE, "Exit 1 if significantly worse than this.", Path),
    ] = None
    write_baseline: Annotated[
        bool, Flag("--write-baseline", None, GATE, "Make this result the baseline.", bool)
    ] = False
    fresh: Annotated[
        bool, Flag("--fresh", None, GATE, "Use no stored reply, and start a new budget.", bool)
    ] = False

    def __post_init__(self) -> None:
        at_least(1, "--limit", self.limit)
        at_least(0, "--shots", min(self.shots, default=0))
        at_least(0, "--reasks", self.reasks)
        if self.write_baseline and self.baseline is None:
            raise SchemalintError("--write-baseline needs a file: add --baseline FILE")

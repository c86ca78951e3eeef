"""The options that `eval` and `optimize` share. Each is a flag, a key and a keyword."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from schemalint.errors import SchemalintError
from schemalint.llm.records import EFFORTS, Mode, Price
from schemalint.runs.flags import Flag, at_least, refuse_set

OWN = "Your own call"
MODEL, DATA, RUN = "A prompt that schemalint builds", "Data and scoring", "Run and budget"
MODE_NAMES = ", ".join(list(Mode)[:-1]) + f" or {list(Mode)[-1]}"
Function = Callable[..., Any]
EFFORT_NAMES = ", ".join(EFFORTS[:-1]) + f" or {EFFORTS[-1]}"
_OF_A_BUILT_PROMPT = (
    *("mode", "prompt", "template", "max_tokens", "temperature", "reasoning_effort", "shots"),
)


def parse_mode(name: str) -> Mode:
    if name not in list(Mode):
        raise SchemalintError(f"--mode takes {MODE_NAMES}, not {name!r}")
    return Mode(name)


def parse_modes(names: Sequence[str]) -> list[Mode]:
    return [parse_mode(name) for name in names]


def parse_effort(level: str, flag: str = "--reasoning-effort") -> str:
    if level not in EFFORTS:
        raise SchemalintError(f"{flag} takes {EFFORT_NAMES}, not {level!r}")
    return level


def parse_price(given: str | tuple[float, float]) -> Price:
    try:
        for_input, for_output = map(float, given.split(",") if isinstance(given, str) else given)
    except (ValueError, TypeError):
        raise SchemalintError(
            "--price takes the dollars for a million input and output tokens, "
            f"such as 0.15,0.60, not {given!r}"
        ) from None
    return Price(for_input / 1e6, for_output / 1e6)


def _pairs(flag: str, shape: str, given: Sequence[str] | Mapping[str, Any]) -> Mapping[str, Any]:
    if isinstance(given, Mapping):
        return given
    pairs: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise SchemalintError(f"{flag} takes {shape}, not {text!r}")
        if pairs.setdefault(name, value) != value:
            raise SchemalintError(f"{flag} is given twice for {name!r}")
    return pairs


def _label_names(given: Sequence[str] | Mapping[str, Any]) -> dict[str, Sequence[str]]:
    return {
        field: [name.strip() for name in names.split(",")] if isinstance(names, str) else names
        for field, names in _pairs("--label-names", "FIELD=A,B,...", given).items()
    }


def _by_field(name: str, shape: str, text: str) -> Flag:
    return Flag(name, shape, DATA, f"{text} Repeatable.", list[str], partial(_pairs, name, shape))


@dataclass(frozen=True)
class Origin:
    """Where the command line took its options from. The user may edit these after the run."""

    command: str = ""
    task: str | None = None
    typed: Sequence[str] = ()  # the keys of the flags that replaced the task's settings
    files: Sequence[str] = ()  # those of --prompt-file and --template-file


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    call: Annotated[
        str | Function | None,
        Flag("--call", "FILE:FUNCTION", OWN, "Your function, which makes the call for each row."),
    ] = None
    replay: Annotated[
        bool, Flag("--replay", None, OWN, "Send the logged request in each row again.", bool)
    ] = False
    replay_schema: Annotated[
        str | None,
        Flag("--replay-schema", "NAME", OWN, "Which of a log's schemas, by name or number."),
    ] = None
    tools: Annotated[
        bool, Flag("--tools", None, OWN, "Measure every tool in the request.", bool)
    ] = False
    python: Annotated[
        Path | None,
        Flag(
            "--python",
            "PATH",
            OWN,
            "The interpreter that runs your code. By default that of the active or nearest "
            "virtual environment.",
            Path,
        ),
    ] = None

    model: Annotated[
        str,  # empty only where the user's own request names it
        Flag("--model", "NAME", MODEL, "A litellm model name. By default the embedded `local`."),
    ] = ""
    api_base: Annotated[str | None, Flag("--api-base", "URL", MODEL, "The model's address.")] = None
    mode: Annotated[
        Mode | None,
        Flag(
            "--mode",
            "MODE",
            MODEL,
            f"One of {MODE_NAMES}. By default json-schema, where the provider has it.",
            parse=parse_mode,
        ),
    ] = None
    prompt: Annotated[
        str | None, Flag("--prompt", "TEXT", MODEL, "The system prompt.", from_file=True)
    ] = None
    max_tokens: Annotated[
        int | None, Flag("--max-tokens", "N", MODEL, "The most tokens that a reply may have.", int)
    ] = None
    temperature: Annotated[
        float | None,
        Flag("--temperature", "T", MODEL, "How the model samples. Usually 0.", float),
    ] = None
    reasoning_effort: Annotated[
        str | None,
        Flag(
            "--reasoning-effort",
            "LEVEL",
            MODEL,
            f"How long the model thinks: {EFFORT_NAMES}. By default the model's own level.",
            parse=parse_effort,
        ),
    ] = None
    shots: Annotated[int, Flag("--shots", "N", MODEL, "Items to show as worked examples.", int)] = 0
    timeout: Annotated[
        float, Flag("--timeout", "SECONDS", RUN, "How long to wait for one reply.", float)
    ] = 120

    inputs: Annotated[
        Sequence[str], Flag("--input", "COLUMN", DATA, "An input column. Repeatable.", list[str])
    ] = ()
    template: Annotated[
        str | None,
        Flag(
            "--template",
            "TEXT",
            DATA,
            "The user message, with {column} or {column:text}.",
            from_file=True,
        ),
    ] = None
    labels: Annotated[
        Mapping[str, str], _by_field("--label", "FIELD=COLUMN", "The column that labels a field.")
    ] = field(default_factory=dict)
    label_names: Annotated[
        Mapping[str, Sequence[str]],
        Flag(
            "--label-names",
            "FIELD=A,B,...",
            DATA,
            "The labels that 0, 1, ... stand for.",
            list[str],
            _label_names,
        ),
    ] = field(default_factory=dict)
    slice_column: Annotated[
        str | None, Flag("--slice", "COLUMN", DATA, "Also give rates for each value.")
    ] = None
    group: Annotated[
        str | None,
        Flag(
            "--group", "COLUMN", DATA, "Rows that share this value stay together, and count once."
        ),
    ] = None
    compare: Annotated[
        Mapping[str, str | Function], _by_field("--compare", "FIELD=HOW", "How to compare a field.")
    ] = field(default_factory=dict)
    scorer: Annotated[
        str | Function | None,
        Flag("--scorer", "FILE:NAME", DATA, "A function that scores a reply."),
    ] = None
    metric: Annotated[
        str | None,
        Flag(
            "--metric",
            "NAME[:FIELD][=LABEL]",
            DATA,
            "What to judge by: accuracy (the field score in optimize, and the share wholly "
            "right in eval), macro-f1, kappa, weighted-kappa, spearman, mae, "
            "list-f1, or the precision, recall or f1 of a label.",
        ),
    ] = None
    guard: Annotated[
        Sequence[str],
        Flag("--guard", "FIELD", DATA, "A field that must not get worse. Repeatable.", list[str]),
    ] = ()

    seed: Annotated[
        int, Flag("--seed", "N", RUN, "Decides every random choice. By default 0.", int)
    ] = 0
    concurrency: Annotated[
        int, Flag("--concurrency", "N", RUN, "Calls in flight at once.", int)
    ] = 8
    out: Annotated[
        Path | None,
        Flag("--out", "RUN_DIR", RUN, "The run directory. The same one resumes.", Path),
    ] = None
    max_calls: Annotated[
        int | None,
        Flag(
            "--max-calls", "N", RUN, "The most requests, retries included. A search takes 300.", int
        ),
    ] = None
    max_cost: Annotated[
        float | None,
        Flag("--max-cost", "USD", RUN, "The most dollars. Needs a known price.", float),
    ] = None
    price: Annotated[
        Price | None,
        Flag(
            "--price", "IN,OUT", RUN, "Dollars for a million tokens in and out.", str, parse_price
        ),
    ] = None
    storage: Annotated[
        str | None, Flag("--storage", "URL", RUN, "A postgresql:// database that workers share.")
    ] = field(default=None, repr=False)  # may hold a password

    origin: Origin = Origin()
    # Asked before the user's function makes a trial call that can't be held back.
    agree: Callable[[str], bool] = field(default=lambda reason: True, repr=False, compare=False)

    def __post_init__(self) -> None:
        at_least(1, "--concurrency", self.concurrency)
        at_least(1, "--max-calls", self.max_calls)
        at_least(1, "--max-tokens", self.max_tokens)
        at_least(0, "--shots", self.shots)
        if not 0 <= (self.temperature or 0) < math.inf:
            raise SchemalintError(f"--temperature must be 0 or more, not {self.temperature}")
        if self.call is not None:
            refused = (*_OF_A_BUILT_PROMPT, "replay")
            refuse_set(self, refused, "--call: your function builds the request")
        elif self.replay:
            refuse_set(self, _OF_A_BUILT_PROMPT, "--replay: each request is sent as it was logged")
        elif not self.model:
            object.__setattr__(self, "model", "local")
        if self.replay_schema is not None and not self.replay:
            raise SchemalintError("--replay-schema chooses among logged schemas: add --replay")
        if self.tools and self.call is None and not self.replay:
            raise SchemalintError("--tools takes the tools from a request: add --call or --replay")
        if self.replay and len(self.inputs) > 1:
            raise SchemalintError("with --replay, give --input once: the column of requests")
        if not 0 < self.timeout < math.inf:
            raise SchemalintError(f"--timeout must be above 0 seconds, not {self.timeout}")
        if self.max_cost is not None:
            _check_dollars("--max-cost", self.max_cost)
        if self.price is not None:
            _check_dollars("--price", self.price.input, self.price.output)


def _check_dollars(flag: str, *amounts: float) -> None:
    if not all(0 <= dollars < math.inf for dollars in amounts):
        raise SchemalintError(f"{flag} must be a finite amount of dollars, 0 or more")

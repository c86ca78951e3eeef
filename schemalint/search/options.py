"""The options that only `optimize` has, and the user's own candidates."""

import math
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from schemalint.config import suggestion
from schemalint.edits import Edit
from schemalint.errors import SchemalintError
from schemalint.llm.records import EFFORTS, Mode, Price
from schemalint.runs.flags import Flag, at_least, refuse_set
from schemalint.runs.options import RunOptions, parse_effort, parse_modes, parse_price
from schemalint.schema.wire import WireSchema

SEARCH = "Search"
COST, TEACHER = "Cheaper at the same quality", "Rows without labels"
DEFAULT_MAX_CALLS = 300
DEFAULT_MARGIN = 5.0  # points
LEAST_HELD_OUT = 6  # fewer can confirm nothing
NO_PROPOSER = "none"
EDITS = TypeAdapter(list[Edit])


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    freeze: Annotated[
        Sequence[str],  # "field" or "Class.field"
        Flag("--freeze", "FIELD", SEARCH, "A field to leave alone. Repeatable.", list[str]),
    ] = ()
    candidates: Sequence[Sequence[Edit]] = ()  # `open_job` adds those of the file
    sampler: Any = None  # one of Optuna's, in the place of ours
    pruner: Any = None
    candidates_file: Annotated[
        Path | None, Flag("--candidates", "FILE", SEARCH, "Your own candidates, in TOML.", Path)
    ] = None
    against: Annotated[
        Sequence[Any],  # as `target_of` takes them
        Flag("--against", "TARGET", SEARCH, "A rewrite of yours to try. Repeatable.", list[str]),
    ] = ()
    try_modes: Annotated[
        Sequence[Mode],
        Flag(
            "--try-mode", "MODE", SEARCH, "Another mode to try. Repeatable.", list[str], parse_modes
        ),
    ] = ()
    proposer: Annotated[
        str | None,
        Flag(
            "--proposer",
            "MODEL",
            SEARCH,
            "The model that writes descriptions, or none. By default the one measured.",
        ),
    ] = None
    proposer_api_base: Annotated[
        str | None, Flag("--proposer-api-base", "URL", SEARCH, "The proposer's address.")
    ] = None
    proposer_price: Annotated[
        Price | None,
        Flag("--proposer-price", "IN,OUT", SEARCH, "The proposer's price.", str, parse_price),
    ] = None
    examples: Annotated[
        bool,
        Flag(
            "--examples/--no-examples",
            None,
            SEARCH,
            "Let edits quote your real inputs, which `apply` then writes into source code.",
            bool,
        ),
    ] = False
    holdout: Annotated[
        int | None,
        Flag("--holdout", "N", SEARCH, "The number of items to hold out for the check.", int),
    ] = None

    objective: Annotated[
        str,
        Flag(
            "--objective",
            "accuracy|cost",
            COST,
            "Better answers, or cheaper ones that are no worse.",
        ),
    ] = "accuracy"
    margin: Annotated[
        float | None,
        Flag(
            "--margin",
            "POINTS",
            COST,
            "The loss that the check must rule out. By default 5.",
            float,
        ),
    ] = None
    replaces: Annotated[
        str | None,
        Flag("--replaces", "MODEL", COST, "The present model, for which --model would stand in."),
    ] = None
    replaces_api_base: Annotated[
        str | None, Flag("--replaces-api-base", "URL", COST, "The present model's address.")
    ] = None
    replaces_price: Annotated[
        Price | None,
        Flag("--replaces-price", "IN,OUT", COST, "The present model's price.", str, parse_price),
    ] = None
    replaces_effort: Annotated[
        str | None,
        Flag(
            "--replaces-effort",
            "LEVEL",
            COST,
            "The present effort, for which --reasoning-effort would stand in.",
            parse=partial(parse_effort, flag="--replaces-effort"),
        ),
    ] = None

    teacher: Annotated[
        str | None,
        Flag(
            "--teacher", "MODEL", TEACHER, "A stronger model, to label the rows that have no label."
        ),
    ] = None
    teacher_api_base: Annotated[
        str | None, Flag("--teacher-api-base", "URL", TEACHER, "The teacher's address.")
    ] = None
    teacher_price: Annotated[
        Price | None,
        Flag("--teacher-price", "IN,OUT", TEACHER, "The teacher's price.", str, parse_price),
    ] = None

    def __post_init__(self) -> None:
        at_least(LEAST_HELD_OUT, "--holdout", self.holdout)
        if self.objective not in ("accuracy", "cost"):
            raise SchemalintError(f"--objective takes accuracy or cost, not {self.objective!r}")
        if self.objective != "cost":
            of_cost = ["margin", "replaces", "replaces_effort"]
            refuse_set(self, of_cost, "--objective accuracy: add --objective cost")
        if self.margin is not None and not 0 < self.margin < math.inf:
            raise SchemalintError(f"--margin takes a number of points above 0, not {self.margin}")
        for model in ("replaces", "teacher"):
            if getattr(self, model) is None:
                refuse_set(self, [f"{model}_api_base", f"{model}_price"], f"no --{model}: add one")

    @property
    def saves_tokens(self) -> bool:
        """A cheaper model or effort needs the best schema that it can get, not the shortest."""
        return self.objective == "cost" and not (self.replaces or self.replaces_effort)

    @property
    def accepted_loss(self) -> float | None:
        """In the metric's unit, of which a point is a hundredth."""
        return (self.margin or DEFAULT_MARGIN) / 100 if self.objective == "cost" else None


def with_efforts(
    run: RunOptions, search: SearchOptions, notify: Callable[[str], None]
) -> tuple[RunOptions, SearchOptions]:
    """The run's effort becomes the one that is searched at, and the present one the replaced.

    Thinking is most of the cost of a call that has much of it. So where the aim is to save and
    only the present effort is named, the search is for a schema that makes up for a low one.
    """
    present, lower = search.replaces_effort, run.reasoning_effort
    if present and (run.call is not None or run.replay):
        raise SchemalintError("--replaces-effort needs a prompt that schemalint builds")
    if search.saves_tokens and lower in EFFORTS[EFFORTS.index("medium") :]:
        present, lower = lower, None
    if not present or search.replaces:
        return run, search
    if lower is None:
        lower = "low" if EFFORTS.index(present) > EFFORTS.index("low") else "none"
        notify(
            f"The search is for a schema that does as well at effort {lower} as yours does at "
            f"{present}. For another, give --reasoning-effort LEVEL --replaces-effort {present}."
        )
    replaced = None if present == lower else present
    return replace(run, reasoning_effort=lower), replace(search, replaces_effort=replaced)


def frozen_fields(schema: WireSchema, names: Sequence[str]) -> set[tuple[str, str]]:
    """A bare name freezes that field in every class that has it."""
    fields = [(name, field) for name, each in schema.objects.items() for field in each.names]
    frozen = set()
    for name in names:
        matches = {field for field in fields if name in (field[1], ".".join(field))}
        if not matches:
            hint = suggestion(name, (field for _, field in fields))
            raise SchemalintError(f"--freeze: {schema.root.name} has no field {name!r}{hint}")
        frozen |= matches
    return frozen


def read_candidates(path: Path, root: str) -> list[list[Edit]]:
    """Each `[[candidate]]` table's `edits`. An edit's `model` defaults to the root class."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("candidate")
    except OSError as error:
        raise SchemalintError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise SchemalintError(f"{path} is not UTF-8 TOML: {error}") from None
    if not isinstance(tables, list):
        raise SchemalintError(f"{path} has no [[candidate]] tables")
    return [_edits(table, root, f"{path}, candidate {n}") for n, table in enumerate(tables, 1)]


def _edits(table: object, root: str, place: str) -> list[Edit]:
    edits = table.get("edits") if isinstance(table, dict) else None
    if not isinstance(edits, list) or not edits:
        raise SchemalintError(f"{place}: `edits` must be a list of one or more edits")
    return [_edit(edit, root, place) for edit in edits]


def _edit(table: object, root: str, place: str) -> Edit:
    kinds = {kind.kind: kind for kind in Edit.__args__}
    if not isinstance(table, dict) or str(table.get("kind")) not in kinds:
        raise SchemalintError(f"{place}: each edit needs a `kind`: {', '.join(kinds)}")
    kind = kinds[table["kind"]]
    known = kind.__dataclass_fields__
    if unknown := [key for key in table if key not in known]:
        raise SchemalintError(f"{place}: a {kind.kind} edit has no key {unknown[0]!r}")
    # TOML has no null, so a key that may be None is left out.
    omitted = {key: None for key in ("before", "min_length", "max_length") if key in known}
    try:
        edit: Edit = TypeAdapter(kind).validate_python({"model": root, **omitted, **table})
    except ValidationError as error:
        first = error.errors()[0]
        raise SchemalintError(f"{place}: {first['loc'][0]}: {first['msg']}") from None
    return edit

"""Finds an `eval`'s run directory, and the earlier runs whose replies it may use."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from schemalint.runs import migrate
from schemalint.runs.reuse import Reuse
from schemalint.runs.run_file import RunFile, runs_beside

if TYPE_CHECKING:
    from schemalint.compare.plan import GridPlan

DefaultOut = Callable[[object], Path]  # the directory for these settings


def locate(plan_with: Callable[[bool], "GridPlan"], default_out: DefaultOut | None) -> "GridPlan":
    """`plan_with` is told whether to draw its sample by content, so that added rows leave it be.

    A run that drew by position goes on doing so, since other shots would void all its replies.
    """
    plan, runs = _placed(plan_with(True), default_out, "content")
    # Workers that share a database may have no directory in common to tell them.
    is_shared = plan.task.options.storage is not None
    if plan.grid.baseline is None and (is_shared or any(run.draw == "position" for run in runs)):
        return _placed(plan_with(False), default_out, "position")[0]
    return plan


def _placed(
    plan: "GridPlan", default_out: DefaultOut | None, draw: Literal["content", "position"]
) -> tuple["GridPlan", list[RunFile]]:
    """The plan in its directory, and the run there, or else those that it may go on from."""
    options, source, beside = plan.task.options, plan.task.source, []
    if (out := options.out) is None and default_out is not None:
        out = default_out([plan.fingerprint, options.api_base])
        beside = [pair for pair in runs_beside(out) if pair[1].address in (None, source["address"])]
    others = {
        path: run
        for path, run in beside
        if run.address or migrate.is_named_for(path, options.api_base, plan.fingerprint_with)
    }
    own = None
    with suppress(OSError):  # The store says what is wrong with the directory.
        own = None if out is None else RunFile.read(out)
    reuse = Reuse(plan.fingerprint, source, draw, plan.grid.fresh, others)
    placed = replace(plan, task=plan.task if out is None else plan.task.stored_in(out), reuse=reuse)
    return placed, [own] if own else [run for _, run in beside]

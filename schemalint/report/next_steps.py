"""What to do after a verdict."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from schemalint.report import figures, wording
from schemalint.report.schema_diff import SCHEMA
from schemalint.search.result import OptimizeResult

_NEARLY_PERFECT = 0.95


@dataclass(frozen=True)
class Step:
    text: str
    command: str = ""


def next_steps(result: OptimizeResult, run_dir: Path) -> list[Step]:
    """At least one step, whatever the verdict."""
    where = shlex.quote(str(run_dir))
    holdout = result.holdout
    promising = wording.is_open(result)
    guarded = [each.field for each in result.regressions if each.guarded]
    if result.verdict == "keep" and guarded:
        return [
            Step(
                f"Read the items where {guarded[0]} broke, in the report. To keep edits off "
                f"that field, search again with --freeze {guarded[0].partition('.')[0]}."
            )
        ]
    if result.labelled_by == "teacher" and (promising or result.verdict == "improved"):
        return _label("Label the items on which the two schemas differ", where)
    if result.verdict == "improved":
        return _adopt(result, run_dir, where)
    if result.labels_to_settle and holdout.disagreements:
        more = result.labels_to_settle
        return _label(f"About {more:,} more labels would settle it", where, f" --limit {more}")
    if promising:
        return [_test_again(result, where)]
    return [_search_again(result)]


def _label(text: str, where: str, flags: str = "") -> list[Step]:
    return [
        Step(f"{text}:", f"schemalint label {where}{flags}"),
        Step("Turn your labels into a verdict:", f"schemalint confirm {where}"),
    ]


def _adopt(result: OptimizeResult, run_dir: Path, where: str) -> list[Step]:
    steps = []
    if result.rewrite is not None:
        steps.append(Step("Go through the edits:", f"schemalint review {where}"))
        steps.append(Step("Write them into the source:", f"schemalint apply {where}"))
    elif result.edits:
        steps.append(Step(f"Send the schema in {run_dir / SCHEMA} in place of the present one."))
    settings = {"mode": result.new_mode, "model": result.new_model}
    steps += [Step(f"Set the {name} at your call to {to}.") for name, to in settings.items() if to]
    return steps or [Step("Merge the schema that you compared with the original.")]


def _test_again(result: OptimizeResult, where: str) -> Step:
    if result.unused_rows:
        rows = figures.count(result.unused_rows, "labelled row")
        text = f"Test the challenger again, on the {rows} that this run never used:"
        return Step(text, f"schemalint confirm {where}")
    rows = f"about {result.labels_to_settle:,} more" if result.labels_to_settle else "more"
    text = f"The challenger may yet be better. Label {rows} rows, and test it on them:"
    return Step(text, f"schemalint confirm {where} NEW_DATA")


def _search_again(result: OptimizeResult) -> Step:
    if result.objective == "cost":
        return Step("Search again with a wider --margin, or try a cheaper --model with --replaces.")
    if result.metric.name == "accuracy" and (result.holdout.baseline or 0) >= _NEARLY_PERFECT:
        return Step(
            "Little is left to gain. To look for a cheaper schema that is as good, "
            "run the search again with --objective cost."
        )
    return Step(
        "Read the original's wrong answers in the report, and correct any label that is at fault. "
        "Then search again with a stronger --proposer, or test your own idea with --against."
    )

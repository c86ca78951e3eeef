"""Results on made-up support tickets with four fields, scored and tested by the real code."""

import json
import random
from dataclasses import asdict
from statistics import fmean

from schemalint.compare.comparison import (
    Comparison,
    Disagreements,
    FieldChange,
    compare_field,
    marks,
)
from schemalint.compare.rates import grid_metric, rates, slice_rates
from schemalint.compare.result import (
    Cell,
    CellLead,
    Difference,
    EditEvidence,
    EvalResult,
    Progress,
    Ranking,
    TeacherLabels,
    paired_up,
)
from schemalint.data.item import Item
from schemalint.edits import Describe, Rename, summarize
from schemalint.llm.records import Failure, Mode, Reply
from schemalint.scoring.metrics import ACCURACY
from schemalint.scoring.outcome import Diagnosis, MetricInfo, Outcome, Regression
from schemalint.scoring.regressions import regressions
from schemalint.scoring.scorer import Scorer
from schemalint.scoring.statistics import paired
from tests.report import samples

TEAMS = ["billing", "refunds", "shipping", "account_access", "technical"]
PARTS = [f"part {number}" for number in range(100, 130)]
DESCRIBE = Describe("Ticket", "team", "billing: a charge is wrong. refunds: money is owed back.")
RENAME = Rename("Ticket", "urgency", "priority")
PATCH = """\
--- a/support/tickets.py
+++ b/support/tickets.py
@@ -8,6 +8,8 @@
 class Ticket(BaseModel):
-    team: Team
-    urgency: int
+    team: Team = Field(description="billing: a charge is wrong. refunds: money is owed back.")
+    urgency: int = Field(validation_alias=AliasChoices("priority", "urgency"))
     parts: list[str]
     address: str
"""
# How often each field is answered wrongly.
BEFORE = {"team": 0.55, "urgency": 0.05, "parts": 0.3, "address": 0.3}
AFTER = {"team": 0.1, "urgency": 0.3, "parts": 0.05, "address": 0.05}
CLOSE = {"team": 0.45, "urgency": 0.1, "parts": 0.28, "address": 0.3}


def schema(urgency="urgency", **team):
    fields = {"team": {"enum": TEAMS, **team}, urgency: {"type": "integer"}}
    return {"properties": {**fields, "parts": {"type": "array"}, "address": {"type": "string"}}}


def outcome(row, faults, seed, tokens=0):
    rng, truth = random.Random(f"{seed} {row}"), random.Random(row)
    street = "The Old Mill, care of the caretaker at the north gate, behind the water tower"
    labels = {
        "team": truth.choice(TEAMS),
        "urgency": truth.randint(1, 5),
        "parts": PARTS[: truth.choice([1, 2, 30])],
        "address": f"{street}, {row} Canal Street, Lyon, to be left with the neighbour if out",
    }
    mistakes = {
        "team": "refunds" if labels["team"] == "billing" else "billing",
        "urgency": labels["urgency"] % 5 + 1,
        "parts": [part for part in labels["parts"] if part != "part 117"] + ["part 999"],
        "address": labels["address"].replace("Canal", "Chapel"),
    }
    values = {k: mistakes[k] if rng.random() < faults[k] else v for k, v in labels.items()}
    text = json.dumps(values)
    if rng.random() < 0.03:
        values, text = None, "Sorry, which order is this?"
    message = f"Order A{row * 37}: my parcel never came.\nPlease write to ann{row}@example.com."
    if row == 7:
        message = "The café sent the wrong\n  parcel again, and I won\u2019t pay."
    score = Scorer().score(Item(row=row, input=message, labels=labels, columns={}), values)
    used = {"input_tokens": 310 + tokens, "output_tokens": len(text) // 4}
    return Outcome(
        **{"row": row, "input": message, "expected": labels, "slice": ["mail", "chat"][row % 2]},
        request={"model": "simulated", "messages": [{"role": "user", "content": message}]},
        reply=Reply(text=text, **used, seconds=0.8 + tokens / 900, cost=sum(used.values()) * 2e-6),
        **{"parsed": values, "values": values, "valid_json": bool(values)},
        **{"schema_valid": bool(values), "failure": None if values else Failure.INVALID_JSON},
        **{"score": score.value, "fields": score.fields},
        cause=None if score.value == 1 else "other" if values else "invalid-json",
    )


def diagnosis(outcomes):
    advice = {
        "other": ("Wrong, with no sign of why", "Describe each field."),
        "invalid-json": ("The reply is not JSON", "Use a constrained mode."),
    }
    groups = {cause: [each for each in outcomes if each.cause == cause] for cause in advice}
    return [
        Diagnosis(cause=cause, title=title, remedy=remedy, count=len(group), examples=group[:1])
        for cause, (title, remedy) in advice.items()
        if (group := groups[cause])
    ]


def improved(n=60, faults=AFTER):
    """The rewrite gains overall, breaks some items, and makes `urgency` worse."""
    before = [outcome(row, BEFORE, 0) for row in range(1, n + 1)]
    after = [outcome(row, faults, 1, tokens=64) for row in range(1, n + 1)]
    scores = [[each.score for each in side] for side in (before, after)]
    old, new = ({k: fmean(o.fields[k] for o in side) for k in BEFORE} for side in (before, after))
    both = [marks(side, ACCURACY) for side in (before, after)]
    result, edits, rng = samples.improved(1), [DESCRIBE, RENAME], random.Random(0)
    rivals = [
        samples.standing(n, [RENAME], 0.8 - n / 900, 400 + rng.randint(0, 9)) for n in range(5, 30)
    ]
    return result.model_copy(
        update={
            "schema_name": "Ticket",
            "measured": "call",
            "cost": 0.24,
            "edits": edits,
            "evidence": [
                EditEvidence(edit=edit, summary=summarize(edit), reason=reason)
                for edit, reason in zip(
                    edits, ["Two labels get confused.", "A commoner name."], strict=True
                )
            ],
            "rewrite": result.rewrite.model_copy(
                update={"edits": edits, "patch": PATCH, "usages": []}
            ),
            "original_json_schema": schema(),
            "json_schema": schema("priority", description=DESCRIBE.description),
            "holdout": Comparison(
                **{"n": n, "baseline": fmean(scores[0]), "best": fmean(scores[1])},
                **asdict(paired(*scores)),
                **{"baseline_fields": old, "best_fields": new},
                by_field={k: FieldChange(**compare_field(k, *both).model_dump()) for k in BEFORE},
            ),
            "regressions": [
                Regression(field=k, baseline=old[k], best=new[k], p_value=0.02)
                for k in old
                if new[k] < old[k]
            ],
            "leaderboard": [
                samples.standing(4, edits, 0.81, 404, status="winner"),
                *rivals,
                samples.standing(0, [], 0.8, 401),
            ],
            "progress": [Progress(calls=4 * k, leader=k, accuracy=0.8) for k in range(29, 3, -1)][
                ::-1
            ],
            "cheaper": None,
            "notices": [],
            "baseline_diagnosis": diagnosis(before),
            "best_diagnosis": diagnosis(after),
            "items": (pairs := paired_up(before, after)),
            **samples.calls_of(pairs),
        }
    )


def kept():
    changes = {"verdict": "keep", "edits": [], "rewrite": None, "evidence": [], "unused_rows": 550}
    changes["challenger_json_schema"] = schema("priority", description=DESCRIBE.description)
    return improved(faults=CLOSE).model_copy(update={**changes, "json_schema": schema()})


def taught():
    teacher = TeacherLabels(model="large-model", labelled=150, checked=25, accuracy=0.92)
    return improved().model_copy(update={"labelled_by": "teacher", "teacher": teacher})


def replayed():
    return improved().model_copy(update={"measured": "replay", "rewrite": None})


def confirmed():
    """Only disagreements were labelled, at the second look."""
    result = improved()
    test = {"gain": 0.05, "low": 0.02, "high": 0.08, "confidence": 0.975, "p_value": 0.002}
    holdout = Comparison(
        **{"n": 3000, "baseline": None, "best": None, **test},
        **{"fixed": result.holdout.fixed, "broken": result.holdout.broken},
        disagreements=Disagreements(differing=300, labelled=60),
    )
    loss = Regression(field="urgency", baseline=None, best=None, change=-0.021, p_value=0.2)
    changes = {"command": "confirm", "holdout": holdout, "regressions": [loss], "looks": 2}
    return result.model_copy(update={**changes, "leaderboard": [], "progress": []})


def by_error():
    """A metric that is no rate, and is better when lower."""
    result = improved()
    title = "mean absolute error of urgency"
    result.metric = MetricInfo(name="mae:urgency", title=title, is_rate=False, lower_is_better=True)
    levels = {"baseline": 0.9, "best": 0.55, "gain": 0.35, "low": 0.1, "high": 0.6}
    result.holdout = result.holdout.model_copy(update=levels)
    return result


def cheaper():
    result = improved()
    for pair in result.items:
        pair.best.reply.cost = pair.baseline.reply.cost / 4
    changes = {"objective": "cost", "margin": 0.03, "new_model": "small"}
    return result.model_copy(update=changes | samples.calls_of(result.items))


def grid(n=60, labelled=True):
    """The last two cells are too close to call."""
    cells, metric = [], grid_metric(None, ACCURACY)
    for seed, (mode, faults) in enumerate(
        {Mode.PLAIN: BEFORE, Mode.JSON_SCHEMA: AFTER, Mode.TOOL: AFTER}.items()
    ):
        outcomes = [outcome(row, faults, seed) for row in range(1, n + 1)]
        for each in [] if labelled else outcomes:
            each.expected, each.fields, each.cause = {}, {}, None
        cells.append(
            Cell(
                **rates(outcomes, metric).model_dump(),
                **{"schema": "Ticket", "model": "simulated", "mode": mode, "cost": 0.05},
                **{"input_tokens": 310, "output_tokens": 70 + seed, "seconds": 0.8},
                **{"diagnosis": diagnosis(outcomes), "outcomes": outcomes},
                slices=slice_rates(outcomes, metric),
            )
        )
    result = EvalResult(seed=0, calls=3 * n, cost=0.15, slice_column="channel", results=cells)
    for cell in cells[1:]:
        pairs = zip(cells[0].outcomes, cell.outcomes, strict=True)
        rows = [one.row for one, other in pairs if one.values != other.values]
        share = {"count": len(rows), "rate": len(rows) / n, "low": 0.7, "high": 0.95}
        cell.difference = Difference(against=0, fields=list(BEFORE), rows=rows, **share)
    if not labelled:
        return result

    def compared(against, position):
        gain = metric.compare(cells[against].outcomes, cells[position].outcomes)
        return CellLead(against=against, **asdict(gain))

    cells[1].comparison, cells[2].comparison = compared(0, 1), compared(0, 2)
    for cell in cells[1:]:
        cell.regressions = regressions(cells[0].outcomes, cell.outcomes)
    second, best = sorted([1, 2], key=lambda position: cells[position].accuracy)
    result.ranking = Ranking(best=best, lead=compared(second, best), tied=[second])
    return result


def unlabelled():
    return grid(labelled=False)

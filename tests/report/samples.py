"""Made-up results for the reports to show."""

import json

from schemalint.compare.comparison import Comparison
from schemalint.compare.result import (
    Cell,
    CellLead,
    EditEvidence,
    EvalResult,
    ItemPair,
    LeaderboardRow,
    OptimizeResult,
    Progress,
    Rates,
    RecoveryStep,
    Spread,
    call_figures,
    sides_of,
)
from schemalint.edits import AddField, Rename, summarize
from schemalint.llm.records import Failure, Mode, Reply
from schemalint.rewrite.plan import AffectedPlace, RewritePlan
from schemalint.scoring.outcome import Diagnosis, Outcome

ADD = AddField("Answer", "reasoning", "final_choice")
RENAME = Rename("Answer", "final_choice", "answer")
PATCH = """\
--- a/solve.py
+++ b/solve.py
@@ -4,4 +4,5 @@
 class Answer(BaseModel):
-    final_choice: int
+    reasoning: str
+    final_choice: int = Field(validation_alias=AliasChoices("answer", "final_choice"))
     unit: str
"""
HOSTILE = (
    "[/bold][red]x[/red] :smile: \x1b]0;title\x07\x1b[2J\x9b1m\u202e </script><!-- "
    "<img src=x onerror=\"document.title='ran'\"> | `` ``` @octocat #1 [a](b) {{ 7*7 }}"
)


def outcome(row, right, *, reasoning=False, text=None):
    question = f"A shelf holds {row} boxes of 6 pencils, and 4 are taken. How many are left?"
    expected = {"final_choice": row * 6 - 4, "unit": "pencils"}
    values = expected if right else {**expected, "final_choice": 1}
    if reasoning:
        values = {"reasoning": f"{row} boxes of 6 make {row * 6}, less 4.", **values}
    properties = {name: {"title": name, "type": "string"} for name in values}
    return Outcome(
        row=row,
        input=question,
        expected=expected,
        slice="hard" if row % 4 == 0 else "plain",
        request={
            "model": "simulated",
            "messages": [{"role": "user", "content": question}],
            "response_format": {"type": "json_schema", "schema": {"properties": properties}},
        },
        reply=Reply(text=text or json.dumps(values), input_tokens=90, output_tokens=30, seconds=1),
        parsed=values,
        values=values,
        valid_json=True,
        schema_valid=True,
        score=float(right),
        fields={"final_choice": float(right), "unit": 1},
        cause=None if right else "position",
    )


def unusable(row, text):
    changes = {"values": None, "parsed": None, "valid_json": False, "schema_valid": False}
    failed = {"failure": Failure.INVALID_JSON, "error": "No JSON", "cause": "invalid-json"}
    return outcome(row, False, text=text).model_copy(update={**changes, **failed})


def diagnosis(outcomes):
    wrong = [each for each in outcomes if not each.correct]
    return Diagnosis(
        cause="position",
        title="A position given in place of a value",
        remedy="Rename the field so that it asks for the value.",
        count=len(wrong),
        fields=["final_choice"],
        examples=wrong[:2],
    )


def standing(number, edits, accuracy, tokens, n=48, status="dropped"):
    return LeaderboardRow(
        number=number,
        summary="; ".join(map(summarize, edits)) or "original",
        edits=edits,
        mode=Mode.JSON_SCHEMA,
        origin="search",
        status=status,
        n=n,
        accuracy=accuracy,
        tokens=tokens,
        output_tokens=tokens - 90,
        seconds=tokens / 150,
    )


def improved(n=50):
    """Of each ten items, the rewrite fixes six and breaks one, and both get one right."""
    pairs = [
        ItemPair(
            baseline=outcome(row, row % 10 in (0, 1)),
            best=outcome(row, 1 <= row % 10 <= 7, reasoning=True),
        )
        for row in range(1, n + 1)
    ]
    renames = [Rename("Answer", "final_choice", name) for name in ("total", "value", "result")]
    leaderboard = [
        standing(4, [ADD, RENAME], 0.75, 182, status="winner"),
        standing(2, [ADD], 0.625, 171, status="finalist"),
        standing(1, [RENAME], 0.42, 104, n=24),
        *(standing(5 + i, [e], 0.375 - i / 16, 108 + 5 * i, n=16) for i, e in enumerate(renames)),
        standing(0, [], 0.167, 106, n=24),
    ]
    return OptimizeResult(
        verdict="improved",
        schema_name="Answer",
        model="simulated",
        mode=Mode.JSON_SCHEMA,
        seed=0,
        calls=292,
        cost=None,
        edits=[ADD, RENAME],
        holdout=Comparison(
            **{"n": n, "baseline": 0.2, "best": 0.7, "gain": 0.5, "low": 0.29, "high": 0.66},
            **{"p_value": 0.00002, "fixed": n * 6 // 10, "broken": n // 10},
            baseline_fields={"final_choice": 0.2, "unit": 1},
            best_fields={"final_choice": 0.7, "unit": 1},
        ),
        challenger=4,
        json_schema={"properties": {"reasoning": {}, "answer": {}, "unit": {}}},
        rewrite=RewritePlan(
            class_name="Answer",
            path="solve.py",
            directory=".",
            fingerprint="before",
            rewritten_fingerprint="after",
            edits=[ADD, RENAME],
            patch=PATCH,
            usages=[
                AffectedPlace(
                    path="check.py", line=12, text="Answer(final_choice=3)", reason="constructs it"
                )
            ],
        ),
        evidence=[
            EditEvidence(
                edit=ADD,
                summary=summarize(ADD),
                reason="The model has nowhere to think.",
                **{"n": 24, "effect": 0.33, "low": 0.1, "high": 0.52},
            ),
            EditEvidence(edit=RENAME, summary=summarize(RENAME), reason="It reads as a position."),
        ],
        leaderboard=leaderboard,
        progress=[
            Progress(calls=calls, leader=leader, accuracy=accuracy)
            for calls, leader, accuracy in [
                (8, 0, 0.13),
                (40, 1, 0.42),
                (72, 2, 0.63),
                (190, 4, 0.75),
            ]
        ],
        cheaper=leaderboard[1],
        baseline_diagnosis=[diagnosis([pair.baseline for pair in pairs])],
        best_diagnosis=[diagnosis([pair.best for pair in pairs])],
        notices=["A result holds only for the model that it was measured on."],
        items=pairs,
        **calls_of(pairs),
    )


def calls_of(pairs):
    before, after = map(call_figures, sides_of(pairs))
    return {"baseline_call": before, "best_call": after}


def kept(challenged=True):
    result = improved()
    gain = {"gain": 0.04, "low": -0.09, "high": 0.17, "p_value": 0.75, "fixed": 6, "broken": 4}
    changes = {"verdict": "keep", "edits": [], "rewrite": None, "evidence": [], "cheaper": None}
    changes["holdout"] = result.holdout.model_copy(update={"best": 0.24, **gain})
    changes["challenger"] = 4 if challenged else None
    return result.model_copy(update=changes)


def rates(n, valid_json, schema_valid, field_accuracy, accuracy):
    axes = {
        "valid_json": valid_json,
        "schema_valid": schema_valid,
        "field_accuracy": field_accuracy,
        "accuracy": accuracy,
    }
    intervals = {name: (max(0, rate - 0.1), min(1, rate + 0.1)) for name, rate in axes.items()}
    fields = {"final_choice": accuracy, "unit": schema_valid}
    return Rates(n=n, **axes, score=field_accuracy, fields=fields, intervals=intervals)


def cell(mode, n, *axes, **extras):
    outcomes = [outcome(row, row <= n * axes[-1]) for row in range(1, n)]
    outcomes.append(unusable(n, "Sure! Here is the answer."))
    return Cell(
        **rates(n, *axes).model_dump(),
        **{"schema": "Answer", "model": "simulated", "mode": mode},
        **{"input_tokens": 90, "output_tokens": 30 + 100 * axes[-1], "seconds": 0.4, "cost": 0.012},
        slices={"hard": rates(n // 4, *(rate / 2 for rate in axes))},
        diagnosis=[diagnosis(outcomes)],
        outcomes=outcomes,
        **extras,
    )


def grid(n=40):
    loss = CellLead(against=0, gain=-0.45, low=-0.6, high=-0.27, p_value=0, fixed=1, broken=19)
    return EvalResult(
        seed=0,
        calls=2 * n + 9,
        cost=0.027,
        slice_column="kind",
        results=[
            cell(Mode.JSON_SCHEMA, n, 1, 0.975, 0.85, 0.7),
            Cell(
                **{"schema": "Answer", "model": "simulated", "mode": Mode.REGEX},
                status="unsupported",
                reason="This backend takes no pattern.",
            ),
            cell(
                *(Mode.PLAIN, n, 0.9, 0.4, 0.325, 0.25),
                comparison=loss,
                recovery=[
                    RecoveryStep(step="repair", tried=24, rescued=15, correct=6),
                    RecoveryStep(
                        step="re-ask 1", tried=9, rescued=5, correct=2, calls=9, cost=None
                    ),
                ],
                recovered=rates(n, 1, 0.9, 0.6, 0.45),
            ),
        ],
        spreads=[
            Spread(
                **{"schema": "Answer", "model": "simulated", "mode": Mode.PLAIN},
                **{"shots": 0, "shot_reasoning": False, "prompts": 3},
                **{"lowest": 0.15, "highest": 0.35, "mean": 0.25},
            )
        ],
    )


_OUR_OWN = {"command", "verdict", "mode", "kind", "type", "status", "finish", "failure"}
_OUR_OWN |= {"cause", "measured", "metric", "objective", "labelled_by"}


def hostile(result, text=HOSTILE):
    """The same result, with `text` after every string that a user or a model could supply."""

    def spoil(value, key=None):
        if isinstance(value, dict):
            named = key in ("fields", "slices", "baseline_fields", "best_fields", "expected")
            return {k + text if named else k: spoil(v, k) for k, v in value.items()}
        if isinstance(value, list):
            return [spoil(each) for each in value]
        return value + text if isinstance(value, str) and key not in _OUR_OWN else value

    return type(result).model_validate(spoil(result.model_dump(mode="json")))

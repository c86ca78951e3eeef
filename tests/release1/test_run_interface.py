"""Every function, edit class, flag and JSON key that the first release documents for its runs."""

import asyncio
import csv
import json
from pathlib import Path

import pytest
from pydantic import BaseModel

import schemalint
from schemalint import edits
from tests.release1.commands import imported, run
from tests.release1.shop import COUNTS, ROWS, case_of
from tests.simulated import MODEL, user_text

pytestmark = pytest.mark.slow

RATES = "n valid_json schema_valid field_accuracy accuracy score fields intervals"
GAIN = "gain low high p_value fixed broken"
STANDING = "number summary edits mode origin status n accuracy tokens output_tokens seconds note"
# The keys of the object at each place. A list stands for its first entry.
SEARCH_KEYS = {
    "": "format_version command verdict schema_name model mode seed calls cost edits holdout"
    " holdout_used_before challenger new_mode json_schema rewrite evidence leaderboard progress"
    " cheaper baseline_diagnosis best_diagnosis notices",
    "holdout": f"n baseline best baseline_fields best_fields {GAIN}",
    "edits": "kind model field",
    "leaderboard": STANDING,
    "evidence": "edit summary reason n effect low high",
    "progress": "calls leader accuracy",
    "baseline_diagnosis": "cause remedy count fields",
    "rewrite": "class_name path directory edits patch usages",
}
GRID_KEYS = {
    "": "format_version command seed results spreads calls cost notices slice_column",
    "results": f"schema model mode prompt shots shot_reasoning status reason {RATES} slices"
    " comparison failures diagnosis input_tokens output_tokens seconds cost recovery recovered",
    "results.slices.north": RATES,
    "results.recovered": RATES,
    "results.recovery": "step tried rescued correct calls tokens cost",
    "results.diagnosis": "cause remedy count",
    "spreads": "schema model mode shots prompts lowest mean highest",
}
COLUMNS = (
    "item slice input variant expected got correct score change valid_json schema_valid failure"
    " cause error reply input_tokens output_tokens seconds cost"
)
EVERY_EDIT = """\
[[candidate]]
edits = [
    { kind = "rename", field = "team", name = "department" },
    { kind = "describe", model = "Customer", field = "orders", description = "Orders so far." },
]

[[candidate]]
edits = [
    { kind = "add", field = "wish", before = "team", type = "str", min_length = 1, max_length = 9 },
    { kind = "add", field = "certainty", type = "float", description = "From 0 to 1." },
    { kind = "move", field = "customer", before = "team" },
    { kind = "bound", field = "reasoning", min_length = 5, max_length = 90 },
    { kind = "labels", field = "team", labels = ["returns", "billing", "delivery", "other"] },
    { kind = "nullable", field = "team" },
    { kind = "required", field = "note" },
]

[[candidate]]
edits = [{ kind = "remove", field = "note" }, { kind = "move", field = "team" }]
"""
KINDS = {"add", "bound", "describe", "labels", "move", "nullable", "remove", "rename", "required"}


class Count(BaseModel):
    orders: int


def assert_keys(data, keys):
    for place, names in keys.items():
        part = data
        for step in filter(None, place.split(".")):
            part = part[step][0] if isinstance(part[step], list) else part[step]
        assert set(names.split()) - set(part) == set(), place


def assert_attributes(result, keys):
    """A cell's `schema` is the one key that is not an attribute too."""
    for place, names in keys.items():
        part = result
        for step in filter(None, place.split(".")):
            part = part[step] if isinstance(part, dict) else getattr(part, step)
            part = part[0] if isinstance(part, list) else part
        names = ["schema_name" if name == "schema" else name for name in names.split()]
        assert [name for name in names if not hasattr(part, name)] == [], place


def printed(command):
    return json.loads(run(f"{command} --output-format json").stdout)


def shared_flags(provider):
    return (
        f"--model {MODEL} --api-base {provider.url} --max-tokens 321 --timeout 30 --seed 1"
        " --template '{text}!' --label customer.orders=customer.orders --concurrency 2"
        " --max-cost 5 --price 1,2 --out run"
    )


def shared_options(provider):
    return {
        **{"model": MODEL, "api_base": provider.url, "mode": "tool", "prompt": "Count."},
        **{"max_tokens": 321, "timeout": 30, "inputs": ["text"], "seed": 1, "concurrency": 2},
        **{"max_calls": 90, "max_cost": 5, "price": (1, 2), "out": "run", "storage": None},
    }


def assert_sent_as_asked(provider, result):
    assert result["calls"] == len(provider.requests)
    assert result["cost"] == pytest.approx(
        (provider.input_tokens + 2 * provider.output_tokens) / 1e6
    )
    assert result["seed"] == 1
    assert provider.most_in_flight <= 2
    assert provider.requests[0]["max_tokens"] == 321


def test_optimize_review_and_apply(project, provider):
    Path("every.toml").write_text(EVERY_EDIT)
    Path("prompt.txt").write_text("Pick the {team}.\n")
    command = (
        f"optimize shop/tickets.py:ReasonedTicket tickets.csv {shared_flags(provider)}"
        " --mode json-schema --try-mode tool --prompt-file prompt.txt --compare team=exact"
        " --candidates every.toml --max-calls 150 --proposer openai/proposer"
        f" --proposer-api-base {provider.url} --proposer-price 1,2"
    )
    preview = printed(f"{command} --dry-run")
    keys = "model search_items holdout_items smallest_confirmable_gain calls cost calls_so_far"
    assert_keys(preview, {"": f"{keys} first_request notices"})
    run(command, status=2)  # without a terminal, a run that costs money needs --yes
    assert provider.requests == []

    result = printed(f"{command} --yes")
    assert_keys(result, SEARCH_KEYS)
    assert_sent_as_asked(provider, result)
    assert provider.requests[0]["messages"][0]["content"] == "Pick the team."
    assert user_text(provider.requests[0]).endswith("wrong!")
    assert result["verdict"] == "improved"
    assert {edit["kind"] for each in result["leaderboard"] for edit in each["edits"]} >= KINDS
    assert "Improved" in run(f"{command} -y --output-format full").stdout

    stored = json.loads(Path("run/result.json").read_text())
    assert len(stored["items"]) == result["holdout"]["n"]
    assert_keys(stored, {"items.baseline": "input expected request reply", "items": "best"})
    assert Path("run/rewrite.patch").read_text() == result["rewrite"]["patch"]
    with Path("run/items.csv").open(encoding="utf-8-sig", newline="") as table:
        assert set(next(csv.reader(table))) >= set(COLUMNS.split())
    for name in "report.html", "run.json", "store.sqlite", "study-*.sqlite":
        assert list(Path("run").glob(name)), name

    review = printed("review run")
    keys = "verdict schema_name holdout edits evidence new_mode rewrite accepted status"
    assert_keys(review, {"": keys, "rewrite": "patch"})
    assert (review["status"], review["accepted"]) == ("measured", [True] * len(result["edits"]))
    assert "```diff" in run("review run --output-format markdown").stdout
    assert "department" in run("review run --output-format full").stdout
    run("apply run", status=2)
    run("apply run --yes")
    with imported("shop.tickets") as tickets:
        assert tickets.ReasonedTicket.model_json_schema() == result["json_schema"]


@pytest.mark.parametrize("command", ["optimize", "eval"])
def test_the_remaining_flags(command, project, provider):
    command += f" shop/tickets.py:Ticket tickets.csv --model {MODEL} --yes --prompt Route."
    flags = "--input text --input region --scorer scoring.py:same_team --dry-run"
    if command.startswith("optimize"):
        flags += " --freeze team --freeze Customer.orders"
    system, user = printed(f"{command} {flags}")["first_request"]["messages"]
    assert system["content"] == "Route."
    assert user["content"].startswith("text: Case") and "\nregion: " in user["content"]
    for how in [
        "normalized",
        "fuzzy",
        "fuzzy:0.7",
        "tolerance:0.01",
        "tolerance:2%",
        "ordered,exact",
    ]:
        run(f"{command} --compare *={how} --dry-run")
    assert "postgresql://" in run(f"{command} --storage nonsense", status=2).stderr
    assert provider.requests == []


def test_storage(project, provider, postgres_url):
    command = f"eval shop/tickets.py:Ticket tickets.csv --model {MODEL} --limit 3 --yes"
    for out in "first", "second":
        assert printed(f"{command} --storage {postgres_url} --out {out}")["calls"] == 3
    for out in "third", "fourth":
        options = {"model": MODEL, "limit": 2, "storage": postgres_url, "out": out}
        assert schemalint.evaluate(Count, COUNTS, **options).calls == 2
    assert len(provider.requests) == 5


def test_eval(project, provider):
    Path("prompt.txt").write_text("Route it well.\n")
    command = (
        f"eval shop/tickets.py:Ticket tickets.csv {shared_flags(provider)} --limit 3"
        " --against shop/tickets.py:ReasonedTicket --mode json-schema --mode regex"
        " --prompt Route. --prompt-file prompt.txt --shots 1 --shot-reasoning with"
        " --shot-reasoning without --slice region --repair --coerce --reasks 1 --max-calls 99"
    )
    keys = "dry_run cells n smallest_gain calls stored cost worst_cost first_request unsupported"
    assert_keys(printed(f"{command} --dry-run"), {"": keys})
    assert provider.requests == []

    assert "could never fail" in run(f"{command} --yes --fail-under 0", status=2).stderr
    result = printed(f"{command} --yes".replace(" --mode regex", ""))
    assert_keys(result, GRID_KEYS)
    assert_keys(result["results"][1], {"comparison": GAIN})
    assert_sent_as_asked(provider, result)
    assert {cell["schema"] for cell in result["results"]} == {"Ticket", "ReasonedTicket"}
    assert "unsupported" in run(f"{command} -y --fail-under 0.01 --output-format full", 1).stdout
    stored = json.loads(Path("run/result.json").read_text())
    assert_keys(stored, {"results.outcomes": "input expected request reply"})


def test_edit_classes():
    kinds = {
        edits.Move: ("move", {"before": None}),
        edits.Rename: ("rename", {"name": "new"}),
        edits.AddField: (
            "add",
            {"before": "b", "type": "str", "description": "Why.", "min_length": 1, "max_length": 2},
        ),
        edits.RemoveField: ("remove", {}),
        edits.Describe: ("describe", {"description": "Why."}),
        edits.BoundLength: ("bound", {"min_length": None, "max_length": 2}),
        edits.SetLabels: ("labels", {"labels": ("x", "y")}),
        edits.MakeNullable: ("nullable", {}),
        edits.MakeRequired: ("required", {}),
    }
    for cls, (kind, values) in kinds.items():
        values = {"model": "Reply", "field": "a", **values}
        edit = cls(**values)
        assert {edit, cls(*values.values()), cls(**values, kind=kind)} == {edit}
        assert {name: getattr(edit, name) for name in values} == values
        assert edit.kind == kind
        assert isinstance(edit, edits.Edit)
        assert "Reply.a" in edits.summarize(edit)
    assert edits.AddField("Reply", "a", None).type == "str"
    assert issubclass(edits.EditRefused, schemalint.SchemalintError)


def test_the_optimize_function(project, provider):
    described = edits.Describe("Tally", "orders", "Orders so far.")
    with imported("shop.tickets") as tickets:
        result = schemalint.optimize(
            tickets.Tally,
            "counts.jsonl",
            freeze=["reasoning"],
            candidates=[[described]],
            try_modes=["json-schema"],
            proposer="openai/proposer",
            compare={"orders": lambda label, value: label == value},
            **shared_options(provider) | {"max_cost": None},
        )
    assert_attributes(result, SEARCH_KEYS)
    assert (result.verdict, result.mode) == ("improved", "tool")
    assert described in result.edits
    assert result.holdout.gain == pytest.approx(result.holdout.best - result.holdout.baseline)
    assert result.calls == len(provider.requests) <= 90
    assert all(edit.field != "reasoning" for each in result.leaderboard for edit in each.edits)
    assert Path("run/report.html").is_file()


def test_the_evaluate_function_inside_an_event_loop(project, provider):
    class Reasoned(BaseModel):
        reasoning: str
        orders: int

    async def notebook_cell():
        return schemalint.evaluate(
            Count,
            ROWS,
            against=[Reasoned],
            modes=["tool", "json-schema"],
            shots=[0, 1],
            limit=4,
            labels={"orders": "customer.orders"},
            slice_column="region",
            template="{text}!",
            scorer=lambda expected, actual: actual["orders"] == expected["orders"],
            **shared_options(provider) | {"inputs": None},
        )

    grid = asyncio.run(notebook_cell())
    assert_attributes(
        grid, {key: GRID_KEYS[key] for key in ("", "results", "results.slices.north")}
    )
    assert_sent_as_asked(provider, grid.model_dump())
    right = {case for body in provider.requests if (case := case_of(body)) % 5 < 2}
    assert [(cell.n, cell.accuracy) for cell in grid.results] == [(4, len(right) / 4)] * 8
    assert {cell.mode for cell in grid.results} == {"tool", "json-schema"}
    with pytest.raises(schemalint.SchemalintError):
        schemalint.evaluate(Count, "absent.csv", model=MODEL)

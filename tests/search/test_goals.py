"""What a search aims for, and how it spends its budget."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from schemalint.edits import RemoveField, Rename
from schemalint.errors import SchemalintError
from schemalint.search.against import edits_towards
from schemalint.search.budget import CheckSize
from schemalint.search.options import SearchOptions
from schemalint.targets.target import target_of
from tests.direct import DirectClient, quick_subject_of, search, subject_of
from tests.simulated import SimulatedProvider, schema_in, user_text
from tests.worlds import WORLDS, thought

COST = SearchOptions(objective="cost")


def with_reasoning(chance):
    """A world in which the same items are right, unless `chance` tells the schemas apart."""
    world = WORLDS["all-equal"](0)
    world.fields, world.chance = ["reasoning: str", "answer: int"], chance

    def answer(body):
        number, schema = int(user_text(body).split()[-1]), schema_in(body)
        return world.reply(schema, number, number % 10 < 10 * world.accuracy(schema))

    return world, DirectClient(answer)


@pytest.mark.slow
def test_reasoning_that_costs_tokens_and_gains_nothing_is_removed(tmp_path):
    world, client = with_reasoning(lambda _: 0.8)
    result = search(subject_of(world, tmp_path), world.rows(), client, COST)
    assert (result.verdict, result.edits) == ("improved", [RemoveField("Reply", "reasoning")])
    assert -result.margin == -0.05 < result.holdout.low < 0
    assert result.best_call.output_tokens < result.baseline_call.output_tokens / 2
    assert "-    reasoning: str" in result.rewrite.patch


@pytest.mark.parametrize("without", [0.2, 0.7])
@pytest.mark.slow
def test_reasoning_that_is_worth_more_than_the_margin_stays(without, tmp_path):
    world, client = with_reasoning(lambda found: 0.8 if thought(found) else without)
    result = search(quick_subject_of(world, tmp_path), world.rows(), client, COST)
    assert (result.verdict, result.edits) == ("keep", [])


@pytest.mark.parametrize(("best", "verdict"), [(1, "improved"), (0.5, "keep")])
@pytest.mark.slow
def test_a_cheaper_model_stands_in_only_if_it_is_no_worse(best, verdict, optimize):
    world, strong = WORLDS["no-reasoning"](0), WORLDS["no-reasoning"](0)
    world.chance, strong.chance = lambda found: best if thought(found) else 0.1, lambda _: 1
    flags = ["--objective", "cost", "--replaces", "openai/large", "--margin", 10]
    flags += ["--price", "1,1", "--replaces-price", "20,20", "--max-calls", 160]

    def answer(body):
        return (strong if body["model"] == "large" else world).answer(body)

    with SimulatedProvider(answer) as provider:
        result = optimize(world, provider, *flags)
    assert (result["verdict"], result["holdout"]["baseline"]) == (verdict, 1)
    assert (result["model"], result["new_model"]) == ("openai/large", "openai/simulated")
    assert sum(body["model"] == "large" for body in provider.requests) == result["holdout"]["n"]
    assert result["calls"] == len(provider.requests) <= 160


@pytest.mark.parametrize("guard", [(), ["urgent"]])
@pytest.mark.slow
def test_a_field_that_falls_is_named_and_a_guard_rules_the_candidate_out(guard):
    class Triage(BaseModel):
        team: Literal["billing", "sales"]
        topic: Literal["refund", "price"]
        urgent: bool

    def answer(body):
        names, number = schema_in(body)["properties"], int(user_text(body).split()[-1])
        if "unit" in names:
            return {"unit": "billing", "topic": "refund", "urgent": number % 2 == 0}
        return {"team": "sales", "topic": "price", "urgent": True}

    rows = [
        {"text": f"Case {n}", "team": "billing", "topic": "refund", "urgent": True}
        for n in range(150)
    ]
    options = SearchOptions(candidates=[[Rename("Triage", "team", "unit")]], proposer="none")
    result = search(
        target_of(Triage), rows, DirectClient(answer), options, guard=guard, max_calls=200
    )
    assert result.verdict == ("keep" if guard else "improved")
    assert [fall.field for fall in result.regressions] == ([] if guard else ["urgent"])


@pytest.mark.parametrize(("metric", "name"), [(None, "calm"), ("recall:kind=fraud", "wary")])
@pytest.mark.slow
def test_the_metric_chooses_the_winner(metric, name):
    class Alarm(BaseModel):
        kind: Literal["fraud", "fine"]

    def answer(body):
        [*_, key], number = schema_in(body)["properties"], int(user_text(body).split()[-1])
        is_alarmed = {"calm": False, "wary": True}.get(key, number % 3 == 1)
        return {key: "fraud" if is_alarmed else "fine"}

    rows = [{"text": f"Case {n}", "kind": "fine" if n % 3 else "fraud"} for n in range(240)]
    mine = [[Rename("Alarm", "kind", name)] for name in ("calm", "wary")]
    options = SearchOptions(candidates=mine, proposer="none")
    result = search(target_of(Alarm), rows, DirectClient(answer), options, metric=metric)
    assert result.edits == [Rename("Alarm", "kind", name)]
    assert result.holdout.best == (1 if metric else pytest.approx(2 / 3, abs=0.15))


@pytest.fixture
def ticket():
    class Ticket(BaseModel):
        team: Literal["billing", "sales"]
        mood: str
        count: int
        reasoning: str

    return Ticket


def test_a_class_written_by_hand_becomes_edits_that_give_its_schema(ticket):
    class Better(BaseModel):
        """Route the ticket."""

        analysis: str = Field(max_length=200)
        mood: Literal["calm", "cross"]
        quote: str = Field(description="The words that show it.")
        department: Literal["sales", "billing", "other"] = Field(description="Who answers.")
        count: int | None

    target = target_of(ticket)
    edits, differing = edits_towards(target, target_of(Better))
    made = target.variant(edits).json_schema | {"title": "Better"}
    assert (json.dumps(made), differing) == (json.dumps(Better.model_json_schema()), [])


def test_what_no_edit_can_express_is_named(ticket):
    class Other(ticket):
        count: float = Field(description="How many.")

    assert edits_towards(target_of(ticket), target_of(Other))[1] == ["count"]


@pytest.mark.slow
def test_against_is_searched_with_the_rest(tmp_path):
    world = WORLDS["all-equal"](0)
    world.chance = lambda properties: float("tally" in properties)
    (tmp_path / "mine.py").write_text(world.source.replace("answer: int", "tally: int"))
    target, client = subject_of(world, tmp_path), DirectClient(world.answer)
    options = SearchOptions(against=[f"{tmp_path / 'mine.py'}:Reply"])
    result = search(target, world.rows(), client, options, max_calls=120)
    assert result.edits == [Rename("Reply", "answer", "tally")]
    with pytest.raises(SchemalintError, match="no edit turns"):
        search(target, world.rows(), client, SearchOptions(against=[target.spec]))


@pytest.mark.parametrize(
    ("items", "calls", "size"),
    [
        (30, 90, (10, 10, 10)),
        (120, 500, (40, 40, 40)),
        (150, 200, (33, 60, 70)),
        (170, 500, (83, 85, 85)),
        (240, 900, (90, 90, 90)),
        (600, 300, (50, 90, 120)),
        (600, 3000, (200, 200, 200)),
    ],
)
def test_the_check_takes_a_third_of_the_items_or_more_of_a_few(items, calls, size):
    assert CheckSize.for_gain(items, calls, 2) == size


@pytest.mark.slow
def test_calls_that_the_search_does_not_need_go_to_a_check_that_stops_when_it_knows(tmp_path):
    world = WORLDS["no-reasoning"](0)
    world.chance = lambda properties: float(bool(thought(properties)))
    target, client = quick_subject_of(world, tmp_path), DirectClient(world.answer)
    result = search(target, world.rows(), client, max_calls=700)
    assert result.holdout.planned > CheckSize.for_gain(400, 700, 2).least
    assert result.holdout.n < result.holdout.planned
    sized = search(target, world.rows(), client, SearchOptions(holdout=20), max_calls=120)
    assert sized.holdout.n == 20


@pytest.mark.slow
def test_a_run_says_first_that_its_budget_is_small_for_its_data(optimize):
    world = WORLDS["no-reasoning"](0)
    with SimulatedProvider(world.answer) as provider:
        *usual, small = optimize(world, provider, "--dry-run", "--max-calls", 150)["notices"]
        assert "--max-calls 798" in small
        assert optimize(world, provider, "--dry-run", "--max-calls", 798)["notices"] == usual
        assert "raise --max-calls" in optimize(world, provider, "--holdout", 200, status=2)
        assert "390 at most" in optimize(world, provider, "--holdout", 395, status=2)
        assert "--objective cost" in optimize(world, provider, "--margin", 3, status=2)
    assert provider.requests == []

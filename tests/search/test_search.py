import asyncio
import json
from typing import Literal

import pytest
from pydantic import BaseModel

import schemalint
from schemalint.data.item import Item
from schemalint.data.split import shuffled
from schemalint.edits import Move, RemoveField, Rename
from schemalint.llm.records import Mode
from schemalint.search.options import SearchOptions
from schemalint.targets.target import target_of
from tests.direct import DirectClient, search, subject_of
from tests.simulated import MODEL, SimulatedProvider, schema_in, user_text
from tests.worlds import WORLDS, thought


def run(world, folder, extra=None, **options):
    client = DirectClient(world.answer)
    return search(subject_of(world, folder), world.rows(), client, extra, **options), client


@pytest.mark.parametrize("name", ["reasoning-hurts", "sorted-keys", "answer-wording"])
@pytest.mark.slow
def test_finds_what_the_obvious_fix_does_not(name, tmp_path):
    world = WORLDS[name](0)
    result, client = run(world, tmp_path, max_calls=600)
    assert world.accuracy(result.json_schema) == world.best
    assert any("keys sorted" in notice for notice in result.notices) == world.sorts_keys
    assert len({json.dumps(request) for request in client.requests}) == len(client.requests) <= 600


@pytest.mark.slow
def test_without_luck_the_winner_has_no_edit_that_does_nothing(tmp_path):
    for world in map(WORLDS["no-reasoning"], range(5)):
        world.chance = lambda properties: float(bool(thought(properties)))
        assert len(run(world, tmp_path, seed=world.seed)[0].edits) == 1


@pytest.mark.slow
def test_held_out_items_are_seen_only_by_the_original_and_the_winner(tmp_path):
    result, client = run(WORLDS["no-reasoning"](0), tmp_path)
    held_out = {pair.best.input for pair in result.items}
    searching, checking = (
        client.requests[: -2 * len(held_out)],
        client.requests[-2 * len(held_out) :],
    )
    assert len(held_out) == result.holdout.n
    assert (result.holdout.planned or result.holdout.n) >= 50
    assert {user_text(request) for request in checking} == held_out
    assert len({json.dumps(schema_in(request)) for request in checking}) == 2
    assert not any(f'{text}"' in json.dumps(searching).replace("\\", "") for text in held_out)


def test_copies_of_an_input_count_once_under_their_commonest_label():
    items = [Item(f"case {n}", {"answer": n}) for n in range(30)]
    copies = [Item("Case  3", {"answer": 9}), Item("case 3", {"answer": 3})]
    assert sorted(item.labels["answer"] for item in shuffled(copies + items, 0)) == list(range(30))
    assert shuffled(items, 0) == shuffled(items[::-1], 0) != shuffled(items, 1)


@pytest.mark.slow
def test_the_smallest_run_reaches_a_verdict(tmp_path):
    world = WORLDS["no-reasoning"](0)
    world.items, world.chance = 30, lambda properties: float(bool(thought(properties)))
    result, _ = run(world, tmp_path, max_calls=90)
    assert (result.verdict, result.holdout.n, result.holdout.gain) == ("improved", 10, 1)


@pytest.mark.slow
def test_a_perfect_schema_stops_the_search_early(tmp_path):
    world = WORLDS["all-equal"](0)
    world.chance = lambda _: 1
    result, _ = run(world, tmp_path, max_calls=3000)
    assert (result.verdict, result.challenger, result.holdout.high) == ("keep", None, 0)
    assert result.calls < 1000


@pytest.mark.parametrize("chance", [0, 0.5])
@pytest.mark.slow
def test_says_so_when_nothing_scored(chance, tmp_path):
    world = WORLDS["all-equal"](0)
    world.chance = lambda _: chance
    result, _ = run(world, tmp_path, max_calls=90)
    assert any("Every candidate scored 0" in notice for notice in result.notices) == (not chance)


@pytest.mark.slow
def test_a_frozen_field_is_never_edited(tmp_path):
    result, _ = run(WORLDS["position"](0), tmp_path, SearchOptions(freeze=["final_choice"]))
    touched = {edit.field for row in result.leaderboard for edit in row.edits}
    assert touched
    assert "final_choice" not in touched


@pytest.mark.slow
def test_a_field_that_the_prompt_names_keeps_its_name(tmp_path):
    world = WORLDS["reasoning-hurts"](0)
    result, _ = run(world, tmp_path, prompt="Give your reasoning, then the subject.")
    edits = [edit for row in result.leaderboard for edit in row.edits]
    assert edits
    assert not any(isinstance(edit, Rename | RemoveField) for edit in edits)


@pytest.mark.slow
def test_a_placeholder_follows_the_name(tmp_path):
    result, _ = run(WORLDS["position"](0), tmp_path, prompt="Put it in {final_choice}.")
    name = next(e.name for e in result.edits if isinstance(e, Rename) and e.field == "final_choice")
    assert result.items[0].best.request["messages"][0]["content"].startswith(f"Put it in {name}.")
    assert any(f"write `{name}`" in notice for notice in result.notices)


@pytest.mark.slow
def test_a_better_mode_is_a_change_at_the_call(tmp_path):
    world = WORLDS["all-equal"](0)

    def answer(body):
        world.chance = lambda _: 0.9 if "tools" in body else 0.3
        schema = {"json_schema": {"schema": schema_in(body)}}
        return world.answer({**body, "response_format": schema})

    extra = SearchOptions(try_modes=[Mode.TOOL])
    result = search(subject_of(world, tmp_path), world.rows(), DirectClient(answer), extra)
    assert (result.verdict, result.new_mode) == ("improved", Mode.TOOL)


@pytest.mark.slow
def test_says_what_an_edit_was_worth(tmp_path):
    result, _ = run(WORLDS["answer-first"](0), tmp_path, max_calls=1200)
    move = next(found for found in result.evidence if isinstance(found.edit, Move))
    assert move.n >= 20
    assert 0 < move.low < 0.5 < move.high


@pytest.mark.slow
def test_names_a_cheaper_schema_that_scores_as_well(tmp_path):
    world = WORLDS["all-equal"](0)
    world.fields, world.chance = ["reasoning: str", "answer: int"], lambda _: 1
    result, _ = run(world, tmp_path)
    assert result.verdict == "keep"
    assert result.cheaper.edits == [RemoveField("Reply", "reasoning")]


@pytest.mark.slow
def test_the_original_is_no_cheaper_choice_once_it_has_lost_the_check():
    class Count(BaseModel):
        total: int

    first = []  # On these few items no schema is better than another.

    def answer(body):
        properties, number = schema_in(body)["properties"], int(user_text(body).split()[-1])
        first.extend([number] * (len(first) < 8))
        is_right = number in first[:4] or (number not in first and len(properties) > 1)
        return dict.fromkeys(properties, "So. " * 50) | {list(properties)[-1]: number * is_right}

    rows = [{"text": f"Case {n}", "total": n} for n in range(1, 150)]
    result = search(target_of(Count), rows, DirectClient(answer), SearchOptions(proposer="none"))
    assert (result.verdict, result.cheaper) == ("improved", None)


@pytest.mark.slow
def test_edits_reach_the_items_of_a_nested_list():
    class Line(BaseModel):
        product: str
        size: Literal["small", "large"]

    class Order(BaseModel):
        lines: list[Line]

    def answer(body):
        schema = schema_in(body)
        line = schema["$defs"]["Line"]["properties"]
        size = "large" if thought(line) else "small"
        entry = {n: size if "enum" in str(s) else _text_for(s) for n, s in line.items()}
        return {
            n: [entry] if "$ref" in str(s) else _text_for(s)
            for n, s in schema["properties"].items()
        }

    def _text_for(spec):
        return ["tea"] if spec.get("type") == "array" else "tea"

    rows = [
        {"text": f"Order {n}", "lines": [{"product": "tea", "size": "large"}]} for n in range(90)
    ]
    result = search(target_of(Order), rows, DirectClient(answer), SearchOptions(proposer="none"))
    assert (result.verdict, result.holdout.best, result.rewrite) == ("improved", 1, None)
    assert "Line" in {edit.model for edit in result.edits}


@pytest.mark.slow
def test_a_candidate_may_remove_the_field_that_holds_a_nested_class():
    class Line(BaseModel):
        count: int

    class Order(BaseModel):
        total: int
        line: Line

    rows = [{"text": f"Order {n}", "total": 1, "line": {"count": 1}} for n in range(45)]
    client = DirectClient(lambda _: {"total": 1, "line": {"count": 2}})
    extra = SearchOptions(candidates=[[RemoveField("Order", "line")]])
    result = search(target_of(Order), rows, client, extra, max_calls=120)
    assert "remove line" in {row.summary for row in result.leaderboard}


@pytest.mark.slow
def test_the_api_works_inside_a_running_event_loop():
    class Reply(BaseModel):
        answer: int
        reasoning: str

    class Better(BaseModel):
        reasoning: str
        answer: int

    world = WORLDS["answer-first"](0)

    async def cell(url):
        where = {"model": MODEL, "api_base": url}
        found = schemalint.optimize(Reply, world.rows(), max_calls=200, **where)
        return found, schemalint.evaluate(Reply, world.rows(), against=[Better], limit=40, **where)

    with SimulatedProvider(world.answer) as provider:
        found, compared = asyncio.run(cell(provider.url))
    assert world.accuracy(found.json_schema) == world.best
    assert compared.results[0].accuracy < 0.5 < compared.results[1].accuracy
    assert [finding.rule for finding in schemalint.lint(Reply)] == ["answer-before-reasoning"]
    assert schemalint.lint(Better) == []

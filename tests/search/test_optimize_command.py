import csv
import json
import random

import pytest

from schemalint.targets.pydantic_class import PydanticTarget
from tests.search.studies import assert_shows, saved_study
from tests.simulated import Fault, SimulatedProvider, schema_in
from tests.worlds import WORLDS


@pytest.mark.parametrize("fault", ["no-reasoning", "answer-first", "position"])
@pytest.mark.slow
def test_a_planted_fault_is_mended_in_the_source(fault, optimize, cli):
    world = WORLDS[fault](0)
    with SimulatedProvider(world.answer) as provider:
        result = optimize(world, provider, "--max-calls", 400)
    assert result["verdict"] == "improved"
    assert result["calls"] == len(provider.requests) <= 400
    assert 0 < result["holdout"]["low"] < result["holdout"]["gain"] < result["holdout"]["high"]

    assert cli("apply", "run", "--yes").exit_code == 0
    written = PydanticTarget.from_spec("app.py:Reply")
    schema = written.model.model_json_schema()
    assert json.dumps(schema) == json.dumps(result["json_schema"])
    assert world.accuracy(schema) == world.best
    assert world.label in written.model.model_fields
    assert cli("check", "app.py").exit_code == 0


@pytest.mark.slow
def test_a_rewrite_that_goes_against_a_rule_can_be_committed(optimize, cli, tmp_path):
    world = WORLDS["no-reasoning"](0)
    world.fields = ["reasoning: str", "answer: int"]
    world.chance = lambda properties: 0.9 if len(properties) == 1 else 0.3
    with SimulatedProvider(world.answer) as provider:
        optimize(world, provider, "--max-calls", 200, "--freeze", "answer")
    cli("apply", "run", "--yes")
    assert "# schemalint: ignore[" in (tmp_path / "app.py").read_text()
    assert cli("check", "app.py").exit_code == 0


@pytest.mark.slow
def test_keeping_the_schema_is_a_normal_result(optimize, tmp_path):
    world = WORLDS["all-equal"](0)
    with SimulatedProvider(world.answer) as provider:
        result = optimize(world, provider, "--max-calls", 90)
    assert (result["verdict"], result["edits"]) == ("keep", [])
    assert len(provider.requests) <= 90
    assert (tmp_path / "run/report.html").is_file()
    assert not (tmp_path / "run/rewrite.patch").exists()


@pytest.mark.slow
def test_a_dry_run_sends_nothing_and_shows_the_first_request(optimize, tmp_path):
    world = WORLDS["no-reasoning"](0)
    with SimulatedProvider(world.answer) as provider:
        preview = optimize(world, provider, "--max-calls", 90, "--dry-run")
        assert provider.requests == []
        assert not (tmp_path / "run").exists()
        optimize(world, provider, "--max-calls", 90)
    assert (preview["calls"], preview["cost"], preview["holdout_items"]) == (90, None, 15)
    assert preview["smallest_confirmable_gain"] == pytest.approx(6 / 15)
    shown, sent = preview["first_request"], provider.requests[0]
    assert set(shown) == set(sent)
    for key in set(sent) - {"model"}:
        assert json.dumps(shown[key]) == json.dumps(sent[key])


@pytest.mark.slow
def test_a_finished_run_costs_nothing_again_and_a_new_one_says_the_items_were_used(optimize):
    world = WORLDS["no-reasoning"](0)
    with SimulatedProvider(world.answer) as provider:
        first = optimize(world, provider, "--max-calls", 90)
        assert optimize(world, provider, "--max-calls", 200) == first
        assert len(provider.requests) == first["calls"]
        second = optimize(world, provider, "--max-calls", 90, "--out", "again")
        changed = optimize(world, provider, "--prompt", "Be brief.", status=2)
    assert (first["holdout_used_before"], second["holdout_used_before"]) == (False, True)
    assert "changed: prompt" in changed


@pytest.mark.slow
def test_the_form_and_order_of_the_data_make_no_difference(optimize, tmp_path):
    world = WORLDS["three-small-gains"](0)
    spec, _ = world.write(tmp_path)
    with (tmp_path / "other.csv").open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, ["answer", "text"], delimiter=";")
        writer.writeheader()
        writer.writerows(random.Random(0).sample(world.rows(), world.items))
    flags = ["--max-calls", 120, "--concurrency", 1]
    with SimulatedProvider(world.answer) as one, SimulatedProvider(world.answer) as other:
        first = optimize(world, one, *flags)
        second = optimize([spec, "other.csv"], other, *flags, "--out", "again")
    assert one.requests == other.requests
    assert (first["edits"], first["holdout"]) == (second["edits"], second["holdout"])


@pytest.mark.slow
def test_spending_stays_under_the_dollar_cap_across_a_resume(optimize):
    world = WORLDS["no-reasoning"](0)
    flags = ["--price", "10,30", "--max-cost", 0.3, "--max-tokens", 100, "--concurrency", 16]
    flags += ["--max-calls", 2000]

    def key_expires(number, _body):
        return Fault(401) if number == 60 else None

    with SimulatedProvider(world.answer, latency=0.02, fault=key_expires) as provider:
        optimize(world, provider, *flags, status=2)
        result = optimize(world, provider, *flags)
    billed = (provider.input_tokens * 10 + provider.output_tokens * 30) / 1e6
    assert 0.15 < billed <= 0.3
    assert result["cost"] == pytest.approx(billed)
    assert result["verdict"] == "improved"


@pytest.mark.slow
def test_a_rejected_candidate_is_dropped_with_the_reason(optimize, tmp_path):
    world = WORLDS["no-reasoning"](0)

    def refuses_one_name(_number, body):
        return Fault(400, "no such name") if "reasoning" in schema_in(body)["properties"] else None

    with SimulatedProvider(world.answer, fault=refuses_one_name) as provider:
        result = optimize(world, provider, "--max-calls", 200)
    rejected = [row for row in result["leaderboard"] if row["status"] == "rejected"]
    assert result["verdict"] == "improved"
    assert "no such name" in rejected[0]["note"]
    assert len(provider.requests) - len(provider.answered) <= 2 * len(rejected)
    study = saved_study(tmp_path / "run")
    assert_shows(study, result)
    assert "no such name" in study.trials[rejected[0]["number"]].user_attrs["rejection"]


@pytest.mark.slow
def test_a_proposer_finds_a_name_that_no_vocabulary_has(optimize, tmp_path):
    world = WORLDS["all-equal"](0)
    world.chance = lambda properties: 0.9 if "parcel_count" in properties else 0.2
    questions = []

    def answer(body):
        if body["model"] == "adviser":
            questions.append(body["messages"][-1]["content"])
            return {"description": "The count.", "name": "parcel_count"}
        return world.answer(body)

    with SimulatedProvider(answer) as provider:
        result = optimize(world, provider, "--proposer", "openai/adviser")
    assert "parcel_count" in result["json_schema"]["properties"]
    assert result["calls"] == len(provider.requests) <= 300
    study = saved_study(tmp_path / "run")
    assert_shows(study, result)
    winner = study.trials[study.user_attrs["winner"]]
    assert winner.params["Reply.answer:name"] == "rename answer to parcel_count"
    stored = json.loads((tmp_path / "run/result.json").read_text())
    held_out = [pair["best"]["input"] for pair in stored["items"]]
    assert not any(f'"{text}"' in question for text in held_out for question in questions)


@pytest.mark.slow
def test_a_candidates_file_is_tried_with_the_rest(optimize, tmp_path):
    world = WORLDS["all-equal"](0)
    world.chance = lambda properties: 0.9 if "tally" in properties else 0.2
    (tmp_path / "mine.toml").write_text(
        '[[candidate]]\nedits = [{ kind = "rename", field = "answer", name = "tally" }]\n'
    )
    with SimulatedProvider(world.answer) as provider:
        result = optimize(world, provider, "--candidates", "mine.toml", "--max-calls", 120)
    assert "tally" in result["json_schema"]["properties"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--max-calls", 89], "need 90"),
        (["--max-cost", 1], "--price"),
        (["--freeze", "anser"], "`answer`"),
        (["--try-mode", "yaml"], "'yaml'"),
        (["--candidates", "absent.toml"], "absent.toml"),
        (["--candidates", "app.py"], "TOML"),
        (["--model", "openai/gpt-4o-mini", "--api-base", ""], "OPENAI_API_KEY"),
    ],
)
def test_bad_usage_is_refused_before_any_call(flags, message, optimize, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    world = WORLDS["no-reasoning"](0)
    with SimulatedProvider(world.answer) as provider:
        assert message in optimize(world, provider, *flags, status=2)
    assert provider.requests == []


def test_too_few_items_are_refused(optimize):
    world = WORLDS["no-reasoning"](0)
    world.items = 29
    with SimulatedProvider(world.answer) as provider:
        assert "29 distinct" in optimize(world, provider, status=2)


@pytest.mark.slow
def test_a_schema_that_the_provider_rejects_stops_the_run(optimize):
    world = WORLDS["no-reasoning"](0)
    with SimulatedProvider(world.answer, fault=lambda *_: Fault(400, "bad schema")) as provider:
        assert "bad schema" in optimize(world, provider, status=2)
    assert len(provider.requests) <= 6


@pytest.mark.slow
def test_an_endpoint_that_is_down_is_named(optimize):
    world = WORLDS["no-reasoning"](0)
    with SimulatedProvider(world.answer) as provider:
        pass
    assert provider.url in optimize(world, provider, status=2)

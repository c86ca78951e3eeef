"""Searches of a simulated agent's tools, through the command line and the API."""

import csv
import json
import random
from pathlib import Path

import pytest

import schemalint
from schemalint.edits import AddField, Describe, DescribeClass, EditRefused, MakeRequired, Rename
from schemalint.errors import SchemalintError
from schemalint.schema.tool_lists import ToolList
from schemalint.search.options import SearchOptions
from schemalint.targets.target import load_target, target_of
from tests.direct import DirectClient, search
from tests.simulated import MODEL, SimulatedProvider
from tests.tool_worlds import SIBLINGS, Agent, tools

PLAIN = ToolList(tools()).tools


def renamed(tool, key):
    return {key if name == "parameters" else name: value for name, value in tool.items()}


FORMS = {
    "OpenAI": tools(),
    "Responses": [{"type": "web_search"}, *({"type": "function", **tool} for tool in PLAIN)],
    "Anthropic": [renamed(tool, "input_schema") for tool in PLAIN],
    "Gemini": [{"functionDeclarations": PLAIN}],
    "Bedrock": [
        {"toolSpec": renamed(t | {"parameters": {"json": t["parameters"]}}, "inputSchema")}
        for t in PLAIN
    ],
    "MCP": {"jsonrpc": "2.0", "result": {"tools": [renamed(t, "inputSchema") for t in PLAIN]}},
}


def write(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.parametrize("form", FORMS)
def test_the_patch_changes_only_the_texts_in_any_form(form, tmp_path):
    path, text = tmp_path / "tools.json", json.dumps(FORMS[form], indent=2) + "\n"
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    target = load_target(str(path))
    edits = [DescribeClass("search_docs", "Manuals."), Describe("arguments", "urgent", "Today.")]
    [(_, new)] = target.changes(edits)
    written = json.loads(new.text)
    listed = written["result"]["tools"] if form == "MCP" else written
    assert json.dumps(listed) == json.dumps(target.variant(edits).json_schema)
    undone = (
        json.dumps(written).replace('"description": "Today.", ', "").replace("Manuals.", "Search.")
    )
    assert undone == json.dumps(FORMS[form])
    assert new.text.count("Today.") == len(PLAIN)


def test_a_shared_description_adds_to_those_that_differ():
    def tool(name, **about):
        return {"name": name, "parameters": {"properties": {"city": {"type": "string", **about}}}}

    target = target_of([tool("a", description="Where to"), tool("b"), {"name": "c"}])
    *both, last = target.variant([Describe("arguments", "city", "No country.")]).json_schema
    texts = [each["parameters"]["properties"]["city"]["description"] for each in both]
    assert (texts, last) == (["Where to. No country.", "No country."], {"name": "c"})


@pytest.mark.parametrize(
    "edit",
    [
        AddField("refund_order", "reasoning", None),
        MakeRequired("arguments", "urgent"),
        Rename("refund_order", "number", "order"),
    ],
)
def test_no_edit_changes_what_a_tool_is_called_with(edit, tmp_path):
    (tmp_path / "tools.json").write_text(json.dumps(tools()))
    for target in (target_of(tools()), load_target(str(tmp_path / "tools.json"))):
        with pytest.raises(EditRefused):
            target.variant([edit])


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(SchemalintError, match="2 tools are called 'refund_order'"):
        target_of([*tools(), tools()[0]])


@pytest.mark.slow
def test_a_search_mends_both_pairs_and_the_gate_holds_them(run):
    agent = Agent(1002)
    Path("tools.json").write_text(json.dumps(FORMS["Anthropic"], indent=2))
    data = write("rows.jsonl", agent.rows())
    with SimulatedProvider(agent.answer) as provider:
        flags = ["--model", MODEL, "--api-base", provider.url, "--yes"]
        # Only a third of the requests bear on the pairs, so the check needs many.
        search = ["optimize", "tools.json", data, *flags, "--out", "run"]
        search += ["--max-calls", 700, "--holdout", 220]
        result, shown = run(*search), run(*search, status=0)
        original = Path("tools.json").read_text()
        run("apply", "run", "--yes", status=0)
        applied = json.loads(Path("tools.json").read_text())
        gate = ["eval", "tools.json", data, *flags, "--limit", 150, "--baseline", "base.json"]
        run(*gate, "--write-baseline", status=0)
        Path("tools.json").write_text(original)
        run(*gate, status=1)
    assert result["verdict"] == "improved"
    assert applied == json.loads(Path("run/schema.json").read_text())
    assert agent.accuracy(applied) > agent.accuracy(tools()) + 0.1
    assert {edit["model"] for edit in result["edits"]} >= set(SIBLINGS)
    assert not any(row["text"] in json.dumps(applied) for row in agent.rows())
    assert "tokens to every request, where they added" in " ".join(shown.split())
    assert "The wrong tool" in shown


@pytest.mark.slow
def test_a_teacher_steers_a_replay_and_a_sheet_confirms_it(run):
    agent = Agent(1002, items=900)
    right = {row["text"]: row for row in agent.rows()}

    def answer(body):
        row = right.get(body["messages"][-1]["content"])
        return (
            [(row["tool"], row["arguments"])] if "teacher" in body["model"] else agent.answer(body)
        )

    def request(text):
        return {
            "model": "simulated",
            "messages": [{"role": "user", "content": text}],
            "tools": tools(),
        }

    data = write("log.jsonl", ({"request": request(text)} for text in right))
    with SimulatedProvider(answer) as provider:
        teacher = ["--teacher", "openai/teacher", "--teacher-api-base", provider.url]
        flags = ["--api-base", provider.url, "--out", "run", "--max-calls", 600, "--yes"]
        taught = run("optimize", data, "--tools", "--replay", *teacher, *flags)
        run("label", "run", "--export", "sheet.csv", "--limit", 30, "--yes", status=0)
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with Path("sheet.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "tool", "arguments"])
        for row in rows:
            label = right[row["request"]]
            writer.writerow([row["id"], label["tool"], json.dumps(label["arguments"])])
    confirmed = run("confirm", "run", "sheet.csv", "--yes")
    assert (taught["verdict"], taught["labelled_by"]) == ("improved", "teacher")
    assert (confirmed["verdict"], confirmed["labelled_by"]) == ("improved", "data")
    assert [each["type"] for each in json.loads(Path("run/schema.json").read_text())] == [
        "function"
    ] * 12


@pytest.mark.slow
def test_one_description_mends_a_parameter_in_every_tool():
    cities, names = (
        ["Oslo", "Rome", "Lima", "Kyiv", "Bern", "Riga"],
        ["weather", "hotels", "trains"],
    )
    fields = {"city": {"type": "string"}, "nights": {"type": "integer"}}
    listed = [
        {"name": name, "parameters": {"type": "object", "properties": fields}} for name in names
    ]
    dice, words = (
        random.Random(0),
        ["soon", "now", "cheap", "nice", "please", "again", "maybe", "first", "kindly", "later"],
    )
    rows = {
        f"{names[n % 3]} in {cities[n % 5]} {dice.sample(words, 4)}": (
            names[n % 3],
            {"city": cities[n % 5]},
        )
        for n in range(300)
    }

    def answer(body):
        if (text := body["messages"][-1]["content"]) not in rows:
            return {"description": "Think about it."}
        name, given = rows[text]
        own = ToolList(body["tools"]).tools[names.index(name)]["parameters"]["properties"]
        suffix = "" if "before a comma" in own["city"].get("description", "") else ", Europe"
        guess = {} if "Leave it out" in own["nights"].get("description", "") else {"nights": 1}
        return [(name, {"city": given["city"] + suffix, **guess})]

    data = [{"text": text, "tool": name, "arguments": x} for text, (name, x) in rows.items()]
    result = search(target_of(listed), data, DirectClient(answer))
    assert {edit.path for edit in result.edits} == {"arguments.city", "arguments.nights"}
    assert (result.holdout.baseline, result.holdout.best) == (0.5, 1)
    frozen = SearchOptions(freeze=["hotels.city"])
    result = search(target_of(listed), data, DirectClient(answer), frozen)
    assert not any(edit.field == "city" for row in result.leaderboard for edit in row.edits)


@pytest.mark.slow
def test_the_objective_cost_shortens_a_bloated_list():
    agent, listed = Agent(), tools()
    right = {row["text"]: [(row["tool"], row["arguments"])] for row in agent.rows()}
    for tool in listed:
        tool["function"]["description"] += " This is a powerful tool. Always use it with care." * 4
    client = DirectClient(lambda body: right[body["messages"][-1]["content"]])
    result = search(target_of(listed), agent.rows(), client, SearchOptions(objective="cost"))
    assert (result.verdict, result.json_schema) == ("improved", tools())


@pytest.mark.slow
def test_a_list_written_by_hand_is_tried():
    agent, better = Agent(1002), tools()
    better[0]["function"]["description"] = "A reimbursement, repayment or chargeback."
    with SimulatedProvider(agent.answer) as provider:
        result = schemalint.optimize(
            tools(),
            agent.rows(),
            model=MODEL,
            api_base=provider.url,
            against=[better],
            max_calls=160,
        )
    [row] = [row for row in result.leaderboard if row.origin == "user"]
    assert target_of(tools()).variant(row.edits).json_schema == better


@pytest.mark.slow
@pytest.mark.parametrize("unused", [[], ["set_ticket"]])
def test_no_limit_reaches_a_tool_that_has_no_rows(unused):
    fields = {"status": {"type": "string"}, "id": {"type": "string"}}
    listed = [
        {"name": name, "parameters": {"type": "object", "properties": fields}}
        for name in ["list_orders", "list_parcels", *unused]
    ]

    def tool(number):
        return listed[number % 2]["name"]

    def answer(body):
        number = int(body["messages"][-1]["content"].split()[-1])
        return [(tool(number), {"status": "not sent yet", "id": f"#{number}"})]

    rows = [
        {"text": f"Case {n}", "tool": tool(n)}
        | {"arguments": {"status": ["open", "done", "late"][n % 3], "id": str(n)}}
        for n in range(150)
    ]
    result = search(target_of(listed), rows, DirectClient(answer), SearchOptions(proposer="none"))
    kinds = {edit.kind for row in result.leaderboard for edit in row.edits}
    assert kinds == ({"describe"} if unused else {"describe", "narrow", "pattern"})

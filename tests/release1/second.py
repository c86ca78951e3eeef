"""The project and the commands of the runs that the second release stored."""

import csv
import json
import random
from contextlib import chdir
from pathlib import Path

from tests.release1 import shop
from tests.release1.commands import imported
from tests.simulated import MODEL

SERVICE = """\
import json, os, urllib.request

from shop.tickets import Ticket


def route(text):
    described = {"name": "Ticket", "schema": Ticket.model_json_schema()}
    body = {"model": "simulated", "messages": [{"role": "user", "content": text}]}
    body["response_format"] = {"type": "json_schema", "json_schema": described}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode())) as got:
        return Ticket.model_validate_json(json.load(got)["choices"][0]["message"]["content"])
"""
WORDS = "parcel invoice refund courier receipt warranty voucher locker crate label depot stamp"
FLAGS = "--yes --output-format json"
TICKETS = f"shop/tickets.py:Ticket varied.csv {FLAGS}"
BUILT = f"{TICKETS} --model {MODEL}"
CALL = f"{TICKETS} --call shop/service.py:route"
SEARCH = "--candidates candidates.toml --max-calls 150 --proposer none"
COMMANDS = {
    "built": f"optimize {BUILT} {SEARCH} --shots 1 --prompt Route. --out built",
    "call": f"optimize {CALL} {SEARCH} --out call",
    "call-default": f"optimize {CALL} {SEARCH} --seed 1",
    "replay": f"optimize shop/tickets.py:Ticket log.jsonl --replay {FLAGS} {SEARCH} --out replay",
    "call-grid": f"eval {CALL} --limit 12",
    "gate": f"eval {BUILT} --limit 30 --baseline gate.json --out gate",
    "labelled": f"eval shop/tickets.py:Ticket bare.csv {FLAGS} --model {MODEL} --limit 30"
    " --against shop/tickets.py:ReasonedTicket --out labelled",
    "stopped": f"optimize {CALL} {SEARCH} --concurrency 1 --out stopped",
}
GATE = f"eval shop/tickets.py:Tally counts.jsonl {FLAGS} --model {MODEL} --limit 30 --baseline"
# These follow the command of the same name.
LATER = {
    "call": f"confirm call --limit 10 {FLAGS}",
    "labelled": f"confirm labelled sheet.csv {FLAGS}",
}


def write_project(folder):
    """The first release's project, with a service, a log, and rows that are not near copies."""
    shop.write_project(folder)
    (folder / "shop/service.py").write_text(SERVICE)
    rows = [
        {
            "text": f"Case {n}: {' '.join(random.Random(n).sample(WORDS.split(), 7))}",
            "team": shop.TEAMS[n % 3],
            "customer.orders": n,
        }
        for n in range(300)
    ]
    write_csv(folder / "varied.csv", rows)
    write_csv(folder / "bare.csv", [{"text": row["text"]} for row in rows])
    with chdir(folder), imported("shop.tickets") as tickets:
        schema = tickets.Ticket.model_json_schema()
    lines = (json.dumps(logged(row, schema)) + "\n" for row in rows[:90])
    (folder / "log.jsonl").write_text("".join(lines))
    return folder


def logged(row, schema):
    request = {"model": "simulated", "messages": [{"role": "user", "content": row["text"]}]}
    described = {"name": "Ticket", "schema": schema}
    request["response_format"] = {"type": "json_schema", "json_schema": described}
    return {"request": request, "team": row["team"]}


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def fill_in(sheet):
    rows = list(csv.DictReader(Path(sheet).read_text("utf-8-sig").splitlines()))
    for row in rows:
        case = shop.case_of({"messages": [{"role": "user", "content": row["text"]}]})
        row["team"] = shop.TEAMS[case % 3]
    write_csv(Path(sheet), rows)

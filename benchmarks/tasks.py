"""The tasks of the real-model benchmarks: rows to search on, and others left untouched."""

import csv
import json
import random
import runpy
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).parents[1] / "examples"
OUT = Path(".schemalint", "benchmarks")
SEED = 0
UNTOUCHED = 200
MOST_SLOTS = 2
GRANITE = "local/ibm-granite/granite-3.3-2b-instruct"
GRANITE_UNTOUCHED = 150
# Banking77's intents about getting a card. They were chosen by their names, before any run.
CARD_INTENTS = [
    "card_arrival",
    "card_delivery_estimate",
    "card_linking",
    "get_disposable_virtual_card",
    "get_physical_card",
    "getting_spare_card",
    "getting_virtual_card",
    "order_physical_card",
]
HEADER = "from typing import Literal\n\nfrom pydantic import BaseModel, Field\n\n\n"
Row = dict[str, Any]


@dataclass(frozen=True)
class Task:
    source: str
    class_name: str
    prompt: str
    rows: list[Row]
    untouched: list[Row]
    calls: int
    max_tokens: int | None = None
    model: str = "local"
    api_base: str | None = None
    seed: int = SEED  # of the search
    store: Path = OUT / "replies"


def _read(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def _made_by(script: str, *arguments: object) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.jsonl")
        subprocess.run([sys.executable, EXAMPLES / script, *map(str, arguments), path], check=True)
        return _read(path)


def _maths(rows: list[Row], untouched: list[Row], calls: int) -> Task:
    source, prompt = ((EXAMPLES / "arithmetic" / f).read_text() for f in ("solve.py", "prompt.txt"))
    return Task(source, "Solution", prompt.strip(), rows, untouched, calls)


def arithmetic(_data: Path) -> Task:
    rows = _made_by("arithmetic/generate.py", "--count", 150, "--seed", SEED)
    more = _made_by("arithmetic/generate.py", "--count", 2 * UNTOUCHED, "--seed", SEED + 1)
    asked = {row["question"] for row in rows}
    return _maths(rows, [row for row in more if row["question"] not in asked][:UNTOUCHED], 300)


def gsm8k(data: Path) -> Task:
    """A search alone, with no untouched rows."""
    rows = _made_by("gsm8k/convert.py", "--count", 60, data / "gsm8k" / "test.jsonl")
    return replace(_maths(rows, [], 90), max_tokens=200)


def _snips(data: Path, label: str) -> list[Row]:
    labels = {row["text"]: row[label] for row in _read(data / "snips" / "validate.jsonl")}
    rows = [{"text": text, label: value} for text, value in labels.items()]
    random.Random(SEED).shuffle(rows)
    return rows


def intents(data: Path) -> Task:
    rows = _snips(data, "intent")
    labels = sorted({row["intent"] for row in rows})
    source = f"{HEADER}class Classification(BaseModel):\n    intent: Literal{labels}\n"
    prompt = "Classify the user's request."
    return Task(source, "Classification", prompt, rows[UNTOUCHED:], rows[:UNTOUCHED], 350)


def _slots(rows: list[Row], bound: str = "") -> Task:
    names = sorted({slot["name"] for row in rows for slot in row["slots"]})
    source = (
        f"{HEADER}class Slot(BaseModel):\n    name: Literal{names}\n    value: str\n\n\n"
        f"class Extraction(BaseModel):\n    slots: list[Slot]{bound}\n"
    )
    prompt = "Extract the details of the user's request."
    return Task(source, "Extraction", prompt, rows[UNTOUCHED:], rows[:UNTOUCHED], 180, 150)


def slots(data: Path) -> Task:
    """Short lists only: with no bound, the 360M model adds slots until it is cut off."""
    rows = [row for row in _snips(data, "slots") if len(row["slots"]) <= MOST_SLOTS]
    return _slots(rows, f" = Field(max_length={MOST_SLOTS})")


def on_granite(task: Task, rows: list[Row], calls: int, max_tokens: int) -> Task:
    untouched, rows = rows[:GRANITE_UNTOUCHED], rows[GRANITE_UNTOUCHED:]
    return replace(
        task, rows=rows, untouched=untouched, calls=calls, max_tokens=max_tokens, model=GRANITE
    )


def banking(data: Path) -> Task:
    with (data / "banking77" / "test.csv").open(encoding="utf-8", newline="") as file:
        found = {row["text"].strip(): row["category"] for row in csv.DictReader(file)}
    rows = [
        {"text": text, "intent": label} for text, label in found.items() if label in CARD_INTENTS
    ]
    random.Random(SEED).shuffle(rows)
    source = f"{HEADER}class Classification(BaseModel):\n    intent: Literal{CARD_INTENTS}\n"
    task = Task(source, "Classification", "Classify the bank customer's message.", [], [], 0)
    return on_granite(task, rows, 500, 300)


def extraction(data: Path) -> Task:
    rows = _snips(data, "slots")
    return on_granite(_slots(rows), rows, 300, 300)


def reasoning(data: Path) -> Task:
    rows = _made_by(
        "gsm8k/convert.py", "--count", 2 * GRANITE_UNTOUCHED, data / "gsm8k" / "test.jsonl"
    )
    rows = [{key: row[key] for key in ("question", "answer")} for row in rows]
    return on_granite(_maths([], [], 0), rows, 200, 400)


def _fields(folder: Path, class_name: str) -> Task:
    """The first 100 rows are untouched, and the next 240 are searched. The rest are free to use."""
    rows, schemas = _read(folder / "items.jsonl"), folder / "schemas.py"
    source, prompt = schemas.read_text(encoding="utf-8"), runpy.run_path(str(schemas))["PROMPT"]
    return Task(source, class_name, prompt, rows[100:340], rows[:100], 300, 300, GRANITE)


def restaurants(data: Path) -> Task:
    return _fields(data / "restaurants", "Venue")


def adverse_events(data: Path) -> Task:
    return _fields(data / "adverse_events", "AdverseEvent")


TASKS = {
    task.__name__: task
    for task in (
        restaurants,
        adverse_events,
        banking,
        extraction,
        reasoning,
        arithmetic,
        intents,
        slots,
        gsm8k,
    )
}

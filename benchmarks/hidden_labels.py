"""From unlabelled rows to an applied rewrite, on SNIPS intents with their labels hidden.

python -m benchmarks.hidden_labels DATA_DIR

DATA_DIR holds snips/validate.jsonl. The set's own labels stand in for the person. The interval
from `confirm` is then compared with the gain that all the labels give, on the rows that the search
did not read. The same command resumes.
"""

import argparse
import csv
import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from schemalint.data.groups import input_digest
from schemalint.data.item import Item

SEED = 0
PROMPT = "Classify the user's request."
SPEC = "intents.py:Classification"


def schemalint(folder: Path, *arguments: object) -> str:
    print("schemalint", *arguments, flush=True)
    command, started = [sys.executable, "-m", "schemalint", *map(str, arguments)], time.monotonic()
    done = subprocess.run([*command, "--yes"], cwd=folder, stdout=subprocess.PIPE, check=True)
    print(f"  took {time.monotonic() - started:.0f} s", flush=True)
    return done.stdout.decode()


def step(folder: Path, name: str, *arguments: object) -> dict[str, Any]:
    """A command's JSON, which is kept so that a finished step is not run again."""
    if not (path := folder / f"{name}.json").exists():
        path.write_text(schemalint(folder, *arguments, "--output-format", "json"))
    return json.loads(path.read_text())


def write_rows(path: Path, rows: list[dict[str, str]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def prepare(folder: Path, data: Path, count: int) -> dict[str, str]:
    lines = (data / "snips" / "validate.jsonl").read_text(encoding="utf-8").splitlines()
    truth = {" ".join(row["text"].split()): row["intent"] for row in map(json.loads, lines)}
    texts = random.Random(SEED).sample(sorted(truth), count)
    folder.mkdir(parents=True, exist_ok=True)
    write_rows(folder / "logs.jsonl", [{"text": text} for text in texts])
    if not (folder / "original.py").exists():
        (folder / "original.py").write_text(
            "from typing import Literal\n\nfrom pydantic import BaseModel\n\n\n"
            f"class Classification(BaseModel):\n    intent: Literal{sorted(set(truth.values()))}\n"
        )
        shutil.copy(folder / "original.py", folder / "intents.py")
    return {text: truth[text] for text in texts}


def fill_in(sheet: Path, truth: dict[str, str]) -> None:
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"intent": truth[row["text"]]} for row in csv.DictReader(file)]
    write_rows(sheet.with_name("filled.jsonl"), rows)


def points(figures: dict[str, Any]) -> str:
    return "{:+.1f} points ({:+.1f} to {:+.1f})".format(
        *(100 * figures[name] for name in ("gain", "low", "high"))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path(".schemalint/benchmarks/hidden-labels"))
    parser.add_argument("--model", default="local")
    parser.add_argument("--teacher", default="local/ibm-granite/granite-3.3-2b-instruct")
    parser.add_argument("--api-base")
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--max-calls", type=int, default=330)
    arguments = parser.parse_args()
    folder, truth = arguments.out, prepare(arguments.out, arguments.data, arguments.rows)
    asking = ["--model", arguments.model, "--prompt", PROMPT, "--seed", SEED]
    asking += ["--api-base", arguments.api_base] if arguments.api_base else []

    search = ["--teacher", arguments.teacher, "--max-calls", arguments.max_calls, "--out", "run"]
    taught = step(folder, "taught", "optimize", SPEC, "logs.jsonl", *asking, *search)
    print(f"Agreement with the teacher: {points(taught['holdout'])}, {taught['teacher']}")
    if taught["challenger"] is None:
        sys.exit("No candidate beat the original, so there is nothing to label.")
    if not (folder / "searched.json").exists():
        read = json.loads((folder / "run" / "result.json").read_text())["used_inputs"]
        (folder / "searched.json").write_text(json.dumps(read))
    if not (folder / "filled.jsonl").exists():
        print(schemalint(folder, "label", "run", "--export", "sheet.csv"))
        fill_in(folder / "sheet.csv", truth)
    result = step(folder, "confirmed", "confirm", "run", "filled.jsonl")
    holdout = result["holdout"]
    print(f"Verdict: {result['verdict']}, {points(holdout)}, {holdout['disagreements']}")
    print(schemalint(folder, "apply", "run"))
    if result["verdict"] != "improved":
        sys.exit("Nothing was applied, so there is no rewrite to score on all the labels.")

    searched = set(json.loads((folder / "searched.json").read_text()))
    rest = [text for text in truth if input_digest(Item(text, {})) not in searched]
    write_rows(folder / "labelled.jsonl", [{"text": t, "intent": truth[t]} for t in rest])
    both = ["original.py:Classification", "labelled.jsonl", "--against", SPEC]
    before, after = step(folder, "all", "eval", *both, *asking, "--out", "all")["results"]
    gain = after["comparison"]
    inside = "inside" if holdout["low"] <= gain["gain"] <= holdout["high"] else "OUTSIDE"
    print(
        f"All {len(rest)} labels: {before['accuracy']:.1%} to {after['accuracy']:.1%}, "
        f"{points(gain)}, which is {inside} the interval from "
        f"{holdout['disagreements']['labelled']} labels."
    )


if __name__ == "__main__":
    main()

"""Does the order of a verdict and its explanation matter to a model that thinks first?

python -m benchmarks.thinking DATA_DIR

DATA_DIR holds answer_judge/. SmolLM3 judges its first 60 rows with the verdict first and with the
explanation first, with thinking off and on. The same command resumes.
"""

import argparse
import json
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Any

MODEL = "local/HuggingFaceTB/SmolLM3-3B"
ITEMS = 60
EFFORTS = {"off": "none", "on": "minimal"}
WORK = Path(".schemalint", "benchmarks", "thinking")
SCHEMAS = {
    "verdict_first.py": ("correct: bool", "explanation: str"),
    "explanation_first.py": ("explanation: str", "correct: bool"),
}


def evaluate(data: Path, effort: str) -> list[dict[str, Any]]:
    """The two orders' cells. Both classes have one name, so only the order differs."""
    rows = (data / "items.jsonl").read_text(encoding="utf-8").splitlines()[:ITEMS]
    (WORK / "items.jsonl").write_text("\n".join(rows), encoding="utf-8")
    for name, fields in SCHEMAS.items():
        lines = ["from pydantic import BaseModel\n\n\nclass Verdict(BaseModel):", *fields]
        (WORK / name).write_text("\n    ".join(lines) + "\n")
    first, second = (f"{WORK / name}:Verdict" for name in SCHEMAS)
    command = [sys.executable, "-m", "schemalint", "eval", first, WORK / "items.jsonl"]
    command += ["--against", second, "--model", MODEL, "--reasoning-effort", effort]
    command += ["--prompt", runpy.run_path(str(data / "schemas.py"))["PROMPT"]]
    command += ["--out", WORK / effort, "--output-format", "json", "--yes"]
    return json.loads(subprocess.check_output(command))["results"]


def accuracy(cell: dict[str, Any]) -> str:
    low, high = cell["intervals"]["accuracy"]
    return f"{cell['accuracy']:.1%} ({low:.0%} to {high:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data / "answer_judge"
    WORK.mkdir(parents=True, exist_ok=True)
    print("| Thinking | Verdict first | Explanation first | Gain, in points |\n|---|---|---|---|")
    for name, effort in EFFORTS.items():
        first, second = evaluate(data, effort)
        gain, low, high = (second["comparison"][key] * 100 for key in ("gain", "low", "high"))
        lead = f"{gain:+.1f} ({low:+.0f} to {high:+.0f})"
        print(f"| {name} | {accuracy(first)} | {accuracy(second)} | {lead} |", flush=True)


if __name__ == "__main__":
    main()

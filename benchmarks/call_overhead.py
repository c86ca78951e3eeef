"""What `--call` adds to a request, in CPU time, and how often it imports the project.

    python -m benchmarks.call_overhead [--calls N]

The function asks a simulated provider on loopback through OpenAI's SDK. It runs in a plain loop,
and through all of `eval --call --concurrency 1`, whose worker's time is counted too. Each is timed
for N and for 3N rows, so that starting up cancels out. The provider's time is in neither figure.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.calls.provider import SCHEMA, Provider

SERVICE = """
import os, sys, time
# Nobody waits for a forked worker, so it has to report its own time.
is_fork = "openai" in sys.modules
from openai import OpenAI
from schemas import Reply

client = OpenAI()
clock = os.open(f"{os.getpid()}.cpu", os.O_CREAT | os.O_WRONLY)
with open("imports.log", "a") as log:
    print(hash(str(Reply.model_json_schema())), file=log)

def solve(text):
    said = [{"role": "user", "content": text}]
    got = client.chat.completions.parse(model="gpt-4o-mini", messages=said, response_format=Reply)
    if is_fork:
        os.pwrite(clock, f"{time.process_time():20}".encode(), 0)
    return got.choices[0].message.parsed
"""
LOOP = """
import json, service
for line in open("rows.jsonl"):
    service.solve(json.loads(line)["text"])
"""
COMMAND = ["-m", "schemalint"]
MEASURED = ["schemas.py:Reply", "rows.jsonl", "--call", "service.py:solve", "--yes"]


def run(arguments: list[str], rows: int, folder: Path) -> float:
    """The CPU seconds of a command and of its workers, on a new project."""
    folder.mkdir()
    (folder / "schemas.py").write_text(SCHEMA)
    (folder / "service.py").write_text(SERVICE)
    lines = (json.dumps({"text": f"Case {n}", "answer": 100 + n}) + "\n" for n in range(rows))
    (folder / "rows.jsonl").write_text("".join(lines))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    forks = sum(float(file.read_text() or 0) for file in folder.glob("*.cpu"))
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before + forks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=500)
    calls = parser.parse_args().calls
    with Provider() as provider, tempfile.TemporaryDirectory() as scratch:
        os.environ.update(OPENAI_BASE_URL=f"{provider.url}/v1", OPENAI_API_KEY="simulated")
        os.environ["XDG_STATE_HOME"] = scratch
        each = {}
        for name, arguments in {
            "loop": ["-c", LOOP],
            "eval": [*COMMAND, "eval", *MEASURED, "--concurrency", "1"],
        }.items():
            few, many = (run(arguments, n, Path(scratch, f"{name}{n}")) for n in (calls, 3 * calls))
            each[name] = (many - few) / (2 * calls) * 1000
        search = Path(scratch, "search")
        run([*COMMAND, "optimize", *MEASURED, "--out", "run"], 150, search)
        imports = (search / "imports.log").read_text().split()
        raced = len(json.loads((search / "run/result.json").read_text())["leaderboard"])
    print(f"the function alone  {each['loop']:5.2f} ms of CPU a request")
    print(f"through eval --call {each['eval']:5.2f} ms")
    print(f"our own             {each['eval'] - each['loop']:5.2f} ms")
    print(f"a search of {raced} candidates: {len(imports)} imports of {len(set(imports))} schemas")


if __name__ == "__main__":
    main()

"""Time `schemalint check` on large logs of requests: python -m benchmarks.log_speed"""

import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

REQUESTS = 100_000


def request(number: int, system: str = "Route the ticket.", label: str = "other") -> dict[str, Any]:
    fields = {"verdict": {"enum": ["billing", label]}, "reasoning": {"type": "string"}}
    fields |= {f"detail_{n}": {"type": "string", "description": f"Detail {n}."} for n in range(6)}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    text = f"Ticket {number}. " + "My invoice is wrong. " * 50
    return {
        "model": "gpt-4.1-mini",
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": text}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
    }


LOGS: dict[str, Callable[[int], dict[str, Any]]] = {
    "one schema and prompt": request,
    "a new prompt and label in each": lambda n: request(n, f"Customer {n}.", f"team_{n}"),
}


def main() -> None:
    for name, make in LOGS.items():
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "log.jsonl")
            with log.open("w") as file:
                file.writelines(json.dumps({"request": make(n)}) + "\n" for n in range(REQUESTS))
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            command = [sys.executable, "-m", "schemalint", "check", log, "--output-format", "json"]
            findings = json.loads(subprocess.run(command, capture_output=True).stdout)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
            seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
            print(
                f"{name}: {log.stat().st_size / 1e6:.0f} MB, {seconds:.1f} s of CPU, "
                f"at most {after.ru_maxrss / 1024:.0f} MB of memory, "
                f"counts {[finding['count'] for finding in findings]}"
            )


if __name__ == "__main__":
    main()

"""Time `schemalint check` beside Ruff and flake8, and as its input grows.

    python -m benchmarks.lint_speed PACKAGE_DIR [--runs N] [--only PART]

PACKAGE_DIR is a large package, such as litellm's. It is copied to a temporary project. This needs
Linux, with ruff, flake8 and flake8-pydantic on PATH or beside this Python.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.lint_shapes import SHAPES, common_name

RUFF = ("ruff", "check", "--no-cache", "--isolated", ".")
CHECK = ("schemalint", "check")
CHANGED_FILES = 9  # drawn with a fixed seed


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # of the largest process


def run(folder: Path, program: str, *arguments: str) -> Cost:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    found = shutil.which(program, path=path) or sys.exit(f"install {program} first")
    quiet = subprocess.DEVNULL
    start = time.perf_counter()
    process = subprocess.Popen([found, *arguments], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{program} {' '.join(arguments)} exited with {process.returncode}")
    wall = time.perf_counter() - start
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def compare(label: str, ours: Cost, other: Cost, target: float | None = None) -> None:
    wall = f"{ours.wall:5.2f} / {other.wall:5.2f} s wall = {ours.wall / other.wall:5.2f}"
    cpu = f"{ours.cpu:5.2f} / {other.cpu:5.2f} s CPU = {ours.cpu / other.cpu:5.2f}"
    goal = f"  target {target:g}" if target else ""
    print(f"{label:<50}{wall}   {cpu}  {ours.megabytes:4.0f} MB{goal}", flush=True)


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in {"pyproject.toml": "", **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return folder


class Benchmark:
    def __init__(self, package: Path, scratch: Path, runs: int) -> None:
        self.scratch, self.runs = scratch, runs
        os.environ["SCHEMALINT_CACHE_DIR"] = str(scratch / "cache")
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        paths = sorted(package.rglob("*.py"))
        self.texts = {str(p.relative_to(package.parent)): p.read_text("utf-8") for p in paths}
        self.tree = write(scratch / "tree", self.texts)
        small = write(scratch / "small", common_name(1))
        run(small, *CHECK, "--fix")  # compiles the bytecode, as an installer does
        run(small, "flake8")

    def repeated(self, once: Callable[[], Cost]) -> Cost:
        return median(once() for _ in range(self.runs))

    def first_run(self, *arguments: str) -> Cost:
        shutil.rmtree(self.scratch / "cache", ignore_errors=True)
        return run(self.tree, *CHECK, *arguments)

    def edit(self, name: str) -> None:
        with (self.tree / name).open("a", encoding="utf-8") as stream:
            stream.write(f"\n\ndef added_{time.time_ns()}(value):\n    return value\n")

    def cold(self) -> None:
        ruff = self.repeated(lambda: run(self.tree, *RUFF))
        check = self.repeated(self.first_run)
        compare(f"{len(self.texts)} files, an empty cache / Ruff", check, ruff, 2)
        compare("--no-cache / Ruff", self.repeated(lambda: self.first_run("--no-cache")), ruff, 2)
        compare("--fix / check, an empty cache", self.first_run("--fix"), check, 3)
        write(self.tree, self.texts)

    def warm(self) -> None:
        ruff = self.repeated(lambda: run(self.tree, *RUFF))
        self.first_run()
        compare("no file changed / Ruff", self.repeated(lambda: run(self.tree, *CHECK)), ruff)
        names = random.Random(0).sample(sorted(self.texts), CHANGED_FILES)
        largest = max(self.texts, key=lambda name: len(self.texts[name]))
        trees, files = [], []
        for name in [*names, largest]:
            self.edit(name)
            files.append((run(self.tree, *CHECK, name), run(self.tree, "flake8", name)))
            self.edit(name)  # The run on the file has brought the cache up to date.
            trees.append(run(self.tree, *CHECK))
        compare("one file changed, the tree / Ruff: median", median(trees[:-1]), ruff, 0.5)
        compare("  the slowest", max(trees[:-1]), ruff)
        compare("  when the largest file changed", trees[-1], ruff)
        by_ratio = sorted(files[:-1], key=lambda pair: pair[0].wall / pair[1].wall)
        compare("that file alone / flake8: median", *by_ratio[CHANGED_FILES // 2], 2)
        compare("  the slowest", *by_ratio[-1])
        compare("  the largest file", *files[-1])
        write(self.tree, common_name(0))
        staged = self.repeated(lambda: run(self.tree, *CHECK, "app.py"))
        flake8 = self.repeated(lambda: run(self.tree, "flake8", "app.py"))
        compare("  a new file of five lines, with a class Response", staged, flake8)

    def growth(self) -> None:
        for number, (label, (files, size, checked)) in enumerate(SHAPES.items()):
            folders = (write(self.scratch / f"{number}-{n}", files(n)) for n in (size, size // 10))
            large, small = (run(folder, *CHECK, "--no-cache", checked) for folder in folders)
            compare(f"{label}, {size} / {size // 10}", large, small, 15)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = ["cold", "warm", "growth"]
    parser.add_argument("package", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(args.package.resolve(), Path(scratch), args.runs)
        for part in [args.only] if args.only else parts:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()

"""Time `schemalint check` beside Ruff and flake8, and `schemalint server` after an edit.

    python -m benchmarks.lint_speed PACKAGE_DIR [--runs N] [--only PART ...]

PACKAGE_DIR is a large package, such as litellm's. It is copied to a temporary project. This needs
Linux, with ruff, flake8 and flake8-pydantic on PATH or beside this Python. The parts `fix` and
`growth` run only when they are named.
"""

import argparse
import asyncio
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from benchmarks.lint_shapes import SHAPES, common_name

RUFF = ("ruff", "check", "--no-cache", "--isolated", ".")
CHECK = ("schemalint", "check")
CHANGED_FILES = 9  # So many files, and so many schemas, are drawn with a fixed seed.
ANSWER, REASONING = "    answer: int\n", "    reasoning: str\n"
NEW_CALL = """

from openai import OpenAI
from pydantic import BaseModel


class AddedReply(BaseModel):
{}

def added_call(text):
    return OpenAI().responses.parse(input=text, text_format=AddedReply)
"""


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


def with_comment(text: str, line: int) -> str:
    """Change the text of one line, and nothing of its meaning."""
    lines = text.split("\n")
    lines[line - 1] += "" if lines[line - 1].endswith("\\") else f"  # {time.time_ns()}"
    return "\n".join(lines)


class Editor:
    """It sends texts to a server, and times the findings that come back."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.version = folder, 0
        self.client = LanguageClient("benchmark", "1")
        self.published: asyncio.Queue[lsp.PublishDiagnosticsParams] = asyncio.Queue()
        self.client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda params: self.published.put_nowait(params)
        )
        self.findings = 0

    async def start(self) -> None:
        await self.client.start_io(sys.executable, "-m", "schemalint", "server", cwd=self.folder)
        params = lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=self.folder.as_uri())
        await self.client.initialize_async(params)
        self.client.initialized(lsp.InitializedParams())

    async def stop(self) -> None:
        await self.client.shutdown_async(None)
        self.client.exit(None)
        await self.client.stop()

    async def send(self, name: str, text: str, is_new: bool = False) -> Cost:
        uri, self.version = (self.folder / name).as_uri(), self.version + 1
        process = Path(f"/proc/{self.client._server.pid}")

        def cpu() -> float:
            threads = process.glob("task/*/schedstat")
            return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

        await asyncio.sleep(0.1)  # Nobody types faster.
        used, start = cpu(), time.perf_counter()
        if is_new:
            item = lsp.TextDocumentItem(uri, "python", self.version, text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        else:
            document = lsp.VersionedTextDocumentIdentifier(self.version, uri)
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(
                lsp.DidChangeTextDocumentParams(document, [change])
            )
        while (published := await self.published.get()).version != self.version:
            pass
        wall, self.findings = time.perf_counter() - start, len(published.diagnostics)
        pages = int((process / "statm").read_text().split()[1])
        return Cost(wall, cpu() - used, pages * os.sysconf("SC_PAGE_SIZE") / 2**20)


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

    def drawn(self) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
        """Return some lines of any files, and the first lines of some schemas."""
        draw = random.Random(0)
        names = draw.sample(sorted(self.texts), CHANGED_FILES)
        lines = [(name, draw.randint(1, self.texts[name].count("\n") or 1)) for name in names]
        command = [sys.executable, "-m", "schemalint", "list", "--output-format", "json"]
        rows = json.loads(subprocess.run(command, cwd=self.tree, capture_output=True).stdout)
        schemas = [(row["path"], row["line"]) for row in rows if row["kind"] != "unresolved"]
        return lines, draw.sample(schemas, min(CHANGED_FILES, len(schemas)))

    def edits(self) -> Iterator[tuple[str, str, str]]:
        """Yield each kind of edit, with a file and its new text."""
        lines, schemas = self.drawn()
        largest = max(self.texts, key=lambda name: len(self.texts[name]))
        function = "\n\ndef added_function(value):\n    return value\n"
        call = NEW_CALL.format(ANSWER + REASONING)
        for name, _ in lines:
            yield "a new function", name, self.texts[name] + function
        for name, line in schemas[:5]:
            yield "a changed schema", name, with_comment(self.texts[name], line)
        for name, _ in lines[:3]:
            yield "a new schema and its call", name, self.texts[name] + call
        yield "a new file with those", "app.py", call
        yield "a new function in the largest file", largest, self.texts[largest] + function

    def cold(self) -> None:
        ruff = self.repeated(lambda: run(self.tree, *RUFF))
        one = min(self.texts, key=lambda name: len(self.texts[name]))
        check = self.repeated(self.first_run)
        compare(f"{len(self.texts)} files, an empty cache / Ruff", check, ruff, 2)
        compare("one file, an empty cache / its tree", self.first_run(one), check, 1)

    def fix(self) -> None:
        check = self.first_run()
        compare("--fix / check, an empty cache", self.first_run("--fix"), check, 3)
        write(self.tree, self.texts)

    def warm(self) -> None:
        """Each run starts from the cache of the unchanged tree, with one file changed."""
        ruff = run(self.tree, *RUFF)
        run(self.tree, *CHECK)
        compare("no file changed / Ruff", self.repeated(lambda: run(self.tree, *CHECK)), ruff)
        cache, kept = self.scratch / "cache", self.scratch / "kept"
        shutil.copytree(cache, kept)
        trees, files = defaultdict(list), defaultdict(list)
        for kind, name, text in list(self.edits()):
            (self.tree / name).write_text(text, encoding="utf-8")
            files[kind].append((run(self.tree, *CHECK, name), run(self.tree, "flake8", name)))
            shutil.copytree(kept, cache, dirs_exist_ok=True)
            trees[kind].append(run(self.tree, *CHECK))
            shutil.copytree(kept, cache, dirs_exist_ok=True)
            (self.tree / name).unlink()
            write(self.tree, {name: self.texts[name]} if name in self.texts else {})
        for kind, pairs in files.items():
            pairs.sort(key=lambda pair: pair[0].wall / pair[1].wall)
            print(f"{kind} ({len(pairs)})")
            compare("  the tree / Ruff: median", median(trees[kind]), ruff, 0.5)
            compare("  that file alone / flake8: median", *pairs[len(pairs) // 2], 2)
            if pairs[1:]:
                compare("  the tree / Ruff: worst", max(trees[kind]), ruff)
                compare("  that file alone / flake8: worst", *pairs[-1])

    def editor(self) -> None:
        """The server starts from the cache of the unchanged tree, and every file stays open."""
        lines, schemas = self.drawn()
        largest = max(self.texts, key=lambda name: len(self.texts[name]))
        halfway = largest, self.texts[largest].count("\n") // 2
        costs = defaultdict(list)

        async def session() -> None:
            await (editor := Editor(self.tree)).start()
            opened = set()
            for name, line in (*lines, *schemas, halfway):
                text = self.texts[name]
                costs["opening a file"].append(await editor.send(name, text, name not in opened))
                opened.add(name)
                await asyncio.sleep(1)  # Nobody finds a line sooner.
                kind = "a changed schema" if (name, line) in schemas else "a changed line"
                costs[kind].append(await editor.send(name, with_comment(text, line)))
                costs["a new first line"].append(await editor.send(name, "\n" + text))
                costs["half-typed code"].append(await editor.send(name, "\n" + text + "\nadded("))
                added = text + NEW_CALL.format(ANSWER + REASONING)
                costs["a new schema and its call"].append(await editor.send(name, added))
                before, mended = editor.findings, text + NEW_CALL.format(REASONING + ANSWER)
                costs["that schema mended"].append(await editor.send(name, mended))
                assert editor.findings == before - 1, name
                await editor.send(name, text)
            await editor.stop()

        asyncio.run(session())
        for kind, found in costs.items():
            middle, worst = median(found), Cost(*map(max, zip(*found, strict=True)))
            wall = f"median {middle.wall * 1000:4.0f}, worst {worst.wall * 1000:4.0f} ms wall"
            cpu = f"median {middle.cpu * 1000:4.0f}, worst {worst.cpu * 1000:4.0f} ms CPU"
            quick = f"{sum(cost.wall <= 0.2 for cost in found)} of {len(found)} within 200 ms"
            print(f"server: {kind:<28}{wall}   {cpu}   {quick}  {worst.megabytes:4.0f} MB")

    def growth(self) -> None:
        for number, (label, (files, size, checked)) in enumerate(SHAPES.items()):
            folders = (write(self.scratch / f"{number}-{n}", files(n)) for n in (size, size // 10))
            large, small = (run(folder, *CHECK, "--no-cache", checked) for folder in folders)
            compare(f"{label}, {size} / {size // 10}", large, small, 15)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parts = ["cold", "warm", "editor"]
    parser.add_argument("package", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[*parts, "fix", "growth"], default=parts)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(args.package.resolve(), Path(scratch), args.runs)
        for part in args.only:
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()

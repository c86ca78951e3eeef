"""Discovery, findings and fixes on open-source applications, against model-made labels.

    python -m benchmarks.applications CLONES [--set NAME] [--verbose] [--write]

CLONES holds a git clone of each repository in applications/projects.tsv, under its own name. The
pinned commit is read from it, and nothing in it is run. `--write` records the findings.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from schemalint.config import Config
from schemalint.discovery import discover
from schemalint.discovery.files import read_source
from schemalint.discovery.notebooks import locate
from schemalint.finding import Finding
from schemalint.rewrite.fixing import plan_fixes
from schemalint.rules.linter import Linter
from schemalint.schema.model import Discovery

DATA = Path(__file__).with_suffix("")
LEFT_OUT = ["Multimodal/Vision/2D_Grounding.ipynb"]  # of together-cookbook; it was not labelled
# Git tracks every file that is exported, so its ignore rules have no say.
SKIPPED = (".gitignore", ".png", ".jpg", ".jpeg", ".gif", ".pdf", ".mp3", ".mp4", ".wav", ".zip")
Row = dict[str, str]
Spot = tuple[str, str, str]  # path, cell and line


class Result(NamedTuple):
    listed: dict[Spot, str]  # each schema's name
    findings: list[Row]
    fixes: Counter[tuple[str, bool]]  # by the kind of fix, and whether `--fix` writes it


def read_rows(name: str) -> list[Row]:
    with (DATA / name).open(encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def export(clone: Path, commit: str, folder: Path) -> None:
    """Write out the files of a commit. A data file that the clone lacks is left empty."""

    def git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=False)

    listing = git("ls-tree", "-rz", "--name-only", commit)
    if listing.returncode:
        sys.exit(f"{clone}: no clone with commit {commit}. Clone the repository there.")
    (folder / "pyproject.toml").touch()
    for name in listing.stdout.decode().split("\0"):
        if name and name not in LEFT_OUT and not name.lower().endswith(SKIPPED):
            content = git("cat-file", "blob", f"{commit}:{name}")
            if name.endswith((".py", ".ipynb")):
                content.check_returncode()
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.stdout)


def measure(name: str, folder: Path, verbose: bool) -> Result:
    def spot(path: Path, line: int) -> Spot:
        cell, line = locate(path, line)
        return path.relative_to(folder).as_posix(), str(cell or ""), str(line)

    config = Config(root=folder)
    found = discover([folder], config)
    linted = Linter(config).lint(found)
    # An object inside a dict or a shape has no label of its own.
    whole = [s for s in found.schemas if not (s.parents and s.kind in ("json", "prompt"))]
    columns = ("project", "path", "cell", "line", "rule", "schema", "field")
    findings = [
        (name, *spot(f.path, f.line), f.rule, f.schema or "", f.field or "") for f in linted
    ]
    listed = {spot(schema.path, schema.line): schema.name for schema in whole}
    rows = [dict(zip(columns, row, strict=True)) for row in findings]
    return Result(listed, rows, count_fixes(found, linted, config, verbose))


def count_fixes(
    found: Discovery, findings: list[Finding], config: Config, verbose: bool
) -> Counter[tuple[str, bool]]:
    def lint(files: Sequence[Path], texts: Mapping[Path, str]) -> list[Finding]:
        return Linter(config).lint(
            discover(files, config, texts), lambda p: texts.get(p) or read_source(p)
        )

    withheld = plan_fixes(findings, lint, unsafe=False).withheld(findings)
    kinds = {(schema.path, schema.line): schema.kind for schema in found.schemas}
    tally: Counter[tuple[str, bool]] = Counter()
    for finding in (each for each in findings if each.edits):
        kind = f"{finding.edits[0].kind} in {kinds[finding.path, finding.schema_line]}"
        tally[kind, finding not in withheld] += 1
        if verbose and finding in withheld:
            print(f"  withheld: {kind} {finding.schema}: {withheld[finding]}")
    return tally


def score(result: Result, labels: list[Row], verbose: bool) -> Counter[str]:
    """A label marked `either` counts neither as found nor as missed."""
    tally: Counter[str] = Counter()
    by_spot = {(row["path"], row["cell"], row["line"]): row for row in labels}
    for spot, row in by_spot.items():
        if row["counts"] == "yes":
            is_found = spot in result.listed
            tally.update(["labelled", f"{row['kind']} labelled"])
            tally.update(["found", f"{row['kind']} found"] * is_found)
            if verbose and not is_found:
                print("  missed:", *spot, row["kind"], row["name"])
    for spot in sorted(result.listed.keys() - by_spot.keys()):
        tally["unreal"] += 1
        if verbose:
            print("  not labelled:", *spot, result.listed[spot])
    return tally


def summary(name: str, tally: Counter[str]) -> str:
    found, labelled, listed = tally["found"], tally["labelled"], tally["found"] + tally["unreal"]
    return (
        f"{name}: found {found} of {labelled} ({found / max(labelled, 1):.1%}); "
        f"{found} of {listed} listed are real ({found / max(listed, 1):.1%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path)
    parser.add_argument("--set", help="only the projects of this set")
    parser.add_argument("--verbose", action="store_true", help="list each mistake")
    parser.add_argument("--write", action="store_true", help="record the findings")
    options = parser.parse_args()
    labels, recorded = read_rows("labels.tsv"), read_rows("findings.tsv")
    totals: dict[str, Counter[str]] = {}
    findings: list[Row] = []
    fixes: Counter[tuple[str, bool]] = Counter()
    for project in read_rows("projects.tsv"):
        name = project["repository"].partition("/")[2]
        if options.set not in (None, project["set"]):
            findings += [row for row in recorded if row["project"] == name]
            continue
        with tempfile.TemporaryDirectory() as folder:
            export(options.clones / name, project["commit"], Path(folder))
            result = measure(name, Path(folder), options.verbose)
        tally = score(result, [row for row in labels if row["project"] == name], options.verbose)
        print(f"{summary(name, tally)}; {len(result.findings)} findings")
        totals.setdefault(project["set"], Counter()).update(tally)
        findings += result.findings
        fixes += result.fixes
    for name, tally in totals.items():
        print(f"\n{summary(name, tally)}")
        for kind in sorted({row["kind"] for row in labels}):
            print(f"  {kind}: {tally[f'{kind} found']} of {tally[f'{kind} labelled']}")
    print("\nfixes that --fix writes")
    for kind in sorted({kind for kind, _ in fixes}):
        print(f"  {kind}: {fixes[kind, True]} of {fixes[kind, True] + fixes[kind, False]}")
    for sign, rows, others in (("-", recorded, findings), ("+", findings, recorded)):
        for row in (row for row in rows if row not in others):
            print(sign, *row.values())
    if options.write:
        with (DATA / "findings.tsv").open("w", encoding="utf-8", newline="") as stream:
            writer = csv.DictWriter(stream, findings[0], delimiter="\t", lineterminator="\n")
            writer.writeheader()
            writer.writerows(findings)


if __name__ == "__main__":
    main()

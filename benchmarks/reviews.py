"""The default findings on open-source applications, against the problems that a model listed.

    python -m benchmarks.reviews CHECKOUTS...

Each folder holds checkouts of the repositories in reviews/projects.tsv, under their names and at
their commits. Nothing in them is run. A half is scored only if all of its checkouts are there.

reviews/problems.tsv has the problems, which were model-labelled from the code alone.
reviews/findings.tsv says of each finding which problems it catches, and whether it is worth fixing.
A finding that it lacks is printed as a row to complete, and counts as not worth fixing.
"""

import argparse
import csv
import sys
from pathlib import Path

from schemalint.config import Config
from schemalint.discovery.notebooks import locate
from schemalint.rules.linter import lint_paths

DATA = Path(__file__).with_suffix("")
KEY = ("project", "path", "cell", "line", "rule", "field")
Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE, restval=""))


def findings_in(folder: Path) -> dict[tuple[str, ...], str]:
    """Return the message of each default finding, by the columns of `KEY`."""
    found = {}
    for each in lint_paths([folder], Config(root=folder)):
        cell, line = locate(each.path, each.line)
        place = each.path.relative_to(folder).as_posix(), str(cell or ""), str(line)
        found[folder.name, *place, each.rule, each.field or ""] = each.message
    return found


def score(half: str, folders: list[Path], data: Path) -> bool:
    """Print a half's figures, and say whether the table has all of its findings."""
    names = {folder.name for folder in folders}
    problems = {row["id"] for row in read_rows(data / "problems.tsv") if row["project"] in names}
    judged = {tuple(row[key] for key in KEY): row for row in read_rows(data / "findings.tsv")}
    found = {key: message for folder in folders for key, message in findings_in(folder).items()}
    rows = [judged[key] for key in found if key in judged]
    caught = {problem for row in rows for problem in row["catches"].split()}
    if unknown := caught - problems:
        sys.exit(f"findings.tsv names problems that this half lacks: {', '.join(sorted(unknown))}")
    worth = sum(row["worth_fixing"] == "yes" for row in rows)
    print(f"{half}: {share(len(caught), len(problems))} problems are caught;", end=" ")
    print(f"{share(worth, len(found))} findings are worth fixing")
    for key in (key for key in found if key not in judged):
        print(*key, "", "", found[key], sep="\t")
    return len(rows) == len(found)


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / max(whole, 1):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path, nargs="+")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the three tables")
    options = parser.parse_args()
    present = {each.name: each.resolve() for top in options.checkouts for each in top.iterdir()}
    halves: dict[str, list[str]] = {}
    for project in read_rows(options.data / "projects.tsv"):
        halves.setdefault(project["half"], []).append(project["name"])
    are_judged = []
    for half, names in halves.items():
        if lacking := [name for name in names if name not in present]:
            print(f"{half}: not scored, since there is no checkout of {', '.join(lacking)}")
        else:
            are_judged.append(score(half, [present[name] for name in names], options.data))
    sys.exit(0 if are_judged and all(are_judged) else 1)


if __name__ == "__main__":
    main()

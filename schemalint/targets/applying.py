"""Turns a run's edits into a patch, and writes it into the files as they are now."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

from schemalint.config import load_config
from schemalint.discovery import discover_class
from schemalint.discovery.files import project_root
from schemalint.edits import Edit, EditRefused
from schemalint.errors import SchemalintError
from schemalint.finding import Finding, relative
from schemalint.rewrite.editor import with_ignore_comments
from schemalint.rewrite.files import read_source, unified_diff, write_sources
from schemalint.rewrite.plan import AffectedPlace, RewritePlan
from schemalint.rewrite.repository import Use
from schemalint.rules.linter import Linter
from schemalint.targets.pydantic_class import PydanticTarget
from schemalint.targets.target import load_target
from schemalint.targets.tool_source import ListSource, ToolSource, load_tools
from schemalint.targets.tools import ToolsTarget
from schemalint.targets.variant import BrokenUse, Changes, Target


@dataclass(frozen=True)
class Rewrite:
    plan: RewritePlan
    changes: Changes

    def write(self) -> None:
        write_sources(self.changes)


def final_plan(target: Target, edits: Sequence[Edit]) -> RewritePlan | None:
    """The plan for a confirmed rewrite, whose patch is what `apply` writes."""
    return _rewrite(target.written, edits, is_confirmed=True).plan if target.path else None


class MeasuredClass:
    """The schema that a run measured, as it stands now."""

    def __init__(self, run_dir: Path, confirmed: RewritePlan, python: Path | None = None) -> None:
        self.directory = _project_directory(run_dir.resolve(), confirmed)
        self._confirmed = confirmed
        what = "the set of tools" if confirmed.files else confirmed.class_name
        self.name = f"{what} in {relative(self.directory / confirmed.path)}"
        with chdir(self.directory):  # The class may read a file by a relative path.
            self._target = _opened(confirmed, python)
        if self._target.path is None:
            raise SchemalintError(f"{self.name} is no longer a class statement")

    def has(self, plan: RewritePlan) -> bool:
        """Whether the class is as the plan leaves it."""
        return self._target.source_fingerprint == plan.rewritten_fingerprint

    def check_unchanged(self) -> None:
        if self.has(self._confirmed):
            raise SchemalintError(f"{self.name} has the whole rewrite already")
        if self._target.source_fingerprint != self._confirmed.fingerprint:
            raise SchemalintError(
                f"{self.name} has changed since the run, so the measurements no longer hold: "
                "restore it, or run optimize again"
            )

    def step(self, earlier: Sequence[Edit], edit: Edit) -> RewritePlan:
        """What one more edit does to the text that the earlier ones leave."""
        target, edits = self._target, self._as_of_now([*earlier, edit])
        with chdir(self.directory):
            before = {old.path: new for old, new in target.changes(edits[:-1])}
            changes = [(before.get(old.path, old), new) for old, new in target.changes(edits)]
            plan = _plan(target, edits, changes, target.places(edits, len(earlier)))
        return plan.model_copy(update={"edits": [edit]})

    def rewrite(self, edits: Sequence[Edit]) -> Rewrite:
        """Raises `EditRefused` if the edits would break the project as it is now."""
        is_confirmed = list(edits) == self._confirmed.edits
        try:
            with chdir(self.directory):
                rewrite = _rewrite(self._target, self._as_of_now(edits), is_confirmed=is_confirmed)
        except BrokenUse as refusal:
            raise EditRefused(
                f"nothing was written, since your program would break: {refusal}. "
                "Change that code, or leave the edit out with `schemalint review`"
            ) from None
        return replace(rewrite, plan=rewrite.plan.model_copy(update={"edits": list(edits)}))

    def _as_of_now(self, edits: Sequence[Edit]) -> list[Edit]:
        """A description may be computed, as from today's date. An edit adds to its present text."""
        then, now = self._confirmed.described, self._target.schema.description_at
        return [e.reworded(then[e.path], now(e).strip()) if e.path in then else e for e in edits]


def _opened(plan: RewritePlan, python: Path | None) -> Target:
    if plan.tools is None:
        return load_target(f"{plan.path}:{plan.class_name}", python=python)
    if plan.files:
        files = [Path(file).resolve() for file in plan.files]
        return ToolsTarget(plan.tools, ToolSource(plan.tools, files))
    if listed := load_tools(Path(plan.path), plan.class_name, python):
        return ToolsTarget(*listed)
    raise SchemalintError(f"{plan.class_name} in {plan.path} is no longer a list of tools")


def _rewrite(target: Target, edits: Sequence[Edit], *, is_confirmed: bool) -> Rewrite:
    """Only the rewrite that was confirmed may overrule the linter."""
    changes = target.changes(edits)
    if is_confirmed and changes and isinstance(target, PydanticTarget):
        changes = _with_ignores(target, changes)
    return Rewrite(_plan(target, edits, changes, target.places(edits)), changes)


def _plan(target: Target, edits: Sequence[Edit], changes: Changes, uses: list[Use]) -> RewritePlan:
    assert target.path is not None and target.source_fingerprint is not None
    directory = _common_folder([target.path, *(old.path for old, _ in changes)])

    def shown(path: Path) -> str:
        return Path(os.path.relpath(path.resolve(), directory)).as_posix()

    reasons: dict[tuple[str, int, str], dict[str, None]] = defaultdict(dict)
    for use in uses:
        reasons[shown(use.path), use.line, use.text][use.reason] = None
    described = ((edit, target.schema.description_at(edit).strip()) for edit in edits)
    source = target.source if isinstance(target, ToolsTarget) else None
    return RewritePlan(
        class_name=source.name if source else target.qualified_name,
        tools=source.tools if source else None,
        files=[*map(shown, source.files)] if source and not isinstance(source, ListSource) else [],
        path=shown(target.path),
        directory=str(directory),
        fingerprint=target.source_fingerprint,
        rewritten_fingerprint=target.fingerprint_after(edits, changes),
        edits=list(edits),
        patch="".join(unified_diff(old, new, shown(old.path)) for old, new in changes),
        keeps_names=target.keeps_names,
        usages=[
            AffectedPlace(path=path, line=line, text=text, reason="; ".join(notes))
            for (path, line, text), notes in sorted(reasons.items())
        ],
        described={e.path: old for e, old in described if e.reworded(old, "") != e},
    )


def _common_folder(paths: list[Path]) -> Path:
    """A folder that holds all the files, since a patch may not reach outside its own."""
    folders = [Path.cwd(), project_root(paths[0]).resolve()]
    holding = (f for f in folders if all(path.is_relative_to(f) for path in paths))
    return next(holding, Path(os.path.commonpath([path.parent for path in paths])))


def _project_directory(run_dir: Path, plan: RewritePlan) -> Path:
    """Where the run was made, unless the run directory has moved with a copy of the project."""
    recorded = Path(plan.directory)
    around = [folder for folder in run_dir.parents if _has_class(folder / plan.path, plan)]
    moved = [] if run_dir.is_relative_to(recorded) else around
    for folder in [*moved, recorded, *around, Path.cwd()]:
        if (folder / plan.path).is_file():
            return folder
    raise SchemalintError(f"{recorded / plan.path}, which the run measured, no longer exists")


def _has_class(path: Path, plan: RewritePlan) -> bool:
    name = re.escape(plan.class_name.partition(":")[0].rpartition(".")[2])
    return path.is_file() and (
        path.suffix != ".py"
        or bool(plan.files)
        or bool(re.search(f"class {name}|{name} *[:=]", read_source(path).text))
    )


def _with_ignores(target: PydanticTarget, changes: Changes) -> Changes:
    """Silence the warnings that the rewrite brings, and the advice on accuracy it overrules."""
    assert target.source is not None
    files = {path: (file, file) for path, file in target.source.files.items()}
    before = {(f.code, f.schema, f.field) for f in _findings(target, list(files.values()))}
    files |= {old.path: (old, new) for old, new in changes}
    rules: dict[Path, dict[int, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for finding in _findings(target, list(files.values())):
        is_new = (finding.code, finding.schema, finding.field) not in before
        if finding.measurable or (is_new and finding.severity == "warning"):
            rules[finding.path][finding.line][finding.code] = finding.rule
    for path in rules.keys() & files.keys():
        old, new = files[path]
        files[path] = old, new.with_text(with_ignore_comments(new.text, rules[path]))
    return [(old, new) for old, new in files.values() if old != new]


def _findings(target: Target, files: Changes) -> list[Finding]:
    assert target.path is not None
    texts = {new.path: new.text for _, new in files}
    found = discover_class(target.path, target.qualified_name.rpartition(".")[2], texts)
    return Linter(load_config(target.path.parent)).lint(found, lambda path: texts.get(path, ""))

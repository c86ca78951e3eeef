"""Plans what `--fix` writes: the edits of findings, pass after pass, all in memory."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from schemalint.atomic import FileChanged
from schemalint.edits import Edit, EditRefused, Effect
from schemalint.errors import SchemalintError
from schemalint.finding import Finding
from schemalint.rewrite.classes import fields_of, header_names, lineage_of
from schemalint.rewrite.editor import rewrite_source
from schemalint.rewrite.files import SourceFile, read_source, write_sources
from schemalint.rewrite.forms import rewrite_form
from schemalint.rewrite.repository import Repository, Use, repository_root
from schemalint.rewrite.uses import uses_at_risk

MOST_PASSES = 5  # one fix can uncover another finding

_PLAIN_HEADERS = {"BaseModel", "GenericModel", "OpenAISchema", "Generic", "ABC", "final"}
_BY_POSITION_OR_KEY = ("dataclass", "NamedTuple", "TypedDict", "Signature")

# The findings in some files, with texts that stand in for the files on disk.
Lint = Callable[[Sequence[Path], Mapping[Path, str]], list[Finding]]


@dataclass
class Fixes:
    old: dict[Path, SourceFile] = field(default_factory=dict)
    texts: dict[Path, str] = field(default_factory=dict)
    fixed: list[Finding] = field(default_factory=list)
    reasons: dict[tuple[object, ...], str] = field(default_factory=dict)
    unsafe: int = 0  # how many were withheld only because of a use

    @property
    def rewrites(self) -> list[tuple[SourceFile, SourceFile]]:
        pairs = ((old, old.with_text(self.texts[path])) for path, old in self.old.items())
        return [(old, new) for old, new in pairs if old != new]

    def withheld(self, findings: Sequence[Finding]) -> dict[Finding, str]:
        return {each: self.reasons[_key(each)] for each in findings if _key(each) in self.reasons}

    def uncovered(self, findings: Sequence[Finding]) -> int:
        """How many of the fixed findings only showed after another fix."""
        first = set(map(_key, findings))
        return sum(_key(each) not in first for each in self.fixed)

    def write(self) -> None:
        """A file that was saved in the meantime is left as it was saved."""
        for old, new in self.rewrites:
            try:
                write_sources([(old, new)])
            except FileChanged as change:
                self.reasons |= {_key(f): str(change) for f in self.fixed if f.path == old.path}
                self.fixed = [each for each in self.fixed if each.path != old.path]


def plan_fixes(
    findings: Sequence[Finding], lint: Lint, unsafe: bool, unsaved: Sequence[SourceFile] = ()
) -> Fixes:
    """Each file is read once, and linted again as it was read, so a fix fits what it replaces.

    `unsaved` stand in for the files on disk.
    """
    changed = sorted({finding.path for finding in findings if finding.edits})
    given = {file.path: file for file in unsaved}
    fixes = Fixes({path: read_source(path) for path in changed if path not in given} | given)
    fixes.texts = {path: old.text for path, old in fixes.old.items()}
    for _ in range(MOST_PASSES):
        before = dict(fixes.texts)
        by_class: dict[tuple[Path, int], list[Finding]] = defaultdict(list)
        for finding in lint(changed, before) if changed else ():
            if finding.edits and finding.path in before and _key(finding) not in fixes.reasons:
                by_class[finding.path, finding.schema_line or 0].append(finding)
        repositories: dict[Path, Repository] = {}
        for path, line in sorted(by_class, reverse=True):  # from the end, so that lines stay put
            repository = repositories.setdefault(repository_root(path), Repository(path, before))
            _fix_class(by_class[path, line], None if unsafe else repository, fixes)
        changed = [path for path, text in fixes.texts.items() if text != before[path]]
    return fixes


def _fix_class(findings: list[Finding], repository: Repository | None, fixes: Fixes) -> None:
    path, line = findings[0].path, findings[0].schema_line
    text = fixes.texts[path]
    accepted: list[Edit] = []
    for finding in findings:
        edits = [*accepted, *(edit for edit in finding.edits if edit not in accepted)]
        try:
            rewritten = rewrite_form(text, edits, line) or rewrite_source(
                text, edits, class_line=line
            )
            for at in range(len(accepted), len(edits)):
                risks = _risks(repository, finding, edits[at], edits[:at]) if repository else ()
                for risk in risks:
                    fixes.unsafe += 1
                    raise EditRefused(str(risk))
        except SchemalintError as refusal:
            fixes.reasons[_key(finding)] = str(refusal)
        else:
            fixes.texts[path], accepted = rewritten, edits
            fixes.fixed.append(finding)


def _risks(
    repository: Repository, finding: Finding, edit: Edit, earlier: Sequence[Edit]
) -> Iterator[Use | str]:
    """Why a fix is not safe. Only one in a plain Pydantic class can be."""
    path, line = finding.path, finding.schema_line
    owner = repository.class_at(path, edit.model, line)
    lineage = lineage_of(owner) if owner and owner.lineno == line else []
    headers = header_names(lineage)
    if not lineage or not headers.isdisjoint(_BY_POSITION_OR_KEY):
        yield f"`{edit.model}` is no Pydantic model, so its users may rely on position and keys"
    for name in sorted(headers - _PLAIN_HEADERS):
        yield Use.at(owner, f"hands `{edit.model}` to `{name}`, which may rely on its fields")
    field = fields_of(lineage).get(edit.field)
    if Effect.LABEL_ORDER in edit.effects and field and "Literal" not in ast.unparse(field):
        yield Use.at(field, f"takes the labels of `{edit.field}` from a type that others may use")
    yield from uses_at_risk(repository, path, edit.model, line, edit, earlier)


def _key(finding: Finding) -> tuple[object, ...]:
    """What stays of a finding when lines move."""
    return finding.path, finding.code, finding.schema, finding.field

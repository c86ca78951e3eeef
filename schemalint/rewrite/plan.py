"""A rewrite as a run stores it, and which of its edits the user accepted in `review.json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from schemalint.atomic import replace_files
from schemalint.edits import Edit
from schemalint.errors import SchemalintError

REVIEW = "review.json"


class AffectedPlace(BaseModel):
    """A line in the project that the rewrite may break."""

    path: str
    line: int
    text: str
    reason: str = ""


class RewritePlan(BaseModel):
    """Paths, those in `patch` too, are relative to `directory`."""

    class_name: str
    path: str
    directory: str
    fingerprint: str  # of the class as it was measured
    rewritten_fingerprint: str  # of the class once the edits are written
    edits: list[Edit]
    patch: str
    keeps_names: bool = True  # False where a new name on the wire reaches the user's code too
    described: dict[str, str] = {}  # by Class.field, each description that an edit adds to
    tools: list[dict[str, Any]] | None = None  # Only a request shows what a program's tools are.
    files: list[str] = []  # These define such tools, unless `class_name` names their list.
    usages: list[AffectedPlace] = []


class Choice(BaseModel):
    format_version: Literal[1] = 1
    measured: bool
    rejected: list[Edit]
    rewrite: RewritePlan  # of the accepted edits


def record_choice(
    run_dir: Path, confirmed: Sequence[Edit], accepted: RewritePlan, earlier: bytes | None
) -> None:
    """`earlier` is what the file held when this review began."""
    rejected = [edit for edit in confirmed if edit not in accepted.edits]
    choice = Choice(measured=not rejected, rejected=rejected, rewrite=accepted)
    text = choice.model_dump_json(indent=1) + "\n"
    replace_files({run_dir / REVIEW: (earlier, text.encode())})


def chosen_plan(run_dir: Path, confirmed: RewritePlan) -> RewritePlan:
    """The part of a rewrite that was accepted: all of it, if it has not been reviewed."""
    path = run_dir / REVIEW
    advice = "review the run again, or delete the file to take every edit"
    try:
        choice = Choice.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return confirmed
    except (OSError, ValidationError) as error:
        raise SchemalintError(f"can't read {path}: {advice}") from error
    same_edits = {*choice.rewrite.edits, *choice.rejected} == set(confirmed.edits)
    if not same_edits or choice.rewrite.fingerprint != confirmed.fingerprint:
        raise SchemalintError(f"{path} is the review of another rewrite: {advice}")
    return choice.rewrite

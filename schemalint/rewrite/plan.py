"""A rewrite as a run stores it: what to change, where, and what else it touches."""

from pydantic import BaseModel

from schemalint.edits import Edit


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
    usages: list[AffectedPlace] = []

"""How an `eval` takes over from earlier ones: it gets their replies, and a budget of its own."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from schemalint.runs.run_file import Facts, RunFile

FRESH = "fresh"  # in the identity of a run, and of those after it, that may use no older reply
MOST_RUNS = 20


@dataclass(frozen=True)
class Reuse:
    work: str  # tells apart commands that share an identity, but would write different results
    source: Facts
    draw: Literal["content", "position"] = "content"
    fresh: bool = False
    others: Mapping[Path, RunFile] = field(default_factory=dict)  # at that address, newest first

    def successor(self, earlier: RunFile | None, new: RunFile) -> RunFile:
        """`new`, as it goes on from the run that its directory holds."""
        follows = earlier if earlier and earlier.is_like(new) and not self.fresh else None
        mark = secrets.token_hex(8) if self.fresh else follows and follows.identity.get(FRESH)
        identity = {name: value for name, value in {**new.identity, FRESH: mark}.items() if value}
        run = RunFile.new(identity, is_shared=new.storage != "sqlite")
        run.draw, run.task = self.draw, earlier.task if earlier else None
        if follows:
            run.earlier = [each for each in follows.run_ids if each != run.run_id][:MOST_RUNS]
            run.unplaced = follows.unplaced
        return run

    def beside(self, run: RunFile) -> list[tuple[Path, RunFile]]:
        """The runs in other directories whose replies `run` may use."""
        others = {} if FRESH in run.identity else self.others
        return [pair for pair in others.items() if pair[1].is_like(run)][:MOST_RUNS]

"""An `eval` that the first release stored hands its replies on."""

from pathlib import Path

import pytest

from tests.release1.commands import COMMANDS, run
from tests.release1.conftest import project, provider, stored  # noqa: F401


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("out", ["", "--out moved"])
@pytest.mark.slow
def test_a_changed_label_costs_nothing(provider, out):  # noqa: F811
    if out:
        run(COMMANDS["default-grid"])
        newest = max(Path(".schemalint").glob("eval-*/run.json"), key=lambda p: p.stat().st_mtime)
        newest.parent.rename("moved")
    data = Path("tickets.csv")
    data.write_text(data.read_text().replace("billing", "returns", 1))
    run(f"{COMMANDS['default-grid']} {out}")
    assert provider.requests == []

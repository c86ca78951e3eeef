import json
import tarfile

import pytest

from tests.release1 import second, shop
from tests.release1.commands import environment
from tests.simulated import SimulatedProvider


@pytest.fixture
def provider(monkeypatch):
    with SimulatedProvider(shop.answer) as provider:
        for name, value in environment(provider).items():
            monkeypatch.setenv(name, value)
        yield provider


@pytest.fixture
def project(tmp_path, monkeypatch, provider):
    """The project, as the working directory."""
    monkeypatch.chdir(shop.write_project(tmp_path / "project"))
    return tmp_path / "project"


@pytest.fixture
def stored(project):
    """Unpacks what the first release left in the project, and returns what it printed."""
    with tarfile.open(shop.HERE / "stored.tar.xz") as archive:
        archive.extractall(project, filter="data")
    return json.loads((project / "expected.json").read_text())


@pytest.fixture
def second_stored(tmp_path, monkeypatch, provider):
    """The same for the second release, which had a larger project."""
    monkeypatch.chdir(project := second.write_project(tmp_path / "project"))
    with tarfile.open(shop.HERE / "second.tar.xz") as archive:
        archive.extractall(project, filter="data")
    return json.loads((project / "expected.json").read_text())

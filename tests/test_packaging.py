"""What the source imports, what pyproject.toml declares and what errors advise must agree."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from schemalint.cli.app import EXTRAS

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
OPTIONAL = PROJECT["optional-dependencies"]
USERS_EXTRAS = sorted(set(OPTIONAL) - {"test", "frameworks", "dev"})
# The public interfaces of Pydantic, Jinja and pygls are written in terms of these.
PART_OF_ANOTHER = {
    "annotated_types",
    "lsprotocol",
    "markupsafe",
    "pydantic_core",
    "typing_extensions",
}


def normal(name):
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions(requirements):
    return {normal(re.match(r"[\w.-]+", each)[0]) for each in requirements} - {"schemalint"}


@pytest.fixture(scope="module")
def distribution_of():
    installed = packages_distributions()
    return lambda module: normal(installed.get(module, [module])[0])


def imported_modules():
    for path in ROOT.glob("schemalint/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.mark.slow
def test_every_imported_library_is_declared(distribution_of):
    declared = distributions(PROJECT["dependencies"])
    declared.update(*(distributions(OPTIONAL[extra]) for extra in USERS_EXTRAS))
    libraries = {*imported_modules()} - {*sys.stdlib_module_names, *PART_OF_ANOTHER, "schemalint"}
    assert {name for name in libraries if distribution_of(name) not in declared} == set()


@pytest.mark.slow
def test_a_missing_library_is_traced_to_its_extra(distribution_of):
    advised = {extra: set(map(distribution_of, names.split())) for extra, names in EXTRAS.items()}
    assert advised == {extra: distributions(OPTIONAL[extra]) for extra in USERS_EXTRAS}

"""The script that starts the project's interpreter. Any version of Python can read it.

It makes this one package importable there, and none of those that are installed beside it.
"""

import os
import sys

OLDEST = (3, 10)
FOLDER = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120

if sys.version_info < OLDEST:
    sys.stdout.write("it is Python " + sys.version.split()[0] + ", and 3.10 or later is needed")
    sys.exit(1)
sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != FOLDER]

if "schemalint" not in sys.modules:
    from importlib.util import module_from_spec, spec_from_file_location
    from pathlib import Path

    spec = spec_from_file_location("schemalint", Path(FOLDER).with_name("__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["schemalint"] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules["schemalint"])

if __name__ == "__main__":
    from schemalint.targets.interpreter import serve

    serve()

"""Makes the stored files of a release with that release itself, taken from git.

    python -m tests.release1.make_fixtures 152b3b4    (stored.tar.xz and tables.json)
    python -m tests.release1.make_fixtures 33eb6cd    (second.tar.xz)
    python -m tests.release1.make_fixtures 33eb6cd gate    (gate.json)

Run it only to add a fixture. If a test of these files fails, mend the product.
"""

import io
import json
import multiprocessing
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.release1 import shop
from tests.simulated import Fault, SimulatedProvider

FIRST, SECOND = "152b3b4", "33eb6cd"


def import_release(release, folder):
    """Put the release ahead of the checkout, laid out as its wheel is."""
    archive = subprocess.check_output(["git", "archive", release], cwd=shop.HERE.parent.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    (folder / "rules").rename(folder / "schemalint/rulebook")
    (folder / "search").rename(folder / "schemalint/searchspace")
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = str(folder)  # for the workers of --call
    import schemalint

    assert Path(schemalint.__file__).is_relative_to(folder)


def start(command, answers=""):
    """The command as a process of its own, with these answers typed at its terminal."""
    from schemalint.cli.app import main

    def child():
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answers.encode())
        sys.stdin = os.fdopen(terminal)
        sys.argv[1:] = shlex.split(command)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        main()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process


def stop_midway(command, provider, how, is_due):
    """Signal the command at the first request that is due, which gets no reply."""

    def fault(_number, body):
        if is_due(body):
            provider.fault = None
            os.kill(process.pid, how)
            return Fault(503, delay=5)

    provider.fault = fault
    process = start(command)
    process.join()
    assert process.exitcode == {signal.SIGKILL: -9, signal.SIGINT: 2}[how]


def held_out(name):
    items = json.loads(Path(name, "result.json").read_text())["items"]
    return [
        shop.case_of({"messages": [{"role": "user", "content": i["best"]["input"]}]}) for i in items
    ]


def make_runs(provider):
    """Each run's stored requests, and what the release printed for it."""
    from tests.release1.commands import API_CALLS, COMMANDS, run

    def asked(cases):
        return sum(shop.case_of(body) in cases for body in provider.answered)

    stops = {
        "interrupted": (signal.SIGINT, lambda _: len(provider.answered) >= 45),
        "killed": (signal.SIGKILL, lambda _: asked([None]) and len(provider.answered) >= 55),
        "in-check": (signal.SIGKILL, lambda _: asked(held_out("improved")) >= 15),
    }
    runs = {}
    for name in [*COMMANDS, *API_CALLS]:
        provider.requests, provider.answered, printed = [], [], None
        if name in stops:
            stop_midway(COMMANDS[name], provider, *stops[name])
        elif name in API_CALLS:
            API_CALLS[name]()
            printed = json.loads(Path(name, "result.json").read_text())
        elif name == "capped":
            run(COMMANDS[name], status=2)
        else:
            printed = json.loads(run(COMMANDS[name]).stdout)
        stored = list(map(shop.question_of, provider.answered))
        runs[name] = {"sent": len(provider.requests), "stored": stored, "printed": printed}
    return runs


def in_copy(scratch, name):
    return chdir(shutil.copytree(Path.cwd(), scratch / name))


def make_stored(scratch, provider):
    from tests.release1.commands import COMMANDS, WITH_ADDRESS, run

    run("check --baseline baseline.json --write-baseline")
    expected = {"runs": make_runs(provider), "held_out": held_out("improved"), "applied": {}}
    expected["address"] = provider.url
    for command in WITH_ADDRESS.values():
        run(f"{command} --api-base {provider.url}")
    shutil.copytree("improved", "reviewed")
    review = start("review reviewed", answers="n\n" + "y\n" * 9)
    review.join()
    assert review.exitcode == 0
    expected["review"] = json.loads(run("review reviewed --output-format json").stdout)
    for name in "improved", "reviewed", "api":
        with in_copy(scratch, f"applying-{name}"):
            run(f"apply {name} --yes")
            expected["applied"][name] = shop.sources(Path.cwd())
    with in_copy(scratch, "finishing"):
        expected["runs"]["in-check"]["printed"] = json.loads(run(COMMANDS["in-check"]).stdout)
    Path("expected.json").write_text(json.dumps(expected, indent=1))


def make_second(provider):
    from tests.release1.commands import run
    from tests.release1.second import COMMANDS, LATER, fill_in

    run("check --baseline baseline.json --write-baseline")
    runs = {}
    for name, command in COMMANDS.items():
        provider.requests, provider.answered, printed, later = [], [], None, None
        if name == "stopped":
            stop_midway(command, provider, signal.SIGINT, lambda _: len(provider.answered) >= 40)
        else:
            printed = json.loads(run(command + " --write-baseline" * (name == "gate")).stdout)
        if name == "labelled":
            run("label labelled --export sheet.csv --limit 20 --yes")
            fill_in("sheet.csv")
        if name in LATER:
            later = json.loads(run(LATER[name]).stdout)
        stored = list(map(shop.question_of, provider.answered))
        runs[name] = {"sent": len(provider.requests), "stored": stored, "printed": printed}
        runs[name]["later"] = later
    expected = {"runs": runs, "applied": {}}
    for name in "built", "call", "replay":
        with in_copy(Path.cwd().parent, f"applying-{name}"):
            run(f"apply {name} --yes")
            expected["applied"][name] = shop.sources(Path.cwd())
    with in_copy(Path.cwd().parent, "finishing"):
        run(COMMANDS["stopped"])
        expected["held_out"] = held_out("stopped")
    Path("expected.json").write_text(json.dumps(expected, indent=1))


def pack(folder, write_project, archive_name):
    """All that the commands wrote, but for the pages that are drawn again from the result."""
    given = write_project(folder.with_name("given"))
    with tarfile.open(shop.HERE / archive_name, "w:xz") as archive:
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder)
            if path.is_file() and not (given / name).exists() and path.suffix != ".html":
                entry = tarfile.TarInfo(str(name))
                entry.size = path.stat().st_size
                archive.addfile(entry, io.BytesIO(path.read_bytes()))


def make_tables(provider):
    from tests.release1.tables import MODELS, MODES, READINGS, first_request, identity

    entries = {
        f"{model} {mode}": first_request(model, mode, provider.url)
        for model in MODELS
        for mode in MODES
    }
    provider.answer = lambda _: {}
    entries |= {reading: identity(reading) for reading in READINGS}
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (shop.HERE / "tables.json").write_text(f"{{\n{lines}\n}}\n")


def main(release, only=None):
    sys.dont_write_bytecode = True
    with tempfile.TemporaryDirectory() as folder, SimulatedProvider(shop.answer) as provider:
        scratch = Path(folder)
        import_release(release, scratch / "release")
        from tests.release1 import second
        from tests.release1.commands import environment, run

        os.environ |= environment(provider) | {"XDG_STATE_HOME": str(scratch / "state")}
        if release == SECOND:
            with chdir(second.write_project(scratch / "shop")):
                if only == "gate":
                    run(f"{second.GATE} {shop.HERE / 'gate.json'} --write-baseline")
                    return
                make_second(provider)
                pack(Path.cwd(), second.write_project, "second.tar.xz")
            return
        with chdir(shop.write_project(scratch / "shop")):
            make_stored(scratch, provider)
            pack(Path.cwd(), shop.write_project, "stored.tar.xz")
            make_tables(provider)


if __name__ == "__main__":
    main(*sys.argv[1:])

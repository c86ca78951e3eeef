"""Time writing a large run's files, and opening and filtering its report in a browser.

Run from the repository's root: python -m benchmarks.report_speed [--items N] [--browser NAME]
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from selenium.webdriver.remote.webdriver import WebDriver

from benchmarks.report_picture import find
from schemalint.compare.result import OptimizeResult
from schemalint.report.run_dir import REPORT, write_run
from tests.report import browsers, tickets

REPEATS = 5
ACTIONS = {
    "first search": ("search", "a259: my parcel"),
    "search that reads every text": ("search", "no such words"),
    "clear the filters": ("clear", None),
    "filter by broken": ("result", "broken"),
    "last page": ("last", None),
}
# Each script gives the milliseconds until the frame that shows its result has been drawn.
_DRAWN = "requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));"
_OPENED = "const [done] = arguments, start = 0;" + _DRAWN
_ACT = """
    const [id, value, done] = arguments, start = performance.now();
    const control = document.getElementById(id);
    if (value !== null) control.value = value;
    const events = { BUTTON: "click", SELECT: "change", INPUT: "input" };
    control.dispatchEvent(new Event(events[control.tagName]));
"""


def large_result(items: int) -> OptimizeResult:
    """Made-up items with four fields, a system prompt, and 500 characters of reasoning a reply."""
    result = tickets.improved(items)
    for pair in result.items:
        for side, outcome in enumerate((pair.baseline, pair.best)):
            outcome.request["messages"].insert(0, {"role": "system", "content": "Be exact. " * 50})
            outcome.reply.text += f" Reply {side} weighs the ticket's words." * 15
            outcome.reply.text += str(outcome.row)  # no two are stored as one
    return result


def time_in_browser(browser: WebDriver, report: Path) -> dict[str, float]:
    browser.switch_to.new_window("tab")
    browsers.resize(browser, 1280, 900)
    if browser.name != "firefox":
        browser.execute_cdp_cmd("Performance.enable", {})
    browser.get(report.as_uri())
    times = {"open": browser.execute_async_script(_OPENED)}
    if browser.name != "firefox":  # the figure to trust on a busy machine
        metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
        times["open, in the page's CPU time"] = next(
            each["value"] * 1000 for each in metrics if each["name"] == "ThreadTime"
        )
    assert browser.find_elements("css selector", ".item")
    for name, (control, value) in ACTIONS.items():
        times[name] = browser.execute_async_script(_ACT + _DRAWN, control, value)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--browser", choices=["chromium", "firefox"], action="append")
    options = parser.parse_args()
    result = large_result(options.items)
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, REPORT)
        start = time.process_time()
        write_run(report.parent, result)
        print(f"write the run's files: {time.process_time() - start:.1f} s of CPU")
        print(f"{REPORT}: {report.stat().st_size / 1e6:.1f} MB for {options.items:,} items")
        for name in options.browser or ["chromium", "firefox"]:
            with browsers.start(name, find) as browser:
                runs = [time_in_browser(browser, report) for _ in range(REPEATS)]
                print(name, browser.capabilities["browserVersion"])
            for action in runs[0]:
                times = [each[action] for each in runs]
                median, worst = statistics.median(times), max(times)
                print(f"  {action}: median {median:.0f} ms, worst {worst:.0f} ms")


if __name__ == "__main__":
    main()

"""Reports opened from disk in Chromium and Firefox, at a desktop's width and a phone's."""

import json
import re
import subprocess
from collections import Counter
from functools import cache
from itertools import combinations
from pathlib import Path

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from schemalint.report.run_dir import write_run
from tests.report import browsers, samples, tickets

DESKTOP, PHONE = (1280, 900), (360, 740)
KINDS = ["improved", "kept", "taught", "grid"]
both_widths = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
in_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)


def hostile():
    result = samples.hostile(samples.improved(10))
    outcome = result.items[0].baseline
    outcome.request["response_format"] = {"z": 2**63 + 1, "2": 1.0, "1": ["é", {}]}
    outcome.score = 0.29
    return result


def hostile_grid():
    result = samples.hostile(samples.grid(8))
    result.results[0].model = "<img src=x> $\\oops$ 日本語"  # a label in a plot
    return result


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """The directory of a sample, which is written once."""

    @cache
    def write(name):
        directory = tmp_path_factory.mktemp(name)
        write_run(directory, (globals().get(name) or getattr(tickets, name))())
        return directory

    return write


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, program):
    with browsers.start(request.param, program) as driver:
        yield driver


class Page:
    def __init__(self, browser, directory):
        self.browser, self.directory = browser, directory
        self.result = json.loads((directory / "result.json").read_text())

    def run(self, body, *arguments):
        return self.browser.execute_script(body, *arguments)

    def each(self, selector, expression="node.innerText"):
        nodes = "[...document.querySelectorAll(arguments[0])].filter((n) => n.checkVisibility())"
        return self.run(f"return {nodes}.map((node) => {expression})", selector)

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector)]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def choose(self, name, value):
        Select(self.find(f"#{name}")).select_by_value(value)

    def search(self, query):
        self.find("#clear").click()
        self.find("#search").send_keys(query)
        return self.numbers()

    def numbers(self):
        return [int(text) for text in self.each(".toggle")]

    def count(self):
        return int(self.text("#shown").partition(" of ")[2] or 0)

    def boxes(self, selector):
        return self.each(selector, "node.getBoundingClientRect().toJSON()")


@pytest.fixture
def show(browser, run_of):
    """Open a sample's report. It may log nothing: an error, or a request that was blocked."""

    def open_report(name, size=DESKTOP):
        browser.get("about:blank")  # or the filters of the last test would be restored
        browsers.resize(browser, *size)
        browser.get((run_of(name) / "report.html").as_uri())
        return Page(browser, run_of(name))

    yield open_report
    if browser.name != "firefox":  # which keeps no log
        assert browser.get_log("browser") == []


@pytest.fixture(scope="session")
def axe(program):
    root = subprocess.run([program("npm"), "root", "--global"], capture_output=True, text=True)
    script = Path(root.stdout.strip(), "axe-core", "axe.min.js")
    if not script.is_file():
        program("axe-core (npm install --global axe-core)")
    return script.read_text(encoding="utf-8")


def violations(page, axe):
    page.run("document.querySelectorAll('details').forEach((node) => { node.open = true; })")
    return page.browser.execute_async_script(
        axe
        + """;axe.run({ resultTypes: ["violations"], rules: { "target-size": { enabled: true } } })
        .then((found) => arguments[0](found.violations.map((v) => [v.id, v.nodes[0].html])));"""
    )


@in_chromium
@both_widths
@pytest.mark.parametrize("name", KINDS)
def test_the_page_is_accessible(show, axe, name, size):
    page = show(name, size)
    page.search("A37")
    page.find(".toggle").click()
    assert violations(page, axe) == []


@both_widths
@pytest.mark.parametrize("name", KINDS)
def test_no_figure_is_out_of_sight(show, name, size):
    page = show(name, size)
    page.run("document.querySelectorAll('details').forEach((node) => { node.open = true; })")
    assert page.run("return document.documentElement.scrollWidth") <= size[0]
    figures = page.boxes("#measures td, .stacks td")
    assert figures and all(box["right"] <= size[0] for box in figures)
    hides_rows = "node.scrollHeight > node.clientHeight + 1"
    assert not any(page.each(".card", hides_rows))


@in_chromium
@pytest.mark.parametrize("name", ["improved", "taught", "grid"])
def test_the_dark_page_is_accessible(show, axe, browser, name):
    dark = [{"name": "prefers-color-scheme", "value": "dark"}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": dark})
    try:
        page = show(name)
        assert page.run("return getComputedStyle(document.body).color") == "rgb(231, 235, 242)"
        assert violations(page, axe) == []
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})


@both_widths
@pytest.mark.parametrize("name", ["improved", "kept", "taught"])
def test_the_counts_are_those_of_the_result(show, name, size):
    page = show(name, size)
    holdout = page.result["holdout"]
    assert page.count() == holdout["n"]
    fixed, broken = ("closer", "further") if name == "taught" else ("fixed", "broken")
    assert f"{holdout['fixed']} {fixed}, {holdout['broken']} {broken}" in page.text("#verdict")
    for kind in ("fixed", "broken"):
        page.find(f"#verdict a[data-filter*={kind}]").click()
        assert page.count() == holdout[kind] > 0
    for field, before in holdout["baseline_fields"].items():
        [row] = [row for row in page.texts("#measures tr") if row.startswith(field)]
        assert f"{before:.1%} {holdout['best_fields'][field]:.1%}" in row
    for side, key in enumerate(["baseline_diagnosis", "best_diagnosis"]):
        page.find(f"[data-side='{side}'] .count a").click()
        assert page.count() == page.result[key][0]["count"]


@both_widths
def test_a_field_that_got_worse_leads_to_what_broke(show, size):
    page = show("improved", size)
    assert page.text("h1") == "Improved Ticket"
    assert page.texts("#measures tr:has(.bad) code") == ["urgency"]
    assert "made a field worse: urgency" in page.text(".callout")
    assert page.boxes(".callout")[0]["bottom"] < size[1]
    assert page.texts(".command")[-1] == f"schemalint apply {page.directory}"
    assert page.texts("[data-side='0'] .note") == []  # the rewrite has followed that advice
    assert page.texts("[data-side='1'] .note")

    page.find("#measures a").click()
    scores = [
        (
            pair["best"]["row"],
            pair["baseline"]["fields"]["urgency"],
            pair["best"]["fields"]["urgency"],
        )
        for pair in page.result["items"]
    ]
    assert page.numbers() == [row for row, before, after in scores if after < before]
    assert page.each("#result", "node.selectedOptions[0].text") == [
        f"urgency broken ({page.count()})"
    ]
    tags = page.texts(".number .tag")
    assert tags.count("urgency broken") == page.count()
    assert "item fixed" in tags and "broken" not in tags
    assert "urgency" in page.texts(".reply:last-child .mistake code")
    page.find("#clear").click()
    assert {"Chapel", "Canal", "999"} < set(page.texts("mark"))


@both_widths
def test_keep_shows_the_original_as_kept_with_a_next_step(show, size):
    page = show("kept", size)
    assert page.text("h1") == "Keep your schema Ticket"
    assert page.texts(".command") == [f"schemalint confirm {page.directory}"]
    assert any('"priority"' in line for line in page.texts("#challenger .added"))
    rows = page.texts("#candidates tbody th")
    assert page.texts("#candidates .tag")[0] == "challenger"
    assert rows[-1] == "#0 original kept"
    assert "winner" not in page.texts(".tag")
    assert page.text("#candidates summary") == f"{27 - len(rows)} more"


@both_widths
def test_a_teachers_gain_is_agreement(show, size):
    page = show("taught", size)
    verdict = page.text("#verdict")
    assert "points of agreement with the teacher" in verdict
    assert "model-labelled" in verdict
    page.find(".toggle").click()
    everything = page.text("main") + " ".join(page.each("select", "node.textContent"))
    everything = everything.replace("is wrong", "").replace("the wrong", "")  # in the samples
    assert re.findall(r"(?i)\b(?:accuracy|right|wrong|fixed|broken)\b", everything) == []
    assert page.texts(".command")[0] == f"schemalint label {page.directory}"


@both_widths
def test_a_grid_names_its_best_cell_and_its_ties(show, size):
    page = show("grid", size)
    ranking, cells = page.result["ranking"], page.result["results"]
    best, second = ranking["best"], ranking["lead"]["against"]
    assert page.text("h1") == f"Tied for best #{best + 1} {cells[best]['mode']}"
    assert f"can't tell it from #{second + 1}" in page.text("#verdict")
    assert page.texts("#grid tbody th")[second].endswith("tied")
    assert [text.split()[0] for text in page.texts("#grid td b")] == [
        f"{cell['accuracy']:.1%}" for cell in cells
    ]
    for kind in ("fixed", "broken"):
        page.find(f"#verdict a[data-filter*={kind}]").click()
        assert page.count() == ranking["lead"][kind] > 0
    page.find("#paired tr:last-child a").click()
    assert page.texts("#matrices h3") == ["#1 plain team", "#3 tool team"]
    page.choose("result", "fixed")
    assert page.count() == cells[2]["comparison"]["fixed"]
    page.find("#verdict a[data-filter*=slice]").click()
    assert page.count() == 30


def test_every_item_that_is_still_wrong_can_be_listed(show):
    page = show("improved")
    wrong = [
        (pair["baseline"]["score"] < 1, pair["best"]["score"] < 1) for pair in page.result["items"]
    ]
    page.find("#verdict a[data-filter*=still]").click()
    assert page.count() == sum(after for _, after in wrong)
    page.choose("result", "wrong")
    assert page.count() == sum(map(all, wrong))
    assert "fixed" in page.texts(".number .tag")  # an item whose score rose, but not all the way


def test_without_labels_nothing_is_called_right(show):
    page = show("unlabelled")
    assert page.texts(".command") == [f"schemalint label {page.directory}"]
    assert page.texts(".tag.good") == []
    page.choose("result", "differ")
    assert page.count() == page.result["results"][1]["difference"]["count"]


@pytest.mark.parametrize("field", ["team", "urgency"])
def test_a_cell_of_a_matrix_leads_to_its_items(show, field):
    page = show("improved")
    Select(page.find("#matrix")).select_by_visible_text(field)
    for place, side in enumerate(["baseline", "best"], 1):
        outcomes = [pair[side] for pair in page.result["items"]]
        pairs = {
            o["row"]: (o["expected"][field], o["values"][field]) for o in outcomes if o["values"]
        }
        counts = Counter(pairs.values())
        cells = page.each(f"#matrices > :nth-child({place}) a", "node.ariaLabel")
        assert {f"{n}: {true} answered as {given}" for (true, given), n in counts.items()} <= {
            *cells
        }
        assert sum(int(cell.partition(":")[0]) for cell in cells) == len(outcomes)
    true, given = next(pair for pair in counts if pair[0] != pair[1])
    page.find(f"#matrices > :last-child a[aria-label$='{true} answered as {given}']").click()
    assert sorted(page.numbers()) == [row for row in pairs if pairs[row] == (true, given)]
    assert page.text("#cell") == f"Only items whose {field} is {true}, where Rewrite gave {given}."


def test_pages_filters_and_search(show):
    page = show("improved")
    for button, first in [("last", 41), ("previous", 21), ("first", 1), ("next", 21)]:
        page.find(f"#{button}").click()
        assert page.text("#shown") == f"Items {first} to {first + 19} of 60"
    page.choose("slice", "chat")
    assert page.text("#shown") == "Items 1 to 20 of 30"
    assert page.search("52")[0] == 52
    assert page.search("#5") == [5]
    assert page.search("CAFE") == page.search("wrong parcel") == page.search("café") == [7]
    assert page.search("won't") == page.search("won\u2019t") == page.search("pay sent") == [7]
    assert page.search("(no such") == []
    page.find("#clear").click()
    assert page.count() == 60


def test_controls_and_rows_agree_after_back(show, browser, run_of):
    page = show("improved")
    page.choose("result", "broken")
    page.find("#search").send_keys("order")
    page.find("nav a").click()
    rows = page.numbers()
    browser.get((run_of("kept") / "report.html").as_uri())
    browser.back()
    WebDriverWait(browser, 20).until(lambda _: browser.title.startswith("Improved"))
    assert page.each("#search, #result", "node.value") == ["order", "broken"]
    assert page.numbers() == rows
    browser.refresh()
    assert page.each("#search, #result", "node.value") == ["order", "broken"]
    assert page.numbers() == rows


def test_back_from_a_count_restores_the_filters(show, browser):
    page = show("improved")
    page.choose("slice", "chat")
    for link in ("#verdict a[data-filter*=fixed]", "#causes .count a"):
        page.find("#search").send_keys("order")
        before = page.each("#search, #slice, #result", "node.value"), page.numbers()
        page.find(link).click()
        assert page.each("#search", "node.value") == [""]
        browser.back()
        WebDriverWait(browser, 20).until(lambda _: page.each("#search", "node.value") != [""])
        assert (page.each("#search, #slice, #result", "node.value"), page.numbers()) == before


def test_what_differs_between_two_requests_is_marked(show):
    page = show("hostile")
    page.search("#2")
    page.find(".toggle").click()
    page.find(".details summary").click()
    WebDriverWait(page.browser, 20).until(lambda _: len(page.texts(".request")) == 2)
    assert "reasoning" in page.text(".request.after mark")
    assert "final_choice" not in page.text(".request .changed")
    assert page.texts(".request:not(.after) .changed") == []


def test_the_keyboard_alone_reaches_a_broken_items_request(show, browser):
    page = show("improved")

    def tab_to(selector):
        for _ in range(15):
            ActionChains(browser).send_keys(Keys.TAB).perform()
            if page.run("return document.activeElement.matches(arguments[0])", selector):
                assert page.each(":focus", "getComputedStyle(node).outlineStyle") != ["none"]
                return ActionChains(browser).send_keys(Keys.ENTER).perform()
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("[data-filter*=broken]")
    assert page.count() == page.result["holdout"]["broken"]
    tab_to(".toggle")
    tab_to(".details summary")
    assert '"model": "simulated"' in page.text(".request")


@both_widths
@pytest.mark.parametrize("name", ["improved", "grid"])
def test_no_labels_of_a_plot_overlap(show, name, size):
    page = show(name, size)
    texts = "[...node.querySelectorAll('text')].map((n) => n.getBoundingClientRect().toJSON())"
    plots = page.each(".plot", texts)
    assert plots
    for boxes in plots:
        assert len(boxes) > 2
        for a, b in combinations(boxes, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert min(across, down) < 2


def test_a_row_opens_to_the_exact_request(show):
    page = show("hostile")
    page.search("#1")
    assert page.texts(".reply .tag")[0] == "29% right"
    page.find(".toggle").click()
    request = page.run("return document.querySelector('.request').textContent")
    exact = json.dumps(page.result["items"][0]["baseline"]["request"], indent=2, ensure_ascii=False)
    assert request == exact.replace("\x9b", r"\x9b").replace("\u202e", r"\u202e")
    page.find(".toggle").click()
    assert page.texts(".details") == []


@pytest.mark.parametrize("name", ["hostile", "hostile_grid"])
def test_text_from_users_and_models_is_shown_as_text(show, browser, name):
    page = show(name, PHONE)
    page.find(".toggle").click()
    assert r"\u202e </script><!-- <img src=x onerror=" in page.text(".details")
    assert "\u202e" not in page.run("return document.body.textContent")
    assert page.run("return document.images.length") == 0
    assert browser.title.endswith("schemalint")
    assert page.run("return document.documentElement.scrollWidth") <= PHONE[0]

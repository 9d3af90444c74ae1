"""Answers the review list in the report, in a real browser."""

import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pyg_augprop import Result, fit
from tests.clusters import blobs
from tests.conftest import Run

sync_api = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

ODD = ["=1+1", "</script><script>alert(1)", 'say "hi"', "a, b; c", "007", "Größe 猫", "'=x", "-5"]
ODD += ["<!--<script>", "{{ 1 }} $& \\n", "__proto__"]


@pytest.fixture(scope="module")
def browser():
    with sync_api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


class Report:
    def __init__(self, page, downloads):
        self.page, self.downloads, self.press = page, downloads, page.keyboard.press

    def give(self, name, key="Enter"):
        self.page.keyboard.insert_text(name)
        self.press(key)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def offered(self, selector=".choices button"):
        return self.page.locator(selector).evaluate_all("found => found.map(b => b.value)")

    @property
    def id(self):
        return self.texts("#example figcaption")[0]

    @property
    def answers(self):
        return {row: name for row, name in enumerate(self.texts("#rows b")) if name}

    def save(self):
        with self.page.expect_download() as download:
            self.page.click("#save")
        download.value.save_as(path := self.downloads / download.value.suggested_filename)
        return path


@pytest.fixture
def report(browser, tmp_path, monkeypatch):
    """Opens a run's report. Any error or dialog in it, or request from it, fails the test."""
    monkeypatch.setenv("HOME", str(tmp_path))
    context, faults = browser.new_context(), []
    context.set_default_timeout(20_000)

    def open_(folder):
        page, url = context.new_page(), (folder / "report.html").absolute().as_uri()
        for event in ("pageerror", "dialog", "console"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda sent: sent.url == url or faults.append(sent))
        page.goto(url)
        return Report(page, tmp_path / "Downloads")

    open_.context = context
    yield open_
    context.close()
    assert not faults


@pytest.fixture(autouse=True)
def no_map(monkeypatch):
    """Spares the t-SNE, and puts every row on the map."""

    def every_row(space, *_):
        return [{"row": n, "x": 0, "y": 0, "label": 0, "given": False} for n in range(len(space))]

    monkeypatch.setattr("pyg_augprop.evaluation.report.embedding_map", every_row)


@pytest.mark.parametrize("name", ["run1", 'it\'s "a", b=$c 09', "007"])
def test_the_command_shown_reads_the_saved_answers(
    report, train, command, photos, tmp_path, monkeypatch, name
):
    monkeypatch.chdir(tmp_path)
    quoted = name.replace('"', r"\"")
    train(*photos.settings, "report=true", folder=f'"{quoted}"')
    run = Run(tmp_path / name)
    page, asked = report(run.folder), run.rows("review.csv")
    assert page.texts("#rows figcaption") == [row["id"] for row in asked]
    assert page.page.locator("#example img").evaluate("i => i.decode().then(() => i.naturalWidth)")
    for _ in range(12):
        page.give(photos.truth[page.id])
    page.save()
    (shown,) = page.texts("#commands code")
    assert shlex.split(shown)[:3] == ["python", "-m", "pyg_augprop.train"]
    command("train", *shlex.split(shown)[3:])

    (model,) = set(tmp_path.rglob("model.json")) - {run.folder / "model.json"}
    assert (model.parent.name == "run2") == (name == "run1")
    assert {r["id"]: r["label"] for r in Run(model.parent).rows("predictions.csv")} == photos.truth
    origins = json.loads(model.with_name("labels.json").read_text())["batches"][-1]["origins"]
    expected = {"audit": "audit", "label next": "picked"}
    assert origins == {row["id"]: expected[row["reason"]] for row in asked[:12]}


@pytest.mark.parametrize("known", [False, True])
def test_odd_names_stay_text_and_come_back(report, tmp_path, known):
    ids = [*ODD, "two\nlines", "a\r\nb", "tab\there", "7", "(none)"]
    names = [*ODD, "two\nlines"] if known else ODD
    frame = pd.DataFrame(np.eye(len(ids) + len(names)), [*ids, *(f"k{name}" for name in names)])
    result = fit(frame, [None] * len(ids) + names if known else None)
    examples = replace(result.examples, texts=[f"<b>{name}</b>" for name in frame.index])
    result = Result(replace(result.labels, examples=examples), result.pool, method="probe", seed=0)
    result.save(tmp_path / "run")
    page, expected = report(tmp_path / "run"), {}
    for number, name in enumerate(result.review().id):
        assert page.texts("#example p") == [f"<b>{name}</b>".replace("\r", "")]
        expected[name] = names[number % len(names)]
        page.give(expected[name].replace("\n", " "), "Enter" if known else "Shift+Enter")
    path = page.save()
    assert page.texts("#commands code") == [f'result = result.update("~/Downloads/{path.name}")']
    assert not pd.read_csv(path, dtype=str).stack().str.startswith("=").any()
    labels = result.update(f"~/Downloads/{path.name}").predictions.set_index("id").label
    assert labels[list(expected)].to_dict() == expected


def test_audit_rows_get_no_hint(report, tmp_path):
    x, given, _ = blobs([20] * 3, 4, spread=2)
    result = fit(x, np.array(["a", "b", "c", None])[given])
    result.save(tmp_path)
    page, asked = report(tmp_path), result.review()
    on_the_map = {title.partition(":")[0] for title in page.texts("circle title")}
    for row in asked[:9].itertuples():
        assert page.id == str(row.id) and (page.id in on_the_map) == (row.reason != "audit")
        hints = [] if row.reason == "audit" else [row.suggested]
        assert page.offered() == ["(none)", "(skip)", *hints, "a", "b", "c"]
        assert page.offered(".marked") == hints
        page.press("Enter")
        assert page.answers.get(row.Index) == row.suggested
        if not hints:
            page.press("ArrowRight")


def test_keys_clicks_undo_and_a_reload(report, tmp_path):
    start = fit(np.eye(12))
    for name in "ab":
        start.save(tmp_path / name)
    page = report(tmp_path / "a")
    page.give("apple juice")
    page.give("apple", "Shift+Enter")
    page.give("APPLE", "Shift+Enter")  # Another spelling is no new class.
    page.give("jui app")
    for key in "2-?":
        page.press(key)
    page.page.keyboard.type(" 2nd\n")
    page.page.click("#classes button[value=apple]")
    expected = ["apple juice", "apple", "apple", "apple juice", "apple", "(none)", "(skip)", "2nd"]
    expected = dict(enumerate([*expected, "apple"]))
    assert page.answers == expected and page.texts("#count") == ["9 of 12 answered"]

    first = page.save()
    page.page.locator("#rows > div").nth(1).click()
    page.give("typo")
    assert page.answers == expected | {1: "typo"} and page.page.is_hidden("#saved")
    assert page.save() != first
    page.page.reload()
    assert page.answers == expected | {1: "typo"} and page.page.is_visible("#saved")
    assert page.texts("#place") == ["Row 10"]
    page.press("Control+z")
    assert page.answers == expected and "typo" not in page.offered()
    assert report(tmp_path / "b").answers == {}

    report(tmp_path / "a").press("?")  # In a second tab.
    sync_api.expect(page.page.locator("#count")).to_have_text("10 of 12 answered")


def test_a_disputed_label_is_not_overruled_by_enter(report, tmp_path):
    x, given, _ = blobs([20] * 2, 8, spread=2)
    given[0] = 1
    (result := fit(x, given)).save(tmp_path)
    page = report(tmp_path)
    assert (page.id, page.offered("#hints button"), page.offered(".marked")) == (
        "0",
        ["0", "1"],
        [],
    )
    page.give("1")
    again = result.update(page.save())
    assert again.predictions.label[0] == 1 and "disputed" not in set(again.review().reason)


def test_a_browser_without_storage_says_so(report, tmp_path):
    fit(np.eye(4)).save(tmp_path)
    report.context.add_init_script("Storage.prototype.setItem = () => { throw Error() }")
    page = report(tmp_path)
    page.give("a")
    assert page.page.is_visible("#unstored")
    assert pd.read_csv(page.save()).label.tolist() == ["a"]


def test_150_classes_and_1000_rows_on_a_phone(report, tmp_path, monkeypatch):
    classes = [f"kind_{number:03}_" + "long" * (number % 9) for number in range(150)]
    monkeypatch.setattr("pyg_augprop.result.REVIEW_ROWS", 1000)
    fit(np.random.default_rng(0).normal(size=(1100, 4)), classes=classes).save(tmp_path)
    page = report(tmp_path)
    page.page.set_viewport_size({"width": 360, "height": 700})
    assert page.offered("#classes button") == classes and len(page.texts("#rows b")) == 1000
    assert page.page.evaluate("document.documentElement.scrollWidth") == 360
    page.give("no such class")  # The classes were declared.
    assert page.offered() == [] and page.answers == {}
    page.press("Escape")
    page.page.locator("#rows > div").last.click()
    page.give("_14", "ArrowDown")
    assert page.offered() == classes[140:]
    page.press("Enter")
    assert page.answers == {999: classes[141]} and page.texts("#place") == ["Row 1"]

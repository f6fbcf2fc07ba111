"""Opens the pages in Chromium. `make test-browser` runs this."""

import io
import re
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from tests.pictures.results import MARKUP, many_names, results_for
from tf1_restore.render.document import Status
from tf1_restore.render.html import page

KINDS = ("plan", "diff", "listing", "comparison")
NAMES = ["net/a/w", "net/a/b", f"net/{'long_' * 40}/w", f"{MARKUP}/w", "net/head/w"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "Chromium is not on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Fails the test if a page asks for anything, or runs a script."""
    tabs, events = [], []

    def open_page(markup, **settings):
        path = tmp_path / "page.html"
        path.write_text(markup, encoding="utf-8")
        tab = browser.new_page(**settings)
        tabs.append(tab)
        tab.on("request", lambda request: request.url == path.as_uri() or events.append(request))
        tab.on("dialog", lambda dialog: (events.append(dialog), dialog.dismiss()))
        tab.goto(path.as_uri())
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert events == []


@pytest.fixture(scope="module")
def small():
    return {kind: result._repr_html_() for kind, result in results_for(NAMES).items()}


def pixels(element):
    return np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"))


def contrast(*colours):
    """As the Web Content Accessibility Guidelines define it."""
    values = np.asarray(colours) / 255
    linear = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    darker, lighter = sorted(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return lighter / darker


def colour(element):
    text = element.evaluate("element => getComputedStyle(element).color")
    return [int(number) for number in re.findall(r"\d+", text)[:3]]


@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text_in_a_notebook_which_has_no_policy(show, small, kind):
    tab = show(f'<meta charset="utf-8">{small[kind]}')
    assert tab.locator("img, script").count() == 0 and "<img src=" in tab.inner_text("body")


@pytest.mark.parametrize("kind", KINDS)
def test_a_scope_folds_with_the_mouse_and_the_keyboard(show, small, kind):
    tab = show(page("", small[kind]), java_script_enabled=False)
    scope = tab.locator("details", has_text="net/").first
    inside = scope.locator("div .row").first
    assert inside.is_visible()
    scope.locator("summary").first.click()
    assert not inside.is_visible()
    tab.keyboard.press("Enter")
    assert inside.is_visible()


def test_a_bar_is_as_long_as_its_share_of_the_parameters(show, small):
    fills = show(page("", small["plan"])).locator("summary", has_text="net/").first.locator("i")
    restored, missing = (fill.bounding_box()["width"] for fill in fills.all())
    assert restored / missing == pytest.approx(3, 0.02)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_and_fills_stand_out_and_differ_without_their_colours(show, small, scheme):
    keys = "".join(f'<p class="key"><i class="{each.name}"></i></p>' for each in Status)
    tab = show(page("", small["plan"].replace("</h2>", f"</h2><div id=all>{keys}</div>")))
    tab.emulate_media(color_scheme=scheme)
    background = pixels(tab)[0, 0]
    assert (background.mean() < 128) == (scheme == "dark")
    for text in ("h2", "pre", ".name", ".number"):
        assert contrast(colour(tab.locator(text).first), background) >= 7
    fills = tab.locator("#all i").all()
    assert min(contrast(colour(fill), background) for fill in fills) >= 3
    inked = [
        np.abs(pixels(fill).astype(int) - background).max(-1)[2:10, 2:20] > 60 for fill in fills
    ]
    assert min((a != b).mean() for n, a in enumerate(inked) for b in inked[:n]) > 0.2


@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_runs_off_the_page(show, small, width):
    for kind in KINDS:
        tab = show(page("", small[kind]), viewport={"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, kind


def test_50_000_variables_take_a_few_screens_and_clicks_reach_the_odd_one(show):
    signs = {"plan": "✗", "diff": "≈", "comparison": "✗"}
    for kind, result in results_for(many_names()).items():
        tab = show(page("", result._repr_html_()))
        assert tab.evaluate("document.documentElement.scrollHeight") < 3500, kind
        if kind in signs:
            closed = tab.locator("details:not([open]) > summary:visible", has_text=signs[kind])
            while closed.count():
                closed.first.click()
            row = tab.locator("details div.row:visible", has_text=signs[kind])
            assert row.locator(".name").inner_text() == "w4", kind

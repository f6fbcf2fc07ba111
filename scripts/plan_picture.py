"""Writes docs/plan.png: the top of a plan's page, as Chromium draws it."""

import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import tf1_restore as tr
from tests.support.shapes import resnet_50
from tf1_restore.render.html import page

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "plan.png"


def zeros(classes: int) -> "dict[str, np.ndarray]":
    return {name: np.broadcast_to(np.float32(0), size) for name, size in resnet_50(classes).items()}


def main() -> None:
    plan = tr.plan_restore(zeros(1000), zeros(500), exclude="logits,block4/unit_3")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 900, "height": 415})
        tab.set_content(page("Plan", plan._repr_html_()))
        tab.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()

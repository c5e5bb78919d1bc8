"""Redraws docs/report.png from a study: python experiments/screenshot.py DIR [NAME]"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import hpsearch

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# Leaves the opening, and the first row of figures on what mattered.
TRIM = """(name) => {
  const kept = [...document.querySelectorAll("main > *")].slice(0, 2);
  const figure = document.querySelector("[data-figure=importance]") ?? document.querySelector("[data-figure]");
  document.querySelector("main").replaceChildren(...kept, figure.closest(".grid"));
  document.querySelector("main").style.paddingBottom = "24px";
  if (name) document.querySelector("h1").firstChild.textContent = `${name} `;
}"""


def main(folder, name=None):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        hpsearch.write_report(folder, report := Path(scratch, "report.html"))
        flags = [*QUIET.split(), "--disable-sync"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1200, "height": 600})
        page.goto(report.as_uri())
        page.wait_for_selector("body[data-drawn]")
        page.evaluate(TRIM, name)
        picture = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    picture.convert("RGB").quantize(256).save(Path(__file__).parents[1] / "docs" / "report.png", optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The interactive page, in a real browser."""

import re
import shutil

import pytest

BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)

needs_browser = pytest.mark.skipif(not BROWSER, reason="no Chromium or Chrome on the PATH")


class Explorer:
    """Reads what a page shows. `page` is a browser's tab, or a notebook's frame."""

    def __init__(self, page):
        self.page = page
        page.wait_for_selector("body.ready")

    def drawn(self):
        self.page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return self.page

    def view_s(self):
        view = self.drawn().locator("#view")
        return tuple(int(view.get_attribute(f"data-{end}-us")) / 1e6 for end in ("from", "until"))

    def axis(self, panel):
        found = self.drawn().locator(f".panel[data-name={panel}]")
        return tuple(float(found.get_attribute(f"data-{end}")) for end in ("low", "high"))

    def pixel(self, panel, time_s):
        (from_s, until_s), box = self.view_s(), self.page.locator(f"[data-name={panel}] .u-over").bounding_box()
        return box["x"] + box["width"] * (time_s - from_s) / (until_s - from_s), box["y"] + box["height"] / 2

    def rows(self):
        """Each row's cells, as the terminal's table has them."""
        cells = "[...row.querySelectorAll('th, td:not([data-name=note])')].map(cell => cell.textContent.trim())"
        return self.drawn().locator("aside tr").evaluate_all(f"rows => rows.map(row => {cells}.filter(Boolean))")

    def marks(self):
        return self.drawn().locator(".mark").evaluate_all("marks => marks.map(mark => mark.title)")

    def readout(self):
        """Its first heading, and its values by name."""
        names, values = (self.drawn().locator(f"#readout {tag}").all_text_contents() for tag in ("dt", "dd"))
        return self.page.locator("#readout b").first.text_content(), dict(zip(names, values, strict=True))


def printed_rows(text, *rules):
    """The cells of a printed table's rows for these rules."""
    rows = [re.split(r" {2,}", line.strip()) for line in text.splitlines()]
    return [row for row in rows if row[0] in rules]

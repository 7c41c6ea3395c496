"""The interactive page: how large it is, and how soon it is written, opens and zooms in headless Chromium."""

import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from measure import SEARCHTRACE, against, side_by_side

# Each key's time, from the press until the frame after the one that drew it. Zooming out draws the most points.
ZOOMS_MS = """async () => {
  const frame = () => new Promise(requestAnimationFrame), times = [];
  for (const key of "+-+-++++----") {
    await frame();
    const began = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    await frame();
    await new Promise(done => setTimeout(done));
    times.push(performance.now() - began);
  }
  return times.sort((a, b) => a - b);
}"""


def page_rows(
    name: str, capture: Path, page: Path, most_mb: float, most_zoom_ms: float, is_timed: bool
) -> Iterator[tuple[object, ...]]:
    """With `is_timed`, writing and opening have targets too."""
    from playwright.sync_api import sync_playwright

    (written,) = side_by_side((SEARCHTRACE, "analyze", capture, "--plot", page), repeats=3 if is_timed else 1)
    yield f"{name}: size (MB)", against(page.stat().st_size / 1e6, most_mb)
    yield f"{name}: written (s)", against(written.wall_s, 3) if is_timed else f"{written.wall_s:.3g}"
    if not (chromium := shutil.which("chromium")):
        yield f"{name}: in a browser", "Chromium is not installed (Debian: apt install chromium)"
        return
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1366, "height": 700})
        began = time.perf_counter()
        tab.goto(page.as_uri())
        tab.wait_for_selector("body.ready")
        opened_s, zooms_ms = time.perf_counter() - began, tab.evaluate(ZOOMS_MS)
    yield f"{name}: opens (s)", against(opened_s, 2) if is_timed else f"{opened_s:.3g}"
    yield f"{name}: median zoom (ms)", against(zooms_ms[len(zooms_ms) // 2], most_zoom_ms)
    yield f"{name}: slowest zoom (ms)", against(zooms_ms[-1], most_zoom_ms)

"""A headless Chromium, and checks of what it shows."""

import shutil
from contextlib import contextmanager

import pytest

WIDE, NARROW = 1200, 360
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
# Slanted tick labels are left out, since their boxes overlap where their letters do not.
_MISPLACED = """() => [...document.querySelectorAll("svg")].flatMap((svg) => {
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")]
    .filter((text) => !text.getAttribute("transform").includes("rotate(-35"))
    .map((text) => [text.textContent, text.getBoundingClientRect()]);
  const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
  return texts.flatMap(([name, a], place) => [
    ...(a.left < frame.left - 2 || a.right > frame.right + 2 || a.top < frame.top - 2
        || a.bottom > frame.bottom + 2 ? [`${name} is cut off`] : []),
    ...texts.slice(0, place)
      .filter(([, b]) => shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > 2)
      .map(([other]) => `${name} covers ${other}`),
  ]);
})"""


@contextmanager
def open_page(url):
    """The page, the complaints of its console, and the addresses that it asked for."""
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=_FLAGS).new_page()
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        yield page, complaints, requests


def assert_tidy(page):
    """Wide and narrow, nothing sticks out sideways and no lettering overlaps or is cut off."""
    for width in (WIDE, NARROW):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(_MISPLACED) == []

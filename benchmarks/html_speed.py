"""Times the HTML report of a large graph in Chromium: opening, filtering and sorting it."""

import argparse
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.cases import run_cases
from benchmarks.corpus import Unavailable
from benchmarks.process import MB, Meter, ours
from benchmarks.synthetic import write_model
from benchmarks.table import Finding, judged

_BROWSERS = ("chromium", "chromium-browser", "google-chrome")
_OPEN_MS, _RESPONSE_MS = 2000, 200
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_TIMED = f"""async ([selector, text]) => {{
    const control = document.querySelector(selector), start = performance.now();
    if (text) control.value = text;
    control.dispatchEvent(new Event(text ? "input" : "click"));
    await {_PAINTED};
    return performance.now() - start;
}}"""


@contextmanager
def chromium() -> Iterator[Any]:
    """The one on PATH, so that Playwright need not download its own."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise Unavailable("playwright is not installed") from error
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if not path:
        raise Unavailable("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        try:
            yield browser
        finally:
            browser.close()


def _visit(browser: Any, report: Path, ops: int) -> tuple[float, float, float]:
    """Milliseconds until the page is painted: after opening it, the slowest key and the slowest sort."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(report.as_uri())
    page.evaluate(_PAINTED)
    opening = 1e3 * (time.perf_counter() - start)
    if not page.text_content("#count").endswith(f" of {ops:,}"):
        raise SystemExit(f"the table does not hold {ops:,} ops")
    columns = page.eval_on_selector_all(".ops th", "all => all.map((each) => each.dataset.name)")
    sorting = max(page.evaluate(_TIMED, [f"th[data-name={name}]", ""]) for name in columns)
    query = "block.1*.gate"
    filtering = max(page.evaluate(_TIMED, ["#search", query[: typed + 1]]) for typed in range(len(query)))
    page.close()
    return opening, filtering, sorting


def large_graph(meter: Meter, arguments: argparse.Namespace) -> Iterator[Finding]:
    ops, report = max(arguments.ops // 4, 1) * 4, meter.scratch / "report.html"
    with chromium() as browser:
        check = ("check", write_model(meter.scratch / "chain.onnx", ops), "--target", "H100")
        commands = {
            f"check, {ops:,} ops": ours(*check),
            f"check --format html, {ops:,} ops": ours(*check, "--format", "html")._replace(output=report),
        }
        meter.compare(commands, runs=1)
        visits = [_visit(browser, report, ops) for _ in range(meter.runs)]
    yield Finding("size of the file", f"{report.stat().st_size / MB:.1f} MB")
    limits = {"open": _OPEN_MS, "filter, slowest key": _RESPONSE_MS, "sort, slowest column": _RESPONSE_MS}
    for (name, limit), taken in zip(limits.items(), map(median, zip(*visits, strict=True)), strict=True):
        yield judged(name, f"{taken:,.0f} ms", f"< {limit:,} ms", taken < limit)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=100_000, help="the size of the graph (default: 100000)")
    return run_cases(parser, {"large_graph": large_graph})


if __name__ == "__main__":
    raise SystemExit(main())

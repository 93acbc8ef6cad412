"""Draws docs/report.png from the corpus's GPT-2: python -m scripts.report_picture"""

import tempfile
from pathlib import Path

from benchmarks.corpus import Unavailable, corpus_file
from benchmarks.html_speed import chromium
from benchmarks.process import Meter, ours

PICTURE = Path(__file__).parent.parent / "docs/report.png"
MODEL = "models/gpt2_fp32_s128.pt2"
WIDTH, ROWS = 1200, 1
SCALE = 0.8  # keeps the file under 200 KB


def draw(scratch: Path) -> None:
    model = corpus_file(MODEL)
    (scratch / model.name).symlink_to(model)  # so that the page shows no folder
    Meter(scratch, runs=1).once(ours("check", model.name, "--target", "H100", "-o", "report.html"))
    with chromium() as browser:
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=SCALE)
        page.goto((scratch / "report.html").as_uri())
        rows = page.locator("tr.op")
        rows.first.click()
        page.evaluate("scrollTo(0, 0)")
        page.mouse.move(0, 0)
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": rows.nth(ROWS).bounding_box()["y"]}
        page.screenshot(path=PICTURE, full_page=True, clip=clip)


def main() -> None:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            draw(Path(scratch))
    except Unavailable as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()

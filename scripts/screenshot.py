"""Draws the README's picture from a real run: python scripts/screenshot.py"""

import os
import subprocess
import sys
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.text import Text

ROOT = Path(__file__).parent.parent
ARGUMENTS = ("check", "examples/decoder/broken.toml")
COLUMNS = 96
# rich's own template loads its font from the network.
TEMPLATE = """<svg class="rich-terminal" viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: Menlo, Consolas, monospace; font-size: {char_height}px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{matrix}</g>
</svg>
"""


def main() -> None:
    environment = {**os.environ, "FORCE_COLOR": "1", "TERM": "xterm-256color", "COLUMNS": str(COLUMNS)}
    command = [sys.executable, "-m", "tensorcore_audit", *ARGUMENTS]
    output = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    console = Console(record=True, width=COLUMNS, file=StringIO())
    console.print(Text.from_ansi(f"$ tensorcore-audit {' '.join(ARGUMENTS)}\n{output.stdout}".rstrip()))
    console.save_svg(str(ROOT / "docs/check.svg"), title="", code_format=TEMPLATE, unique_id="check")


if __name__ == "__main__":
    main()

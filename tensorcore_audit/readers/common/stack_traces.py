"""The user's line in a Python stack trace that PyTorch saved."""

import re

from tensorcore_audit.model.graph import Location

_FRAME = re.compile(r'File "([^"]+)", line (\d{1,9})')
_TORCH_FILE = re.compile(r"(?:^|[/\\])torch[/\\]|^<")


def user_location(stack_trace: str) -> Location | None:
    frames = [(file, line) for file, line in _FRAME.findall(stack_trace) if not _TORCH_FILE.search(file)]
    return Location(frames[-1][0], int(frames[-1][1])) if frames else None

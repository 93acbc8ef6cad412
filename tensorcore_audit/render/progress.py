"""A progress bar on stderr, which appears only on a terminal and only once there is progress to show."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from tensorcore_audit.render.text import printable


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    with ExitStack() as stack:

        @cache
        def start() -> Callable[[str, float], None]:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False))
            bar = stack.enter_context(
                Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            )
            task = bar.add_task("", total=1)
            return lambda label, done: bar.update(task, description=printable(label)[-40:], completed=done)

        yield (lambda label, done: start()(label, done)) if sys.stderr.isatty() else None

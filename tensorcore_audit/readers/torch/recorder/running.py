"""Sets a recording up, and takes everything down again."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import Lock

import torch

from tensorcore_audit.frameworks import PYTORCH
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.frameworks import minor_release
from tensorcore_audit.model.graph import Graph, recording_label
from tensorcore_audit.model.problems import Problem, refusal
from tensorcore_audit.readers.plan import PLAN
from tensorcore_audit.readers.torch.recorder.autocast import Regions
from tensorcore_audit.readers.torch.recorder.mode import RecordingMode
from tensorcore_audit.readers.torch.recorder.tally import Tally

_OLDEST_TORCH = (2, 6)
_ONE_AT_A_TIME = Lock()


def _problems(regions: Regions, label: str) -> tuple[Problem, ...]:
    remedy = 'Record CPU tensors under torch.autocast("cpu"), or on a GPU'
    return tuple(
        Problem.of(Code.AUTOCAST_AMBIGUOUS, f"{place.file}:{place.line} {text}. {remedy}", label)
        for text, place in regions.doubts.items()
    )


@contextmanager
def recording(
    name: str,
    autocast: Dtype | None,
    mode: str | None,
    references: Mapping[str, Callable[..., object]],
    keep: Callable[[Graph], None],
) -> Iterator[None]:
    """`keep` gets the graph of a block that ran to its end."""
    version = minor_release(torch.__version__)
    if version < _OLDEST_TORCH:
        raise refusal(
            Code.MISSING_TOOL, f"record() needs torch 2.6 or later, and this is {torch.__version__}"
        )
    if not _ONE_AT_A_TIME.acquire(blocking=False):
        raise refusal(Code.BAD_INPUT, "another record() block is open; record one at a time")
    regions, label = Regions(autocast), recording_label(name)
    tally = Tally(regions, mode)
    watcher = RecordingMode(tally, references)
    try:
        # Compiled code would launch kernels that no mode sees.
        with (
            torch.compiler.set_stance("force_eager"),
            regions.following(),
            watcher.catching_whole_ops(),
            watcher,
        ):
            yield
    finally:
        _ONE_AT_A_TIME.release()
    problems = _problems(regions, label)
    keep(
        Graph(
            label,
            PLAN.format,
            PYTORCH,
            tally.ops(),
            framework_version=version,
            problems=problems,
            recording=name,
        )
    )

"""Records a small profiler trace for the examples."""

import gzip
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.gpu.job import Job
from benchmarks.gpu.pytorch import cuda_torch
from benchmarks.table import Finding, judged
from tensorcore_audit.api import audit

# The other keys can name the host and its paths.
_KEPT = ("schemaVersion", "deviceProperties", "record_shapes", "displayTimeUnit", "traceEvents")


def record(torch: Any, device: str, path: Path) -> None:
    """A bf16 encoder layer under a head that was left in fp32, as in the mistake that the gate is for."""
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True, device=device, dtype=torch.bfloat16)
    head = torch.nn.Linear(512, 4096, device=device)
    tokens = torch.randn(4, 128, 512, device=device, dtype=torch.bfloat16)
    layer.eval().requires_grad_(False)
    head.requires_grad_(False)
    torch.backends.mha.set_fastpath_enabled(False)  # it would fuse the layer into one op

    def step() -> None:
        with torch.profiler.record_function("encoder"):
            hidden = layer(tokens)
        with torch.profiler.record_function("head"):
            head(hidden.float()).sum().item()  # waits for the kernels

    step()
    with torch.profiler.profile(record_shapes=True) as profile:
        step()
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "trace.json")
        profile.export_chrome_trace(str(raw))
        trace = json.loads(raw.read_bytes())
    kept = {key: trace[key] for key in _KEPT if key in trace}
    path.write_bytes(gzip.compress(json.dumps(kept).encode(), mtime=0))


def profiler_trace(job: Job) -> Iterator[Finding]:
    path = job.out / "trace.json.gz"
    record(cuda_torch(), "cuda", path)
    with tempfile.TemporaryDirectory() as folder:
        (exemptions := Path(folder, "exemptions.toml")).write_text("version = 1\n", encoding="utf-8")
        ops = audit(path, exemptions=exemptions).ops
    flagged = sorted({op.site.partition("/")[0] for op in ops if op.verdict == "violation"})
    result = f"{path.name}, {path.stat().st_size:,} bytes; violations in: {', '.join(flagged) or 'none'}"
    yield judged("profiler trace", result, "only the fp32 head", flagged == ["head"])

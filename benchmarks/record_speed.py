"""Records a training step of a 70B Llama on meta tensors, beside PyTorch's FLOP counter."""

import argparse
from collections.abc import Iterator
from statistics import median

from benchmarks.cases import run_cases
from benchmarks.process import MB, Meter, python
from benchmarks.table import Finding, judged

_MOST_TIMES_LONGER, _MOST_BYTES = 1.5, 2000 * MB
_STEP = """
import sys, time, torch, transformers, tensorcore_audit
from torch.utils.flop_counter import FlopCounterMode

config = transformers.LlamaConfig(
    hidden_size=8192, intermediate_size=28672, num_hidden_layers=80, num_attention_heads=64,
    num_key_value_heads=8, vocab_size=128256,
)
with torch.device("meta"):
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    tokens = torch.zeros(1, 2048, dtype=torch.long)
optimizer = torch.optim.AdamW(model.parameters())
start = time.perf_counter()
with {watcher}:
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
open(sys.argv[1], "a").write(f"{{time.perf_counter() - start}}\\n")
"""
_WATCHERS = {"record": "tensorcore_audit.record('H100')", "FlopCounterMode": "FlopCounterMode(display=False)"}


def step(meter: Meter, arguments: argparse.Namespace) -> Iterator[Finding]:
    """The block alone is timed, since imports and building the model would flatter the ratio."""
    logs = {name: meter.scratch / name for name in _WATCHERS}
    commands = {name: python(_STEP.format(watcher=code), logs[name]) for name, code in _WATCHERS.items()}
    recorded, _ = meter.compare(commands)
    own, peers = (median(map(float, log.read_text().split())) for log in logs.values())
    result = f"{own:.1f} s against {peers:.1f} s, {own / peers:.2f}x"
    yield judged("the block's time", result, f"<= {_MOST_TIMES_LONGER}x", own <= _MOST_TIMES_LONGER * peers)
    yield judged("memory", f"{recorded.peak / MB:,.0f} MB", "< 2 GB", recorded.peak < _MOST_BYTES)


if __name__ == "__main__":
    raise SystemExit(run_cases(argparse.ArgumentParser(description=__doc__), {"step": step}))

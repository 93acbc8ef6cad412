"""Builds inputs of any size."""

import gzip
import json
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.corpus import corpus_trace

Event = dict[str, Any]

_SEED_TRACE = "h100_qwen05b_bf16"  # has shapes, a Python stack and memory events
_LINKS = ("correlation", "External id", "Ev Idx", "Python id", "Python parent id")


def _shifted(event: Event, time: float, ids: int) -> Event:
    moved = event | {"ts": round(event["ts"] + time, 3)}
    if "id" in event:
        moved["id"] += ids
    if args := event.get("args"):
        moved["args"] = args | {key: args[key] + ids for key in _LINKS if args.get(key)}
    return moved


def write_trace(path: Path, size: float) -> Path:
    """Repeats a real trace, as if more steps had been profiled, until the file has `size` bytes."""
    trace = json.loads(gzip.decompress(corpus_trace(_SEED_TRACE).read_bytes()))
    events: list[Event] = trace.pop("traceEvents")
    period = max(each["ts"] + each.get("dur", 0) for each in events) - min(each["ts"] for each in events) + 1
    stride = 1 + max(each.get("args", {}).get(key) or 0 for each in events for key in _LINKS)
    with path.open("wb") as file:
        file.write(msgspec.json.encode(trace)[:-1] + b',"traceEvents":[')
        for step in count():
            repeat = [_shifted(each, step * period, step * stride) for each in events]
            file.write(msgspec.json.encode(repeat)[1:-1])
            if file.tell() >= size:
                break
            file.write(b",\n")
        file.write(b"]}")
    return path


def write_model(path: Path, ops: int) -> Path:
    """A chain of fp16 matmuls and activations. Each block's second matmul has too few columns for a tile."""
    from onnx import TensorProto, helper, save

    def tensor(name: str, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT16, shape)

    nodes, blocks = [], max(1, ops // 4)
    for block in range(blocks):
        x, up, act, gate, y = f"x{block}", f"up{block}", f"act{block}", f"gate{block}", f"x{block + 1}"
        nodes += [
            helper.make_node("MatMul", [x, "square"], [up], f"block.{block}.up"),
            helper.make_node("Relu", [up], [act], f"block.{block}.act"),
            helper.make_node("MatMul", [act, "column"], [gate], f"block.{block}.gate"),
            helper.make_node("Mul", [act, gate], [y], f"block.{block}.scale"),
        ]
    inputs = [tensor("x0", 128, 1024), tensor("square", 1024, 1024), tensor("column", 1024, 1)]
    save(
        helper.make_model(helper.make_graph(nodes, "chain", inputs, [tensor(f"x{blocks}", 128, 1024)])), path
    )
    return path


def write_exemptions(path: Path, entries: int) -> Path:
    """Entries for `write_model`'s gates, half by exact site and half by glob."""
    sites = (f"block.{block}.{'gate' if block % 2 else 'g*'}" for block in range(entries))
    tables = (f'[[exempt]]\nkind = "shape"\nsites = ["{site}"]\nreason = "One column."\n' for site in sites)
    path.write_text("\n".join(["version = 1\n", *tables]), encoding="utf-8")
    return path

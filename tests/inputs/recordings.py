"""What profilers and TensorRT write."""

import csv
import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support import write

SGEMM = "ampere_sgemm_128x64_tn"
HGEMM = "ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_stages_32x5_tn"
RELU = "void at::native::vectorized_elementwise_kernel<4, at::native::ReluFunctor>(int, float*)"
A100 = {"id": 0, "name": "NVIDIA A100-SXM4-40GB", "computeMajor": 8, "computeMinor": 0}


def call(op, *kernels, dims=None, dtype="float", module=None, step=0, api="cudaLaunchKernel"):
    """One call of an op, or of none, whose kernels take 10 µs each."""
    return {
        "op": op,
        "kernels": kernels,
        "dims": dims,
        "dtype": dtype,
        "module": module,
        "step": step,
        "api": api,
    }


def mm(*kernels, m=64, n=256, k=128, **others):
    return call("aten::mm", *kernels, dims=[[m, k], [k, n]], **others)


def _span(category, name, start, length, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 1,
        "tid": 1,
        "ts": start,
        "dur": length,
        "args": args,
    }


def events(*calls, start=1000):
    found, steps = [], set()
    for index, each in enumerate(calls):
        at = start + index * 1000
        if each["step"] and each["step"] not in steps:
            steps.add(each["step"])
            found.append(_span("user_annotation", f"ProfilerStep#{each['step']}", at, 1000))
        if each["module"]:
            found.append(_span("python_function", f"nn.Module: {each['module']}", at + 1, 900))
        if each["op"]:
            dims = each["dims"]
            shapes = {"Input Dims": dims, "Input type": [each["dtype"]] * len(dims)} if dims else {}
            found.append(_span("cpu_op", each["op"], at + 2, 800, **shapes))
        for serial, kernel in enumerate(each["kernels"]):
            # A graph launch is one call for all its kernels.
            link = at + (0 if "Graph" in each["api"] else serial * 20)
            if link > at or not serial:
                found.append(_span("cuda_runtime", each["api"], link + 10, 4, correlation=link))
            run = _span("kernel", kernel, at + 100 + serial * 20, 10, correlation=link, device=0)
            found.append(run | {"pid": 0, "tid": 7})
    return found


def trace(*calls, name="trace.json", device=A100, start=1000):
    content = {"deviceProperties": [device] if device else [], "traceEvents": events(*calls, start=start)}
    return write(name, json.dumps(content))


def _csv(name, rows, before=""):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return write(name, before + text.getvalue())


def ncu_long(*launches, name="ncu.csv", capability="8.0"):
    """Each launch is a kernel's name and its metrics, and takes 1,500 µs."""
    rows = [("ID", "Process ID", "Kernel Name", "CC", "Metric Name", "Metric Unit", "Metric Value")]
    for index, (kernel, metrics) in enumerate(launches):
        head = (index, 77, kernel, capability)
        rows.append((*head, "gpu__time_duration.sum", "usecond", "1,500"))
        rows += [(*head, metric, "inst", f"{value:,}") for metric, value in metrics.items()]
    return _csv(name, rows, before="==PROF== Connected to process 77\n")


def ncu_wide(*launches, name="ncu.csv", capability="8.0"):
    names = list(launches[0][1])
    rows = [
        ("ID", "Process ID", "Kernel Name", "CC", "gpu__time_duration.sum", *names),
        ("", "", "", "", "ms", *["inst"] * len(names)),
    ]
    for index, (kernel, metrics) in enumerate(launches):
        rows.append((index, 77, kernel, capability, "1.5", *(f"{metrics[each]:,}" for each in names)))
    return _csv(name, rows)


def nsys_summary(*kernels, name="kern_sum.csv"):
    """Each kernel is its name, its launches and its nanoseconds."""
    total = sum(time for _, _, time in kernels)
    rows = [(f"{100 * time / total:.1f}", time, launches, kernel) for kernel, launches, time in kernels]
    return _csv(name, [("Time (%)", "Total Time (ns)", "Instances", "Name"), *rows])


def nsys_export(*launches, name="run.sqlite", then=""):
    """Each launch is an NVTX range, or None, and a kernel that takes 10 µs. `then` is SQL to run last."""
    path, process = Path(name), 5 << 24
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            PRAGMA page_size = 512;
            CREATE TABLE StringIds (id, value);
            CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL
                (start, end, deviceId, globalPid, correlationId, demangledName);
            CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId);
            CREATE TABLE NVTX_EVENTS (start, end, globalTid, text, textId);
            CREATE TABLE TARGET_INFO_GPU (id, name, computeMajor, computeMinor);
            INSERT INTO StringIds VALUES (0, 'cudaLaunchKernel_v7000');
            INSERT INTO TARGET_INFO_GPU VALUES (0, 'NVIDIA A100-SXM4-40GB', 8, 0);
        """)
        for serial, (label, kernel) in enumerate(launches, 1):
            at = serial * 100_000
            rows = {
                "StringIds": (serial, kernel),
                "CUPTI_ACTIVITY_KIND_KERNEL": (at + 5000, at + 15_000, 0, process, serial, serial),
                "CUPTI_ACTIVITY_KIND_RUNTIME": (at + 100, at + 200, process + 1, serial, 0),
                "NVTX_EVENTS": (at, at + 1000, process + 1, label, None),
            }
            for table, row in rows.items():
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        database.executescript(then)
    return path


def conv_layer(name, tactic, datatype="Channel major FP16 format"):
    return {
        "Name": name,
        "LayerType": "CaskConvolution",
        "Inputs": [{"Dimensions": [1, 64, 56, 56], "Format/Datatype": datatype}],
        "Outputs": [{"Dimensions": [1, 128, 28, 28], "Format/Datatype": datatype}],
        "Kernel": [3, 3],
        "OutMaps": 128,
        "Groups": 1,
        "TacticName": tactic,
    }


def engine(*layers, name="engine.graph.json"):
    return write(name, json.dumps({"Layers": layers}))

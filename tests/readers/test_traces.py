"""PyTorch profiler traces."""

import gzip
import json
from pathlib import Path

import pytest

from tests.inputs.documents import backlog, policy
from tests.inputs.recordings import A100, HGEMM, RELU, SGEMM, call, events, mm, trace
from tests.support import check, fields, only_op, refusal, spawn, write

STEP = (mm(SGEMM, module="Linear_0"), call("aten::relu", RELU), mm(HGEMM, dtype="c10::Half"))


def test_a_trace_gives_ops_with_their_shapes_kernels_and_times():
    result = check(trace(*STEP))
    assert [fields(op, "site kind dtype m n k unit cause") for op in result.json["ops"]] == [
        ("Linear_0/aten::mm", "matmul", "f32", 64, 256, 128, "cuda_core", "tf32-off"),
        ("aten::relu", "memory", None, None, None, None, "memory", None),
        ("aten::mm", "matmul", "f16", 64, 256, 128, "tensor_core", None),
    ]
    summary = result.json["summary"]
    assert {key: summary[key] for key in ("violations", "exempt", "launches", "flops", "time_us")} == {
        "violations": 1,
        "exempt": 0,
        "launches": 3,
        "flops": {"tensor_core": 2 * 64 * 256 * 128, "cuda_core": 2 * 64 * 256 * 128, "unknown": 0},
        "time_us": {"tensor_core": 10, "cuda_core": 10, "memory": 10, "unknown": 0},
    }


def test_time_is_summed_by_each_kernels_own_unit_and_leaves_out_copies():
    copy = {"ph": "X", "cat": "gpu_memcpy", "name": "Memcpy HtoD", "ts": 5, "dur": 500}
    report = check(write("t.json", json.dumps([*events(mm(SGEMM, RELU)), copy]))).json
    assert report["summary"]["time_us"] == {"tensor_core": 0, "cuda_core": 10, "memory": 10, "unknown": 0}
    assert (report["summary"]["launches"], report["ops"][0]["time_us"]) == (2, 20)


def test_compression_and_the_file_name_make_no_difference():
    plain = check(trace(*STEP)).out
    Path("recording.bin").write_bytes(gzip.compress(Path("trace.json").read_bytes()))
    assert check("recording.bin").out == plain.replace("trace.json", "recording.bin")


def test_the_spellings_of_2021_give_the_same_result():
    expected, text = check(trace(*STEP)).out, Path("trace.json").read_text()
    renamed = {
        '"kernel"': '"Kernel"',
        "cuda_runtime": "Runtime",
        "cpu_op": "Operator",
        "Input Dims": "Input dims",
        "deviceProperties": "computeProperties",
        "computeMajor": "major",
        "computeMinor": "minor",
    }
    for new, old in renamed.items():
        text = text.replace(new, old)
    assert check(write("trace.json", text)).out == expected


@pytest.mark.parametrize(
    ("op", "dims", "sizes"),
    [
        ("aten::addmm", [[256], [64, 128], [128, 256]], (64, 256, 128, 1)),
        ("aten::bmm", [[12, 64, 32], [12, 32, 48]], (64, 48, 32, 12)),
        ("aten::baddbmm", [[1], [12, 64, 32], [12, 32, 48]], (64, 48, 32, 12)),
        ("aten::mm", None, (None, None, None, None)),
    ],
)
def test_sizes_come_from_the_recorded_shapes(op, dims, sizes):
    assert fields(only_op(trace(call(op, SGEMM, dims=dims))), "m n k batch") == sizes


def test_repeated_calls_fold_into_one_op():
    op = only_op(trace(*[mm(SGEMM)] * 3))
    assert fields(op, "count time_us flops") == (3, 30, 3 * 2 * 64 * 256 * 128)
    assert fields(op["kernels"][0], "name launches time_us") == (SGEMM, 3, 30)


def test_one_slow_call_does_not_hide_among_fast_ones():
    ops = check(trace(mm(HGEMM), mm(SGEMM), mm(HGEMM))).json["ops"]
    assert [fields(op, "count verdict") for op in ops] == [(2, "ok"), (1, "violation")]


def test_sites_do_not_depend_on_clocks_ids_or_step_numbers():
    first = check(trace(mm(SGEMM, module="Linear_0", step=3))).out
    assert check(trace(mm(SGEMM, module="Linear_0", step=90), start=1_700_000_000)).out == first


@pytest.mark.parametrize(
    ("op", "api"),
    [
        (None, "cudaLaunchKernel"),
        ("CompiledFunction", "cuLaunchKernel"),
        ("ours::fused_block", "cudaLaunchKernel"),
        ("aten::relu", "cudaGraphLaunch"),
    ],
)
def test_kernels_with_no_telling_op_are_ops_of_their_own(op, api):
    ops = check(trace(call(op, HGEMM, SGEMM, SGEMM, RELU, api=api))).json["ops"]
    assert sorted(fields(each, "kind unit count") for each in ops) == [
        ("matmul", "cuda_core", 2),
        ("matmul", "tensor_core", 1),
        ("memory", "memory", 1),
    ]


def test_a_matmul_whose_kernel_record_was_lost_does_not_pass():
    kept = [each for each in events(mm(SGEMM), call("aten::relu", RELU)) if each["name"] != SGEMM]
    op = only_op(write("trace.json", json.dumps(kept)))
    assert fields(op, "unit cause verdict") == ("unknown", "no-kernel", "violation")


def test_a_recording_keeps_the_gpu_that_it_ran_on():
    result = check(trace(mm(HGEMM)), "--target", "H100")
    assert (result.json["ops"][0]["target"], result.codes) == (f"{A100['name']} (sm_80)", ["target-ignored"])
    assert only_op(trace(mm(HGEMM), device=None), "--target", "A100")["target"] == "A100 (sm_80)"


@pytest.mark.parametrize(
    ("calls", "device", "message"),
    [
        ([mm()], None, "CPU-only"),
        ([mm("Cijk_Ailk_Bljk")], {"id": 0, "name": "AMD Instinct MI250X"}, "AMD ROCm"),
        ([mm("Cijk_Ailk_Bljk", api="hipLaunchKernel")], None, "AMD ROCm"),
    ],
)
def test_a_trace_with_no_nvidia_kernels_is_refused(calls, device, message):
    assert message in refusal("check", trace(*calls, device=device))


def test_a_folder_of_ranks_is_judged_against_one_policy():
    trace(mm(SGEMM, module="Head"), name="job/rank0.json")
    trace(mm(SGEMM, module="Head"), mm(SGEMM, module="Body"), name="job/rank1.json")
    policy(backlog(sites=["Head/*"], max_count=1))
    assert [fields(op, "input verdict") for op in check("job").json["ops"]] == [
        ("job/rank0.json", "exempt"),
        ("job/rank1.json", "exempt"),
        ("job/rank1.json", "violation"),
    ]


def test_large_ranks_are_read_in_parallel_with_the_same_result():
    paths = [trace(*[mm(SGEMM)] * count, name=f"job/rank{count}.json") for count in (1, 2)]
    expected = check("job")
    for path in paths:
        write(path, path.read_text() + " " * (2 << 20))
    assert spawn("check", "job", "--format", "json") == expected
    write(paths[1], "{" + " " * (2 << 20))
    damaged = spawn("check", "job")
    assert (damaged.code, "rank2.json" in damaged.err, "Traceback" in damaged.err) == (2, True, False)

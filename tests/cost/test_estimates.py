"""What work should take, with no GPU."""

import json
import random

import pytest

from benchmarks import cost_accuracy
from benchmarks.timings import error_pct, load_timings
from tensorcore_audit.model.gpus import GPUS
from tests.inputs.documents import linear, plan
from tests.inputs.recordings import A100, HGEMM, SGEMM, call, events, mm, nsys_summary, trace
from tests.support import check, fields, needs_corpus, only_op, tca, write

BIG = {"rows": 4096, "n": 4096, "k": 4096}
ALIGN1 = "cutlass_80_tensorop_f16_s16816gemm_f16_128x128_32x4_tn_align1"
TIMES = "estimated_us healthy_us lost_us"


def timed(*calls, time_us, device=A100):
    found = [each | {"dur": time_us} if each["cat"] == "kernel" else each for each in events(*calls)]
    return write("t.json", json.dumps({"deviceProperties": [device], "traceEvents": found}))


def half_mm(kernel=HGEMM, **sizes):
    return mm(kernel, dtype="c10::Half", **({"m": 4096, "n": 4096, "k": 4096} | sizes))


def test_a_large_matmul_runs_near_the_peak_and_loses_nothing():
    estimated, healthy, lost = fields(only_op(plan(linear(dtype="bf16", count=3, **BIG))), TIMES)
    at_peak = 3 * 2 * 4096**3 / 312e6
    assert at_peak < estimated < 1.4 * at_peak
    assert (healthy, lost) == (estimated, 0)


def test_f32_loses_what_tf32_would_save():
    report = check(plan(linear(**BIG), linear("ok", dtype="bf16", **BIG))).json
    slow, fine = report["ops"]
    assert (
        slow["lost_us"]
        == slow["estimated_gain_us"]
        == pytest.approx(slow["estimated_us"] - slow["healthy_us"])
    )
    assert slow["healthy_us"] == check("plan.toml", "--tf32").json["ops"][0]["estimated_us"]
    share = 100 * slow["lost_us"] / (slow["estimated_us"] + fine["estimated_us"])
    assert fields(report["summary"], "lost_us lost_pct") == (slow["lost_us"], pytest.approx(share, abs=0.001))


def test_one_row_is_bound_by_its_weights_and_loses_nothing():
    sizes = {"dtype": "f16", "rows": 1, "n": 32768, "k": 8192}
    whole, packed = check(plan(linear(**sizes), linear(weights="s4", **sizes))).json["ops"]
    at_peak = 2 * 32768 * 8192 / 2039e3
    assert at_peak < whole["estimated_us"] < 1.4 * at_peak
    assert packed["estimated_us"] < whole["estimated_us"] / 2.5
    assert (whole["lost_us"], packed["lost_us"]) == (0, 0)


def test_a_tiny_matmul_takes_its_launch():
    assert 2 < only_op(plan(linear(dtype="f16", rows=8, n=8, k=8)))["estimated_us"] < 6


def test_a_last_wave_that_is_nearly_empty_costs_more_than_its_flops():
    def time(rows):
        return only_op(plan(linear(dtype="bf16", rows=rows, n=6912, k=512)))["estimated_us"]

    assert time(513) / time(512) > 1.03


def test_an_unaligned_matmul_passes_and_loses_time():
    odd, even = check(plan(*(linear(dtype="f16", rows=4096, n=n, k=768) for n in (50257, 50264)))).json["ops"]
    assert (odd["verdict"], odd["advice"][0]["code"]) == ("ok", "slow-alignment")
    assert odd["healthy_us"] == pytest.approx(even["estimated_us"], rel=0.01)
    assert odd["lost_us"] == pytest.approx(0.8 * odd["healthy_us"], rel=0.05)


def test_attention_is_cheaper_when_causal_and_far_dearer_when_unfused():
    def attention(dtype="bf16", **keys):
        table = {"batch": 4, "heads": 32, "query": 4096, "head_dim": 128} | keys
        return only_op(plan({"site": "a", "op": "attention", "dtype": dtype, "attention": table}))

    full, unfused = attention(), attention(kv_heads=8, mask=True)
    assert attention(causal=True)["estimated_us"] < 0.7 * full["estimated_us"]
    assert (unfused["cause"], unfused["lost_us"] > 10 * full["estimated_us"]) == ("attention-math", True)


def test_convolutions_with_one_gemm_differ_in_their_traffic():
    def conv(**keys):
        table = {"batch": 64, "out_channels": 16, "size": [56, 56]} | keys
        return only_op(plan({"site": "c", "op": "conv", "dtype": "f16", "conv": table}))["estimated_us"]

    assert conv(in_channels=576, filter=1) > 2 * conv(in_channels=64, filter=3, padding=1)


def test_a_range_is_priced_and_shown_where_it_loses_the_most():
    ranged, at_top = check(plan(linear(**BIG | {"rows": [1, 4096]}), linear(**BIG))).json["ops"]
    assert fields(ranged, f"cause m {TIMES}") == fields(at_top, f"cause m {TIMES}")


@pytest.mark.parametrize("op", [linear(rows=None), linear(op="mystery"), linear(kernels=[])])
def test_nothing_bounds_the_loss_of_an_op_that_has_no_size_or_unit(op):
    assert fields(only_op(plan(op)), TIMES) == (None, None, None)


def test_every_gpu_has_estimates_within_its_peaks():
    for index, gpu in enumerate(GPUS):
        plan(
            linear(dtype="f16", rows=8192, n=8192, k=8192),
            linear(**BIG),
            target=str(gpu),
            name=f"p/{index:03}.toml",
        )
    ops = check("p").json["ops"]
    for gpu, half, single in zip(GPUS, ops[::2], ops[1::2], strict=True):
        assert 1 < half["estimated_us"] / (half["flops"] / (gpu.f16 or gpu.fp32) / 1e6) < 3.5, gpu
        assert 1 < single["estimated_us"] / (single["flops"] / gpu.fp32 / 1e6) < 3.5, gpu
        assert 0 < single["healthy_us"] <= single["estimated_us"]


@pytest.mark.parametrize(
    ("target", "row", "fitted_on"),
    [
        ("NVIDIA H100 PCIe", "H100 PCIe", "H100"),
        ("NVIDIA A100-SXM4-40GB", "A100 40GB", "A100"),
        ("RTX 3090", "RTX 3090", "A100"),
        ("RTX A1234", "RTX A4000", "A100"),
        ("sm_90", "H100", "H100"),
    ],
)
def test_a_gpu_with_no_measurements_borrows_and_the_output_says_so(target, row, fitted_on):
    report = check(plan(linear(**BIG), target=target)).json
    assert (report["inputs"][0]["estimated_for"], report["ops"][0]["fitted_on"]) == (row, fitted_on)
    assert ("borrowed from" in tca("check", "plan.toml").text) == (not row.startswith(fitted_on))


def test_more_work_never_takes_less_time():
    rng, ops = random.Random(0), []
    for _ in range(200):
        sizes = {key: 8 * rng.randint(1, 2 ** rng.randint(1, 11)) for key in ("rows", "n", "k")}
        grown = rng.choice(list(sizes))
        dtype = rng.choice(("f16", "f32"))
        ops += [linear(dtype=dtype, **sizes), linear(dtype=dtype, **sizes | {grown: sizes[grown] * 2})]
    times = [op["estimated_us"] for op in check(plan(*ops, target="H100")).json["ops"]]
    assert all(small <= large for small, large in zip(times[::2], times[1::2], strict=True))


def test_a_recorded_finding_loses_its_measured_time_less_the_healthy_one():
    op = only_op(timed(mm(SGEMM, m=4096, n=4096, k=4096), time_us=9000))
    assert op["lost_us"] == pytest.approx(9000 - op["healthy_us"])


@pytest.mark.parametrize(
    ("kernel", "target", "lost"),
    [
        (SGEMM, "A100", 1000 * (1 - 19.5 / 120)),
        (SGEMM, None, 1000),
        ("mystery", "A100", 1000),
        (ALIGN1, "A100", 1000 * (1 - 1 / 1.8)),
        ("void gemv2T_kernel_val<int, int, __half>(int)", "A100", 0),
        (HGEMM, "A100", 0),
    ],
)
def test_without_shapes_the_loss_is_bounded_from_the_measured_time(kernel, target, lost):
    op = only_op(nsys_summary((kernel, 4, 1_000_000)), *(["--target", target] if target else []))
    assert fields(op, TIMES) == (None, None, pytest.approx(lost, abs=0.01))


@pytest.mark.parametrize(("time_us", "is_slow"), [(560, False), (1200, False), (4000, True)])
def test_an_op_that_takes_far_longer_than_its_work_explains_gets_advice(time_us, is_slow):
    result = check(timed(half_mm(), time_us=time_us))
    (op,) = result.json["ops"]
    assert (result.code, result.codes) == (0, ["slower-than-expected"] * is_slow)
    assert op["lost_us"] == (pytest.approx(time_us - op["healthy_us"]) if is_slow else 0)


def test_a_slice_of_a_gpu_is_not_expected_to_match_the_whole():
    assert (
        check(
            timed(half_mm(), time_us=4000, device=A100 | {"name": "NVIDIA A100-SXM4-40GB MIG 1g.5gb"})
        ).codes
        == []
    )


def test_a_backward_op_is_expected_to_make_both_gradients():
    x, weight, out = [32, 256, 56, 56], [256, 256, 1, 1], [32, 256, 56, 56]
    backward = only_op(
        trace(call("aten::convolution_backward", HGEMM, dims=[out, x, weight], dtype="c10::Half"))
    )
    assert backward["estimated_us"] > 2 * 2 * 2 * 32 * 256 * 56 * 56 / 1555e3


@needs_corpus
@pytest.mark.parametrize(
    "group",
    [
        ("matmul", "H100"),
        ("matmul", "L40S"),
        ("matmul-scalar", "A100"),
        ("matmul-4bit", "A100"),
        ("attention", "H100"),
        ("conv-scalar", "V100"),
    ],
)
def test_the_shipped_constants_hold_on_measurements_that_were_left_out(group, tmp_path):
    left_out = [each for each in load_timings()[group] if each.is_left_out]
    errors = error_pct(cost_accuracy.estimates(left_out, tmp_path), left_out)
    assert all(error <= limit for error, limit in zip(errors, cost_accuracy.limits(*group), strict=True))


@needs_corpus
def test_healthy_traces_match_their_estimates_and_stay_quiet():
    assert [each for each in cost_accuracy.traces() if each.status != "met"] == []

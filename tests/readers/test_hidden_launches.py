"""Work that a recording hides is unknown."""

import pytest

from tests.inputs.recordings import HGEMM, SGEMM, ncu_long, nsys_export, nsys_summary
from tests.support import check, fields, only_op, refusal, write

PROCESS = 5 << 24
GRAPHS = "CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, globalPid, correlationId);"
NO_KERNELS = "DROP TABLE CUPTI_ACTIVITY_KIND_KERNEL; DELETE FROM CUPTI_ACTIVITY_KIND_RUNTIME;"
BY_NODE = "UPDATE StringIds SET value = 'cudaGraphLaunch_v10000' WHERE id = 0;"
LOSE_SECOND = "DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE correlationId = 2;"
TENSOR_PIPE = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"
TC_PIPE = TENSOR_PIPE.replace("tensor", "tc")


def host_call(name, time, serial):
    return (
        f"INSERT INTO StringIds VALUES ({serial}, '{name}');"
        f"INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME "
        f"VALUES ({time}, {time + 9}, {PROCESS + 1}, {serial}, {serial});"
    )


@pytest.mark.parametrize(
    "then",
    [
        "",
        host_call("cudaGraphLaunch_v10000", 900_000, 99),
        BY_NODE + host_call("cuGraphLaunch", 900_000, 99),
        NO_KERNELS,
    ],
    ids=["no host call", "with its launch", "beside one traced by node", "alone"],
)
def test_a_graph_that_was_traced_as_a_whole_is_unknown(then):
    row = f"INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (1000000, 1900000, 0, {PROCESS}, 99);"
    report = check(nsys_export((None, HGEMM), then=GRAPHS + row + then)).json
    (op,) = [op for op in report["ops"] if op["verdict"] == "violation"]
    assert fields(op, "site unit count time_us") == ("cudaGraphLaunch", "unknown", 1, 900)
    assert "--cuda-graph-trace=node" in op["remedy"]
    assert report["summary"]["time_us"]["unknown"] == 900


def test_an_export_with_no_gpu_work_gives_the_command_that_traces_nodes():
    assert "--cuda-graph-trace=node" in refusal("check", nsys_export())


def test_every_summary_says_what_it_cannot_show():
    result = check(nsys_summary((HGEMM, 1, 10)), "--strict")
    assert (result.code, result.codes) == (0, ["summary-only"])
    assert "--cuda-graph-trace=node" in result.json["problems"][0]["message"]


def test_a_launch_whose_kernel_was_lost_is_unknown_unless_its_range_kept_one():
    lost = check(nsys_export(("prefill", HGEMM), ("decode", SGEMM), then=LOSE_SECOND))
    assert [fields(op, "site cause") for op in lost.json["ops"] if op["cause"]] == [
        ("decode/cudaLaunchKernel", "no-kernel")
    ]
    unscoped = check(nsys_export((None, HGEMM), (None, SGEMM), name="b.sqlite", then=LOSE_SECOND))
    assert (unscoped.code, unscoped.codes) == (0, ["partial-recording"])


def test_a_launch_during_a_capture_runs_nothing_and_is_no_loss():
    capture = host_call("cudaStreamBeginCapture_v10000", 150_000, 98) + host_call(
        "cudaStreamEndCapture_v10000", 250_000, 99
    )
    assert (
        check(nsys_export(("run", HGEMM), ("capture", HGEMM), then=LOSE_SECOND + capture), "--strict").code
        == 0
    )


@pytest.mark.parametrize(
    ("name", "flag"), [("graph", "--graph-profiling node"), ("range", "--replay-mode kernel")]
)
def test_one_counter_does_not_clear_a_whole_graph(name, flag):
    op = only_op(ncu_long((name, {TENSOR_PIPE: 0.02}), capability="8.9"))
    assert (op["unit"], flag in op["remedy"]) == ("unknown", True)


@pytest.mark.parametrize(
    ("metrics", "unit"),
    [
        ({TC_PIPE: 1, TENSOR_PIPE: 0}, "cuda_core"),
        ({TC_PIPE: 1}, "unknown"),
        ({TC_PIPE: 1, TENSOR_PIPE: 1}, "tensor_core"),
    ],
)
def test_only_the_tensor_pipe_proves_an_mma(metrics, unit):
    assert only_op(ncu_long(("my_gemm", metrics), capability="10.0"))["unit"] == unit


@pytest.mark.parametrize(
    ("name", "site", "unit"),
    [
        (f"ncclAllReduceKernel/{SGEMM}", f"ncclAllReduceKernel/{SGEMM}", "cuda_core"),
        (f"a<b/step (1)/{HGEMM}", f"a<b/step (1)/{HGEMM}", "tensor_core"),
        ("decode/void ours<(4)/(2)>(int)", "decode/ours", "unknown"),
    ],
)
def test_a_range_before_a_kernels_name_is_its_site_and_not_its_name(name, site, unit):
    assert fields(only_op(nsys_summary((name, 1, 10))), "site unit") == (site, unit)


def test_a_count_past_the_limit_is_refused():
    path = write("k.csv", f"Total Time (ns),Instances,Name\n1,1e25,{HGEMM}\n")
    assert "k.csv:2: error[limit-exceeded]" in refusal("check", path)


def test_spaces_inside_a_headers_quotes_are_ignored():
    path = ncu_long((SGEMM, {}))
    preamble, header, rows = path.read_text().split("\n", 2)
    path.write_text("\n".join([preamble, header.replace('",', ' ",'), rows]))
    assert only_op(path)["unit"] == "cuda_core"


def test_a_capture_that_never_ends_excuses_nothing():
    begun = host_call("cudaStreamBeginCapture_v10000", 150_000, 98)
    assert check(nsys_export(("run", HGEMM), ("later", HGEMM), then=LOSE_SECOND + begun)).code == 1


def test_a_kernel_that_nsight_compute_failed_to_profile_is_unknown():
    path = ncu_long((HGEMM, {}))
    path.write_text(f'{path.read_text()}==ERROR== Failed to profile "my_gemm" in process 77\n')
    result = check(path)
    assert (result.code, result.codes, result.json["ops"][1]["site"]) == (1, ["partial-recording"], "my_gemm")


def test_joined_exports_keep_launches_of_one_id_apart():
    idle, busy = (
        ncu_long(("k_gemm", {TENSOR_PIPE: value}), capability="8.9").read_text() for value in (0, 1)
    )
    assert check(write("both.csv", idle + busy)).code == 1

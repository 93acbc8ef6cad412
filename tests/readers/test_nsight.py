"""Nsight Compute, Nsight Systems and TensorRT."""

import json
from pathlib import Path

import pytest

from tests.inputs.documents import declared, policy
from tests.inputs.recordings import (
    HGEMM,
    RELU,
    SGEMM,
    conv_layer,
    engine,
    ncu_long,
    ncu_wide,
    nsys_export,
    nsys_summary,
)
from tests.support import check, fields, only_op, refusal, write

PIPE = "smsp__inst_executed_pipe_tensor.sum"
HMMA = "sm__inst_executed_pipe_tensor_op_hmma.sum"
OPS = "sm__ops_path_tensor_src_fp16.sum"
HALF_FMAS = "smsp__sass_thread_inst_executed_op_hfma_pred_on.sum"
MMA_TACTIC = "sm80_xmma_fprop_implicit_gemm_f16f16_f16f16_f16_nhwckrsc_nhwc_tilesize128x128x32_tensor16x8x16"
FMA_TACTIC = "ampere_scudnn_128x64_relu_medium_nn_v1"


@pytest.mark.parametrize("export", [ncu_long, ncu_wide])
@pytest.mark.parametrize(
    ("kernel", "capability", "metrics", "unit", "basis"),
    [
        ("mystery", "8.6", {PIPE: 4096}, "tensor_core", "counter"),
        ("mystery", "8.0", {OPS: 4096}, "tensor_core", "counter"),
        ("mystery", "8.0", {PIPE: 4096, HALF_FMAS: 0}, "tensor_core", "counter"),
        ("my_gemm", "8.0", {PIPE: 0}, "cuda_core", "counter"),
        (HGEMM, "8.0", {PIPE: 0}, "cuda_core", "counter"),
        # On sm_80 and sm_90 the scalar HFMA2.MMA issues to the tensor pipe too.
        ("mystery", "8.0", {PIPE: 4096}, "unknown", None),
        ("mystery", "9.0", {HMMA: 4096}, "unknown", None),
        ("my_gemm", "8.0", {PIPE: 4096, HALF_FMAS: 4096 * 32}, "cuda_core", "counter"),
        # Idle pipes do not tell a copy from a product, and tcgen05 has a pipe of its own.
        ("mystery", "8.0", {PIPE: 0}, "unknown", None),
        ("my_gemm", "10.0", {PIPE: 0}, "cuda_core", "counter"),
        (RELU, "8.0", {PIPE: 0}, "memory", "name"),
        (SGEMM, "8.0", {}, "cuda_core", "name"),
    ],
)
def test_counters_are_the_basis_only_where_they_decide(export, kernel, capability, metrics, unit, basis):
    (op,) = check(export((kernel, metrics), capability=capability)).json["ops"]
    assert fields(op, "unit basis time_us") == (unit, basis, 1500)


@pytest.mark.parametrize("export", [ncu_long, ncu_wide])
def test_launches_fold_only_where_their_counters_agree(export):
    path = export(*[("my_gemm", {PIPE: count}) for count in (4096, 0, 2048)], capability="8.9")
    ops = check(path).json["ops"]
    assert [fields(op, "unit count time_us") for op in ops] == [
        ("tensor_core", 2, 3000),
        ("cuda_core", 1, 1500),
    ]


def test_idle_tensor_pipes_refute_a_declaration():
    policy(kernel=[declared("mystery", "tensor_core")])
    result = check(ncu_long(("mystery", {PIPE: 0})))
    assert (result.code, result.codes) == (1, ["false-claim"])


def test_nvtx_ranges_are_the_ops_of_an_nsys_export():
    matmul = "aten::mm, op_id = 7, sizes = [[64, 128], [128, 256]]"
    report = check(nsys_export((matmul, SGEMM), (matmul, SGEMM), ("decode", HGEMM), (None, RELU))).json
    assert [fields(op, "site unit count m n k") for op in report["ops"][:2]] == [
        ("aten::mm", "cuda_core", 2, 64, 256, 128),
        (f"decode/{HGEMM}", "tensor_core", 1, None, None, None),
    ]
    assert report["summary"]["time_us"] == {"tensor_core": 10, "cuda_core": 20, "memory": 10, "unknown": 0}
    assert report["inputs"][0]["target"] == "NVIDIA A100-SXM4-40GB (sm_80)"


def test_an_nsys_export_is_left_as_it_was():
    path = nsys_export((None, HGEMM), name="what? #1/run.sqlite")
    before = path.read_bytes()
    assert check(path).code == 0
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


def test_an_nsys_export_with_no_kernels_says_how_to_record_them():
    assert "--trace=cuda" in refusal("check", nsys_export())


def test_an_nsys_summary_gives_launches_and_time():
    result = check(nsys_summary((HGEMM, 5, 60_000), (SGEMM, 2, 30_000), (RELU, 9, 10_000)))
    summary = result.json["summary"]
    assert (result.code, *fields(summary, "launches violations")) == (1, 16, 1)
    assert summary["time_us"] == {"tensor_core": 60, "cuda_core": 30, "memory": 10, "unknown": 0}


def test_a_summary_that_lost_rows_is_noticed():
    path = nsys_summary((HGEMM, 5, 60_000), (SGEMM, 2, 40_000))
    kept = "".join(path.read_text().splitlines(keepends=True)[:2])
    result = check(write(path, kept), "--strict")
    assert (result.code, result.codes) == (1, ["partial-recording", "summary-only"])
    assert "truncated" in refusal("check", write(path, kept.rstrip()))


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("run.nsys-rep", b"\1\2", "nsys export --type sqlite run.nsys-rep"),
        ("my run.ncu-rep", b"\1\2", "ncu --import 'my run.ncu-rep' --csv"),
        ("renamed.dat", b"NVR\0\1", "ncu --import renamed.dat"),
        ("net.engine", b"ftrt", "trtexec --loadEngine=net.engine"),
    ],
)
def test_a_closed_format_prints_the_command_that_exports_it(name, content, command):
    Path(name).write_bytes(content)
    assert command in refusal("check", name)


def test_tensorrt_layers_take_their_times_from_the_profile_beside_them():
    reformat = {"Name": "cast", "LayerType": "Reformat"}
    path = engine(conv_layer("fast", MMA_TACTIC), conv_layer("slow", FMA_TACTIC, "Row major FP32"), reformat)
    assert check(path).json["summary"]["time_us"] is None
    times = [{"count": 9}, {"name": "fast", "averageMs": 0.25}, {"name": "slow", "averageMs": 1.5}]
    write("engine.profile.json", json.dumps(times))
    assert [fields(op, "site dtype m n k unit time_us") for op in check(path).json["ops"]] == [
        ("fast", "f16", 784, 128, 576, "tensor_core", 250),
        ("slow", "f32", 784, 128, 576, "cuda_core", 1500),
        ("cast", None, None, None, None, "memory", None),
    ]
    assert ".graph.json beside it" in refusal("check", "engine.profile.json")


@pytest.mark.parametrize("layer_type", ["Myelin", "PluginV2", "CaskConvolution", "ScaledDotProductAttention"])
def test_a_tensorrt_layer_that_names_no_kernel_is_unknown(layer_type):
    op = only_op(engine({"Name": "block", "LayerType": layer_type}))
    assert fields(op, "unit verdict") == ("unknown", "violation")


def test_an_engine_built_without_detail_says_how_to_rebuild_it():
    assert "--profilingVerbosity=detailed" in refusal("check", engine("conv1", "relu1"))

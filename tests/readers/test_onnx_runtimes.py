"""ONNX models as ONNX Runtime's CUDA provider and TensorRT run them."""

import pytest
from onnx import TensorProto

from tensorcore_audit import AuditError, audit
from tests.inputs.documents import linear, plan
from tests.inputs.models import F16, F32, MICROSOFT, S8, S64, U8, mlp, model, node, pt2, value, weight
from tests.support import check, fields, only_op, refusal

A100, H100, TENSORRT = ("--target", "A100"), ("--target", "H100"), ("--framework", "tensorrt")
S4, E4M3, BF16 = TensorProto.INT4, TensorProto.FLOAT8E4M3FN, TensorProto.BFLOAT16
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def runtime(version):
    return ("--framework", f"onnxruntime=={version}") if version else ()


def convolution(op, *, opset=17, dtype=F16, **attributes):
    operands = value("x", 2, 16, 10, 10, dtype=dtype), weight("w", 16, 16, 3, 3, dtype=dtype)
    return model([node(op, "x,w", **attributes)], *operands, opset=opset)


def recurrence(op, inputs="x,w,r", *, opset=17, dtype=F16, **attributes):
    weights = (weight(name, 1, GATES[op] * 32, 32, dtype=dtype) for name in "wr")
    operands = value("x", 8, 8, 32, dtype=dtype), *weights, weight("p", 1, 96, dtype=dtype)
    return model([node(op, inputs, hidden_size=32, **attributes)], *operands, opset=opset)


def product(op, dtype, **attributes):
    return model(
        [node(op, "x,w", **attributes)], value("x", 16, 64, dtype=dtype), weight("w", 64, 64, dtype=dtype)
    )


@pytest.mark.parametrize(
    ("build", "mention"),
    [
        (lambda: convolution("ConvTranspose", pads=[0, 1, 1, 1]), "pads"),
        (lambda: convolution("ConvTranspose", auto_pad="SAME_LOWER"), "auto_pad"),
        (lambda: convolution("ConvTranspose", opset=22, dtype=BF16), "bf16"),
        (lambda: convolution("FusedConv", domain=MICROSOFT), "f32"),
        (lambda: recurrence("LSTM", clip=3.0), "clip"),
        (lambda: recurrence("LSTM", "x,w,r,,,,,p"), "peepholes"),
        (lambda: recurrence("LSTM", input_forget=1), "input_forget"),
        (lambda: recurrence("LSTM", activations=["HardSigmoid", "Tanh", "Tanh"]), "activations"),
        (lambda: recurrence("LSTM", layout=1), "layout"),
        (lambda: recurrence("LSTM", opset=22, dtype=BF16), "bf16"),
        (lambda: recurrence("RNN", activations=["Relu"]), "activations"),
        (lambda: recurrence("RNN", activation_alpha=[1.0]), "activation_alpha"),
        (lambda: recurrence("GRU"), "linear_before_reset"),
        (lambda: recurrence("GRU", linear_before_reset=0), "linear_before_reset"),
        (lambda: product("MatMul", S64), "s64"),
        (lambda: product("FusedGemm", F32, domain=MICROSOFT), "Use Gemm"),
    ],
)
def test_what_the_cuda_provider_lacks_is_named(build, mention):
    op = only_op(build(), *A100)
    assert fields(op, "unit cause verdict") == ("unknown", "host-fallback", "violation")
    assert mention in op["remedy"]
    assert "Q/DQ" not in op["remedy"]


@pytest.mark.parametrize(
    "build",
    [
        lambda: convolution("ConvTranspose", pads=[0, 1, 0, 1]),
        lambda: convolution("ConvTranspose", auto_pad="VALID"),
        lambda: convolution("Conv", pads=[0, 1, 1, 1]),
        lambda: convolution("Conv", opset=22, dtype=BF16),
        lambda: recurrence("LSTM", "x,w,r,,,,,", input_forget=0, activations=["sigmoid", "Tanh", "Tanh"]),
        lambda: recurrence("GRU", linear_before_reset=1),
        lambda: recurrence("RNN"),
    ],
)
def test_near_misses_stay_on_the_gpu(build):
    assert only_op(build(), *A100)["unit"] == "tensor_core"


@pytest.mark.parametrize(
    ("build", "before", "since"),
    [
        (lambda opset: convolution("Conv", opset=opset), "1.23.2", "1.24"),
        (lambda opset: convolution("ConvTranspose", opset=opset), "1.26", "1.27"),
        (lambda opset: recurrence("GRU", opset=opset, linear_before_reset=1), "1.24", "1.25"),
        (lambda opset: recurrence("LSTM", opset=opset), "1.26", "1.27"),
        (lambda opset: recurrence("RNN", opset=opset), "1.26", "1.27"),
    ],
)
def test_an_opset_newer_than_the_runtimes_kernel_falls_back(build, before, since):
    op = only_op(build(23), *A100, *runtime(before))
    assert op["cause"] == "host-fallback"
    assert f"opset 21 or lower, or use ONNX Runtime {since} or newer" in op["remedy"]
    for opset, version in ((21, before), (23, since), (23, None)):
        assert only_op(build(opset), *A100, *runtime(version))["unit"] == "tensor_core"


def test_attention_needs_a_runtime_that_has_it():
    path = model([node("Attention", "q,q,q")], value("q", 2, 4, 16, 32))
    assert "Use ONNX Runtime 1.25 or newer" in only_op(path, *A100, *runtime("1.24"))["remedy"]


@pytest.mark.parametrize(
    ("op", "bits", "version", "last"),
    [
        *(("MatMulNBits", bits, None, last) for bits, last in ((2, 8), (4, 16), (8, 5))),
        ("MatMulNBits", 8, "1.28", 5),
        ("MatMulNBits", 8, "1.27", 1),
        ("MatMulNBits", 4, "1.27", 1),
        ("MatMulBnb4", 4, None, 1),
    ],
)
def test_packed_weights_are_a_gemv_up_to_the_runtimes_limit(op, bits, version, last):
    packed = node(op, "x,w,s", domain=MICROSOFT, K=64, N=128, bits=bits, block_size=32)
    path = model([packed], value("x", "m", 64), weight("w", 4096, dtype=U8), weight("s", 256))
    ops = check(path, *A100, *runtime(version), f"--dim=m={last}", f"--dim=m={last + 1}").json["ops"]
    assert [each["cause"] for each in ops] == ["dequant-gemv", None]


def dequantised(dtype=S4, scales=(2, 64), last=None, *between, **attributes):
    attributes = attributes or {"axis": 0, "block_size": 32}
    nodes = [node("DequantizeLinear", "q,s", "w", **attributes), *between, last or node("MatMul", "x,w")]
    return model(nodes, value("x", 4, 64), weight("q", 64, 64, dtype=dtype), weight("s", *scales), opset=21)


@pytest.mark.parametrize(
    ("build", "version", "weights"),
    [
        (dequantised, None, "s4"),
        (lambda: dequantised(U8), None, "u8"),
        (lambda: dequantised(S8, (64,), axis=1), None, "s8"),
        (lambda: dequantised(S8, (), axis=0), None, "s8"),
        (lambda: dequantised(last=node("Gemm", "x,w")), None, "s4"),
        (lambda: dequantised(S8, (64,), axis=0), None, None),
        (lambda: dequantised(S4, (64, 2), axis=1, block_size=32), None, None),
        (lambda: dequantised(S4, (8, 64), axis=0, block_size=8), None, None),
        (lambda: dequantised(last=node("Gemm", "x,w", transB=1)), None, None),
        (lambda: dequantised(S4, (2, 64), node("MatMul", "x,t"), node("Transpose", "w", "t")), None, None),
        (lambda: dequantised(E4M3, (), axis=0), None, None),
        (lambda: dequantised(S8), "1.24", None),
    ],
)
def test_a_dequantised_weight_is_packed_where_the_runtime_fuses_it(build, version, weights):
    op = only_op(build(), *H100, *runtime(version))
    assert fields(op, "dtype weights cause") == ("f16", weights, weights and "dequant-gemv")


def quantised_layer(stored, quantise="QuantizeLinear", dequantise="DequantizeLinear", *, zero=",z", **keys):
    nodes = [
        node(quantise, f"x,s{zero}", "xq", **keys),
        node(dequantise, f"xq,s{zero}", "a", **keys),
        node(dequantise, f"q,s{zero}", "w", **keys),
        node("Transpose", "w", "t"),
        node("MatMul", "a,t"),
    ]
    constants = weight("q", 128, 64, dtype=stored), weight("s", dtype=F32), weight("z", dtype=stored)
    return model(nodes, value("x", 32, 64, dtype=F32), *constants, opset=19)


def test_a_qdq_layer_is_in_floats_unless_tensorrt_runs_it():
    op = only_op(quantised_layer(S8), "--target", "T4")
    assert fields(op, "dtype cause") == ("f32", "dtype-unsupported")
    assert "--framework tensorrt" in op["remedy"]
    assert fields(only_op("model.onnx", "--target", "T4", *TENSORRT), "dtype unit") == ("s8", "tensor_core")


@pytest.mark.parametrize(("target", "cause"), [("H100", None), ("A100", "dtype-unsupported")])
def test_tensorrt_runs_fp8_layers_where_the_gpu_can(target, cause):
    op = only_op(quantised_layer(E4M3), "--target", target, *TENSORRT)
    assert fields(op, "dtype cause") == ("e4m3", cause)


def test_tensorrts_own_ops_keep_their_shapes_and_need_the_flag():
    path = quantised_layer(U8, "TRT_FP8QuantizeLinear", "TRT_FP8DequantizeLinear", zero="", domain="trt")
    assert fields(only_op(path, *H100, *TENSORRT), "dtype m n k unit") == ("e4m3", 32, 128, 64, "tensor_core")
    first = check(path, *H100).json["ops"][0]
    assert first["cause"] == "unknown-op"
    assert "--framework tensorrt" in first["remedy"]


def test_tensorrt_keeps_only_four_bit_weights_packed():
    path = dequantised(axis=1, block_size=32, domain="trt")
    assert fields(only_op(path, *H100, *TENSORRT), "dtype weights") == ("f16", "s4")
    assert fields(only_op(dequantised(S8), *H100, *TENSORRT), "dtype weights") == ("f16", None)


def test_tensorrt_has_none_of_onnx_runtimes_fallbacks_and_none_of_its_ops():
    path = convolution("ConvTranspose", pads=[0, 1, 1, 1])
    assert only_op(path, *A100, *TENSORRT)["unit"] == "tensor_core"
    op = only_op(product("MatMulInteger", U8), *A100, *TENSORRT)
    assert op["cause"] == "unknown-op"
    assert "TensorRT cannot import" in op["remedy"]


def test_a_version_may_be_given_apart_or_through_the_api():
    path = convolution("Conv", opset=22)
    assert check(path, *A100, "--framework-version", "1.23").code == 1
    assert not audit(path, target="A100", framework="ort", framework_version="1.23.2").passed
    assert audit(path, target="A100", framework="onnxruntime==1.24").passed
    with pytest.raises(AuditError, match="strings"):
        audit(path, target="A100", framework_version=1.20)


def test_a_version_reaches_a_plan_of_that_framework_only():
    packed = linear(dtype="f16", weights="s4", rows=4)
    assert only_op(plan(packed, framework="onnxruntime"), *runtime("1.27"))["cause"] is None
    assert only_op(plan(packed), "--framework", "torch==1.13")["cause"] == "dequant-gemv"


def test_pytorchs_version_chooses_its_attention_backend():
    shape = {"batch": 1, "heads": 8, "kv_heads": 2, "query": 64, "head_dim": 64, "mask": True}
    path = plan({"site": "attn", "op": "attention", "dtype": "f16", "attention": shape}, target="A100")
    assert only_op(path, "--framework", "pytorch==2.9.1+cu128")["cause"] == "attention-math"
    assert only_op(path, "--framework-version", "2.14")["cause"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--framework", "tensort"), 'did you mean "tensorrt"'),
        (("--framework", "ort==latest"), "not a version"),
        (("--framework", "ort==1.20", "--framework-version", "1.21"), "two versions"),
        (("--framework", "triton"), "the inputs are for onnxruntime and pytorch"),
        (("--framework-version", "1.23"), "pass --framework"),
    ],
)
def test_a_framework_that_cannot_be_obeyed_is_refused(options, message):
    assert message in refusal("check", mlp(), pt2(), *A100, *options)

import pytest
from onnx import AttributeProto, helper

from tests.inputs.models import (
    BOOL,
    F32,
    MICROSOFT,
    S8,
    S64,
    U8,
    graph,
    mlp,
    model,
    node,
    opsets,
    value,
    weight,
)
from tests.support import check, fields, only_op, refusal

A100 = ("--target", "A100")
X, W = value("x", 2, 16, 64), weight("w", 64, 128)
IMAGE, STEPS = value("x", 2, 16, 10, 10), value("x", 5, 4, 32)
FILTERS = weight("w", 32, 16, 3, 3)
HEADS = [value("q", 2, 4, 16, 32), value("k", 2, 4, 24, 32), value("v", 2, 4, 24, 32)]
FLAT = [value("q", 2, 16, 128), value("k", 2, 24, 128), value("v", 2, 24, 128)]


def multiplying(path, *options):
    return [op for op in check(path, *A100, *options).json["ops"] if op["kind"] != "memory"]


@pytest.mark.parametrize(
    ("op", "operands", "kind", "sizes"),
    [
        (node("MatMul", "x,w"), [X, W], "matmul", (32, 128, 64, 1)),
        (node("MatMul", "x,z"), [X, value("z", 2, 64, 8)], "matmul", (16, 8, 64, 2)),
        (node("MatMul", "w,x"), [value("x", 128, 16), W], "matmul", (16, 64, 128, 1)),
        (node("MatMul", "x,w"), [X, weight("w", 64)], "matmul", (32, 1, 64, 1)),
        (node("Gemm", "x,w", transB=1), [value("x", 16, 128), W], "matmul", (16, 64, 128, 1)),
        (node("Gemm", "x,w", transA=1), [value("x", 64, 16), W], "matmul", (16, 128, 64, 1)),
        (node("Conv", "x,w"), [IMAGE, FILTERS], "conv", (128, 32, 144, 1)),
        (node("Conv", "x,w", strides=[2, 2], pads=[1] * 4), [IMAGE, FILTERS], "conv", (50, 32, 144, 1)),
        (node("Conv", "x,w", group=16), [IMAGE, weight("w", 16, 1, 3, 3)], "conv", (128, 1, 9, 16)),
        (node("ConvTranspose", "x,w"), [IMAGE, weight("w", 16, 8, 2, 2)], "conv", (200, 8, 64, 1)),
        (node("Einsum", "q,k", equation="bhqd,bhkd->bhqk"), HEADS[:2], "matmul", (16, 24, 32, 8)),
        (node("Einsum", "x,w", equation="...i,io->...o"), [X, W], "matmul", (32, 128, 64, 1)),
        (node("FusedMatMul", "q,k", domain=MICROSOFT, transB=1), HEADS[:2], "matmul", (16, 24, 32, 8)),
        (node("FusedConv", "x,w", domain=MICROSOFT), [IMAGE, FILTERS], "conv", (128, 32, 144, 1)),
    ],
)
def test_a_contraction_gets_its_sizes_though_the_weights_are_absent(op, operands, kind, sizes):
    found = only_op(model([op], *operands), *A100)
    m, n, k, batch = sizes
    assert fields(found, "kind dtype m n k batch flops") == (kind, "f16", *sizes, 2 * m * n * k * batch)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        (node("Attention", "q,k,v"), HEADS),
        (node("Attention", "q,k,v", q_num_heads=4, kv_num_heads=4), FLAT),
        (node("MultiHeadAttention", "q,k,v", domain=MICROSOFT, num_heads=4), FLAT),
        (
            node("GroupQueryAttention", "q,k,v", domain=MICROSOFT, num_heads=4, kv_num_heads=2),
            [FLAT[0], value("k", 2, 24, 64), value("v", 2, 24, 64)],
        ),
    ],
)
def test_attention_counts_both_of_its_products(op, operands):
    found = only_op(model([op], *operands), *A100)
    assert fields(found, "kind m n k batch flops") == ("attention", 16, 24, 32, 8, 4 * 16 * 24 * 32 * 8)


def test_attention_with_a_packed_weight_also_counts_its_projection():
    path = model([node("Attention", "x,w", domain=MICROSOFT, num_heads=2)], X, weight("w", 64, 192))
    sizes = [fields(op, "kind m n k batch") for op in multiplying(path)]
    assert sizes == [("matmul", 32, 192, 64, 1), ("attention", 16, 16, 32, 4)]


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrence_counts_every_gate_at_every_step(op, gates):
    weights = weight("w", 1, gates * 16, 32), weight("r", 1, gates * 16, 16)
    found = only_op(model([node(op, "x,w,r", hidden_size=16)], STEPS, *weights), *A100)
    assert fields(found, "kind m flops") == ("recurrence", 4, 2 * 5 * 4 * gates * 16 * (32 + 16))


@pytest.mark.parametrize(
    ("op", "dtype", "dims", "cause"),
    [
        (node("MatMulInteger", "x,w"), U8, (16, 16), "host-fallback"),
        (node("MatMulInteger", "x,w"), S8, (16, 16), "uncertain-path"),
        (node("QLinearMatMul", "x,s,z,w,s,z,s,z"), S8, (16, 16), "host-fallback"),
        (node("ConvInteger", "x,w"), U8, (16, 16, 1, 1), "host-fallback"),
        (node("QLinearConv", "x,s,z,w,s,z,s,z"), U8, (16, 16, 1, 1), "host-fallback"),
    ],
)
def test_quantised_ops_with_no_sure_gpu_kernel_are_unknown(op, dtype, dims, cause):
    scales = weight("s", dtype=F32), weight("z", dtype=dtype)
    path = model([op], value("x", *dims, dtype=dtype), weight("w", *dims, dtype=dtype), *scales)
    found = only_op(path, *A100)
    assert fields(found, "unit cause verdict flops") == ("unknown", cause, "violation", 2 * 16**3)


@pytest.mark.parametrize(("rows", "cause"), [(2, "dequant-gemv"), (16, "dequant-gemv"), (17, None)])
def test_four_bit_weights_take_a_gemv_up_to_sixteen_rows(rows, cause):
    op = node("MatMulNBits", "x,w,s", domain=MICROSOFT, K=64, N=128, bits=4, block_size=32)
    path = model([op], value("x", rows, 64), weight("w", 128, 2, 16, dtype=U8), weight("s", 256))
    assert fields(only_op(path, *A100), "weights m n k cause") == ("s4", rows, 128, 64, cause)


def test_an_einsum_that_sums_nothing_is_memory():
    assert multiplying(model([node("Einsum", "x", equation="bij->bji")], X)) == []


@pytest.mark.parametrize(("op", "domain"), [("Relu", "ours"), ("MatMul", "ours"), ("AddedNextYear", "")])
def test_an_op_that_we_do_not_know_is_unknown_not_memory(op, domain):
    found = only_op(model([node(op, "x,w", domain=domain)], X, W), *A100)
    assert fields(found, "kind unit cause verdict") == ("unknown", "unknown", "unknown-op", "violation")


def test_both_branches_of_a_conditional_are_audited():
    wide, narrow = graph([node("MatMul", "x,w", "wide")]), graph([node("MatMul", "x,v", "narrow")])
    branch = node("If", "flag", name="choice", then_branch=wide, else_branch=narrow)
    path = model([branch], value("flag", dtype=BOOL), X, W, weight("v", 64, 1))
    assert {op["site"]: fields(op, "n verdict") for op in multiplying(path)} == {
        "choice/then_branch/wide": (128, "ok"),
        "choice/else_branch/narrow": (1, "violation"),
    }


def test_a_loop_body_counts_once_for_each_trip():
    carried = value("i", dtype=S64), value("go", dtype=BOOL), value("h", 2, 16, 64)
    body = graph([node("MatMul", "h,w", "next")], *carried, outputs=["go", "next"])
    trips = helper.make_tensor("trips", S64, [], [6])
    path = model([node("Loop", "trips,,x", body=body)], X, trips, weight("w", 64, 64))
    assert fields(only_op(path, *A100), "count m flops") == (6, 32, 6 * 2 * 32 * 64 * 64)


def test_a_scan_body_sees_one_slice_at_a_time():
    body = graph([node("MatMul", "row,w", "out")], helper.make_empty_tensor_value_info("row"))
    path = model([node("Scan", "x", body=body, num_scan_inputs=1)], X, W)
    assert fields(only_op(path, *A100), "count m n k") == (2, 16, 128, 64)


def test_a_function_is_audited_at_each_call_with_that_calls_attributes():
    gemm = node("Gemm", "a,b", "c", name="gemm")
    gemm.attribute.add(name="transB", ref_attr_name="turned", type=AttributeProto.INT)
    dense = helper.make_function("ours", "Dense", ["a", "b"], ["c"], [gemm], opsets(), ["turned"])
    calls = [
        node("Dense", "x,w", "h", name="up", domain="ours", turned=0),
        node("Dense", "h,w", name="down", domain="ours", turned=1),
    ]
    path = model(calls, value("x", 16, 64), W, functions=[dense])
    assert [fields(op, "site n k") for op in multiplying(path)] == [
        ("up/gemm", 128, 64),
        ("down/gemm", 64, 128),
    ]


def test_sizes_are_followed_through_computed_shapes():
    nodes = [
        node("Shape", "x", "batch", end=1),
        node("Concat", "batch,rest", "sizes", axis=0),
        node("Reshape", "x,sizes", "flat"),
        node("MatMul", "flat,w"),
    ]
    path = model(nodes, value("x", "b", 8, 8), helper.make_tensor("rest", S64, [1], [-1]), W)
    assert fields(only_op(path, *A100, "--dim", "b=24"), "m n k") == (24, 128, 64)


def test_an_unbound_dimension_leaves_a_null_and_names_the_flag():
    result = check(mlp(1, rows="batch"), *A100)
    assert fields(result.json["ops"][0], "m n k flops") == (None, 64, 64, None)
    assert (result.code, result.codes) == (0, ["unbound-dimension"])
    assert "--dim batch=N" in result.json["problems"][0]["message"]
    assert check("model.onnx", *A100, "--strict").code == 1


def test_a_repeated_dim_audits_every_size():
    ops = multiplying(mlp(1, rows="batch"), "--dim", "batch=1", "--dim", "batch=32")
    assert [fields(op, "m cause") for op in ops] == [(1, "gemv"), (32, None)]


@pytest.mark.parametrize(("options", "cause"), [((), None), (("--no-tf32",), "tf32-off")])
def test_onnx_runtime_allows_tf32_unless_told_otherwise(options, cause):
    assert only_op(mlp(1), *A100, *options)["cause"] == cause


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "pass --target"),
        ((*A100, "--dim", "bacth=4"), 'did you mean "batch"'),
        ((*A100, "--dim", "batch=0"), "a positive number"),
        ((*A100, "--dim", "batch"), "NAME=N"),
    ],
)
def test_wrong_options_for_a_model_are_refused(options, message):
    assert message in refusal("check", mlp(rows="batch"), *options)


@pytest.mark.parametrize("through_attribute", [False, True])
def test_functions_that_double_at_each_level_are_refused_before_they_are_expanded(through_attribute):
    def body(level):
        if not through_attribute:
            return [node(f"f{level - 1}", "x", domain="ours") if level else node("Relu", "x")] * 2
        inner = node(f"f{level - 1}", "x", domain="ours") if level else node("Relu", "x")
        return [node("twice", "x", domain="ours", body=graph([inner]))]

    branch = node("If", "x")
    branch.attribute.extend(
        helper.make_attribute_ref(name, AttributeProto.GRAPH) for name in ("then_branch", "else_branch")
    )
    for attribute in branch.attribute:
        attribute.ref_attr_name = "body"
    functions = [
        helper.make_function("ours", f"f{level}", ["x"], ["y"], body(level), opsets()) for level in range(24)
    ]
    functions.append(helper.make_function("ours", "twice", ["x"], ["y"], [branch], opsets(), ["body"]))
    path = model([node("f23", "x", domain="ours")], value("x", 8), functions=functions)
    assert "more than 5,000,000 ops" in refusal("check", path, "--target", "A100")

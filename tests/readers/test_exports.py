"""Real torch.export archives: old ones, settings, and sites that survive an edit."""

from pathlib import Path

import pytest

from tensorcore_audit import audit, record
from tests.inputs.documents import linear, plan
from tests.inputs.models import program, pt2
from tests.support import CORPUS, check, needs_corpus, only_op, tca, write


def test_schema_7_gives_the_same_ops():
    old, new = (check(pt2(program(major=major)), "--target", "A100").json["ops"] for major in (7, 8))
    assert old == new


@needs_corpus
def test_a_bare_infinity_is_read():
    assert check(CORPUS / "format-faults/bare_infinity.pt2", "--target", "H100").json["ops"]


def module(function):
    torch = pytest.importorskip("torch")
    return type("Model", (torch.nn.Module,), {"forward": lambda self, *operands: function(*operands)})()


def export(name, function):
    torch = pytest.importorskip("torch")
    operands = torch.ones(16, 32), torch.ones(32, 64), torch.ones(32, 24), torch.ones(32, 40).half()
    torch.export.save(torch.export.export(module(function), operands), name)


def test_reordering_lines_or_adding_an_elementwise_op_keeps_the_gate_green():
    options = "--target", "A100"
    export("model.pt2", lambda x, a, b, c: (x @ a, x @ b, x.half() @ c))
    export("old.pt2", lambda x, a, b, c: (x @ a, x @ b, x.half() @ c))
    assert tca("baseline", "model.pt2", *options).code == 0
    export("model.pt2", lambda x, a, b, c: (x.half() @ c, x.relu() @ b, x @ a))
    assert tca("check", "model.pt2", "--strict", *options).code == 0
    assert tca("diff", "old.pt2", "model.pt2", *options).code == 0
    export("model.pt2", lambda x, a, b, c: (x @ a, x @ b, x.half() @ c, x.relu() @ a))
    assert tca("check", "model.pt2", *options).code == 1
    export("model.pt2", lambda x, a, b, c: (x @ a, x @ b, x.half() @ c, x @ c.float()))
    assert tca("diff", "old.pt2", "model.pt2", *options).code == 0
    export("model.pt2", lambda x, a, b, c: (x @ a, x @ b, x @ c.float()))
    assert tca("diff", "old.pt2", "model.pt2", *options).code == 1


SUMMED_PRODUCTS = [
    "(x[:, None] * w / 8).sum(-1)",
    "(x[:, None] * w).permute(0, 2, 1).sum(1)",
    "(x[:, None] * w).reshape(-1, 32).sum(-1)",
    "torch.multiply(x[:, None], w).sum(-1)",
    "torch.linalg.vecdot(x[:, None], w[None])",
    "torch.cosine_similarity(x[:, None], w[None], dim=-1)",
    "(x[:, None].repeat(1, 24, 1) * w).sum(-1)",
    "x[:, None].expand(16, 24, 32).clone().mul_(w).sum(-1)",
]


@pytest.mark.parametrize("code", [*SUMMED_PRODUCTS, "(x[:, None] * w).permute(0, 2, 1).sum(2)"])
def test_a_summed_product_is_a_matmul_however_it_is_spelled(code):
    torch = pytest.importorskip("torch")
    operands = torch.ones(16, 32).half(), torch.ones(24, 32).half()
    model = module(lambda x, w: (eval(code, {"torch": torch, "x": x, "w": w}), x @ w.T))
    with record("A100") as step:
        model(*operands)
    for result in (audit(model, example_inputs=operands, target="A100"), step.audit()):
        found = [(op.cause, op.m, op.n, op.k) for op in result.ops if op.verdict == "violation"]
        assert found == ([("multiply-sum", 16, 24, 32)] if code in SUMMED_PRODUCTS else [])


def test_a_summed_product_pays_for_its_traffic():
    torch = pytest.importorskip("torch")
    operands = tuple(torch.ones(rows, 1024, device="meta").half() for rows in (256, 4096))
    result = audit(module(lambda x, w: (x[:, None] * w).sum(-1)), example_inputs=operands, target="H100")
    assert 1000 < result.summary.lost_us < 2500  # 4.3 GB at about 3 TB/s


def test_unfused_attention_on_tf32_is_a_priced_slow_path():
    torch = pytest.importorskip("torch")
    query = torch.ones(128, 2048, 64, device="meta").half()
    model = module(torch.nn.functional.scaled_dot_product_attention)
    (op,) = audit(model, example_inputs=(query,) * 3, target="H100", tf32=True).ops
    assert (op.unit, [each.code for each in op.advice]) == ("tensor_core", ["unfused-attention"])
    assert op.lost_us > 1000


def test_tightening_keeps_an_entry_that_its_op_has_outgrown():
    tca("baseline", plan(linear(dtype="f32", rows=256)))
    before = Path("exemptions.toml").read_text()
    tca("prune", plan(linear(dtype="f32", rows=257)), "--tighten")
    assert Path("exemptions.toml").read_text() == before


@pytest.mark.parametrize(
    ("backend", "target", "cause"),
    [
        ("FLASH_ATTENTION", "A100", "attention-math"),
        ("EFFICIENT_ATTENTION", "A100", None),
        ("CUDNN_ATTENTION", "A100", "attention-math"),
        ("CUDNN_ATTENTION", "H100", None),
    ],
)
def test_a_masked_attention_needs_a_backend_that_is_on_and_outranks_math(backend, target, cause):
    torch = pytest.importorskip("torch")
    attention = torch.nn.attention
    query, mask = torch.ones(1, 2, 16, 64).half(), torch.ones(16, 16).half()
    model = module(torch.nn.functional.scaled_dot_product_attention)
    with attention.sdpa_kernel([getattr(attention.SDPBackend, backend), attention.SDPBackend.MATH]):
        result = audit(model, example_inputs=(query, query, query, mask), target=target)
    assert [op.cause for op in result.ops if op.kind == "attention"] == [cause]


@pytest.mark.parametrize(
    ("target", "head", "cause"),
    [
        ("B200", 192, None),
        ("B200", 256, "attention-math"),
        ("H100", 256, None),
        ("sm_107", 128, "attention-math"),
    ],
)
def test_masked_grouped_heads_are_fused_only_where_cudnn_takes_them(target, head, cause):
    sizes = f"batch = 1, heads = 8, kv_heads = 2, query = 64, head_dim = {head}, value_dim = 128, mask = true"
    file = write(
        "plan.toml", f'[[op]]\nsite = "a"\nop = "attention"\ndtype = "bf16"\nattention = {{ {sizes} }}\n'
    )
    assert only_op(file, "--target", target)["cause"] == cause


@pytest.mark.parametrize("is_given", [False, True])
def test_a_mask_expanded_along_the_keys_is_unfused_unless_it_is_a_placeholder(is_given):
    torch = pytest.importorskip("torch")

    def attend(query, rows):
        mask = (rows if is_given else torch.arange(16) >= 0)[:, None].expand(16, 16)
        return torch.nn.functional.scaled_dot_product_attention(query, query, query, mask)

    operands = torch.ones(1, 2, 16, 64).half(), torch.ones(16, dtype=torch.bool)
    assert audit(module(attend), example_inputs=operands, target="A100").passed is not is_given


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_channels_first_convolution_gets_advice(channels_last):
    torch = pytest.importorskip("torch")
    layout = torch.channels_last if channels_last else torch.contiguous_format
    image = torch.ones(2, 16, 8, 8).half().to(memory_format=layout)
    result = audit(torch.nn.Conv2d(16, 16, 3).half(), example_inputs=image, target="A100")
    assert [each.code for each in result.ops[0].advice] == ([] if channels_last else ["slow-layout"])


def test_a_spectral_norm_with_a_float_order_is_not_memory_work():
    torch = pytest.importorskip("torch")
    model = module(lambda x: torch.linalg.norm(x, 2.0))
    assert not audit(model, example_inputs=torch.ones(64, 64), target="A100").passed

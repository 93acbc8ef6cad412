"""`record()` on small pieces of PyTorch. They need only torch, of any release that it supports."""

import warnings
from contextlib import nullcontext
from pathlib import Path

import pytest

from tensorcore_audit import AuditError, GateFailed, audit, record
from tests.support import check, fields, refusal, spawn, tca, without_torch, write

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:.*(CUDA is not available|nested tensors|Disabling autocast)")


def matrix_ops(step, **options):
    return [op for op in step.audit(**options).ops if op.kind != "memory"]


def seen(step, names, **options):
    return sorted(tuple(getattr(op, name) for name in names.split()) for op in matrix_ops(step, **options))


def ones(*size, dtype=torch.bfloat16, **options):
    return torch.ones(size, dtype=dtype, **options)


def mlp(dtype=torch.bfloat16):
    return nn.Sequential(nn.Linear(32, 64, dtype=dtype), nn.ReLU(), nn.Linear(64, 16, dtype=dtype))


def fake_tensors():
    from torch._subclasses.fake_tensor import FakeTensorMode

    return FakeTensorMode()


@pytest.mark.parametrize("tensors", [nullcontext, lambda: torch.device("meta"), fake_tensors])
def test_a_backward_op_has_its_forwards_site_and_its_own_sizes(tensors):
    with tensors():
        model, x = mlp(torch.float32), ones(24, 32, dtype=torch.float32)
        with record("H100") as step:
            model(x).sum().backward()
    assert seen(step, "site phase m n k") == [
        ("0", "backward", 64, 32, 24),
        ("0", "forward", 24, 64, 32),
        ("2", "backward", 16, 64, 24),
        ("2", "backward", 24, 64, 16),
        ("2", "forward", 24, 16, 64),
    ]
    assert {op.file for op in matrix_ops(step)} == {__file__}


class WideGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        context.save_for_backward(weight)
        return x @ weight.T

    @staticmethod
    def backward(context, gradient):
        return (gradient.float() @ context.saved_tensors[0].float()).to(gradient.dtype), None


@pytest.mark.parametrize("autocast", [None, "bf16"])
def test_a_fault_in_backward_alone_fails_and_names_its_line(autocast):
    with record("H100", autocast=autocast) as step:
        WideGradient.apply(ones(32, 64, requires_grad=True), ones(16, 64)).sum().backward()
    (fault,) = [op for op in step.audit().ops if op.verdict == "violation"]
    assert (fault.phase, fault.cause, fault.site) == ("backward", "tf32-off", "mm")
    assert "gradient.float() @" in Path(fault.file).read_text().splitlines()[fault.line - 1]
    with pytest.raises(GateFailed, match=f"test_record.py:{fault.line}"):
        step.audit().raise_for_failure()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_attention_and_recurrences_count_once_on_any_device(device):
    with torch.device(device):
        attention, lstm = nn.MultiheadAttention(64, 4, batch_first=True), nn.LSTM(64, 32)
        x = ones(2, 16, 64, dtype=torch.float32)
        with record("H100") as step:
            lstm(attention(x, x, x, need_weights=False)[0])[0].sum().backward()
    found = [(op.kind, op.phase, op.count, op.flops) for op in matrix_ops(step) if op.kind != "matmul"]
    scores, steps = 4 * 2 * 4 * 16**3, 2 * 2 * 16 * 128 * 96
    assert sorted(found) == [
        ("attention", "backward", 1, 2 * scores),
        ("attention", "forward", 1, scores),
        ("recurrence", "backward", 1, 2 * steps),
        ("recurrence", "forward", 1, steps),
    ]
    assert "aten::bmm" not in {op.op for op in matrix_ops(step)}


def test_inference_mode_and_the_fused_encoder_show_their_work():
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True).bfloat16().eval()
    with record("H100") as step, torch.inference_mode():
        layer(ones(2, 16, 64))
        torch.einsum("ab,bc->ac", ones(16, 32), ones(32, 8))
    assert step.audit().passed
    weights = 4 * 64 * 64 + 2 * 64 * 128
    assert sum(op.flops for op in matrix_ops(step)) == 2 * 32 * weights + 4 * 2 * 4 * 16**3 + 2 * 16 * 32 * 8


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.gate = nn.Linear(32, 32), nn.Linear(32, 16)

    def forward(self, x):
        x = self.first(x)
        with torch.autocast("cuda", enabled=False):
            return self.gate(x.float())


@pytest.mark.parametrize("reentrant", [None, True, False])
@pytest.mark.parametrize("by_argument", [True, False])
def test_autocast_regions_hold_through_backward_and_checkpoints(by_argument, reentrant):
    from torch.utils.checkpoint import checkpoint

    model, x = Router(), ones(24, 32, dtype=torch.float32, requires_grad=True)
    with record("H100", autocast="bf16" if by_argument else None) as step:
        with nullcontext() if by_argument else torch.autocast("cuda", torch.bfloat16):
            y = model(x) if reentrant is None else checkpoint(model, x, use_reentrant=reentrant)
        y.sum().backward()
    phases = ("backward", "forward")
    expected = {
        (site, dtype, phase) for site, dtype in (("first", "bf16"), ("gate", "f32")) for phase in phases
    }
    assert set(seen(step, "site dtype phase")) == expected
    assert ("first", "forward", 1 if reentrant is None else 2) in seen(step, "site phase count")


def test_autocast_reaches_neither_an_optimizer_nor_a_function_that_casts_its_inputs():
    class Whitening(torch.optim.Optimizer):
        def step(self):
            weight = self.param_groups[0]["params"][0]
            return weight.grad @ weight.grad.T

    class Wide(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cuda", cast_inputs=torch.float32)
        def forward(context, x):
            return x @ x.T

    model = nn.Linear(32, 16)
    optimizer = Whitening(model.parameters(), {})
    with record("H100", autocast="bf16") as step:
        model(ones(24, 32, dtype=torch.float32)).sum().backward()
        optimizer.step()
        Wide.apply(ones(24, 32, dtype=torch.float32))
    failed = {(op.site, op.phase) for op in matrix_ops(step) if op.verdict == "violation"}
    assert failed == {("optimizer/mm", None), ("mm", "forward")}


def test_code_that_asks_about_a_stand_in_autocast_is_a_warning_that_is_saved():
    with record("H100", autocast="bf16") as step:
        assert not torch.is_autocast_enabled("cuda")
        ones(16, 16) @ ones(16, 16)
    step.save("step.json")
    assert not step.audit(strict=True).passed
    assert "pass it to record()" in refusal("check", "step.json", "--autocast", "bf16")
    assert "asks whether autocast is on" in tca("check", "step.json", "--strict").text


def test_a_real_region_counts_by_the_operands_that_it_cast():
    x = ones(16, 16, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        plain = project(x, x)
    with (
        record("H100", declare={"tests::project": lambda a, b: a @ b.T}) as step,
        torch.autocast("cpu", torch.bfloat16),
    ):
        assert project(x, x).dtype == plain.dtype
        x @ x
        torch.set_autocast_enabled("cpu", False)
        x @ x
    assert [op.dtype for op in matrix_ops(step)] == ["f32", "bf16", "f32"]


def test_a_region_that_was_made_before_the_block_is_a_warning():
    region = torch.autocast("cuda", torch.bfloat16)
    with record("H100") as step, region:
        ones(16, 16) @ ones(16, 16)
    assert ["made before the block" in each.message for each in step.audit().problems] == [True]


def test_a_hook_on_attention_and_an_update_by_hand_are_seen_as_they_run():
    query, wide = ones(1, 2, 16, 16, requires_grad=True), ones(16, 16, dtype=torch.float32)
    with record("H100", autocast="bf16") as step:
        out = functional.scaled_dot_product_attention(query, query, query)
        out.register_hook(lambda gradient: (gradient.float() @ wide).to(gradient.dtype))
        out.sum().backward()
        with torch.no_grad():
            wide @ wide
    assert [op.phase for op in matrix_ops(step) if op.cause == "tf32-off"] == ["backward", "forward"]


def test_lazy_nested_packed_and_transformed_tensors_run():
    query = ones(1, 2, 16, 16, dtype=torch.float32)
    packed = nn.utils.rnn.pack_padded_sequence(torch.ones(3, 4, 16), [3, 3, 1, 1])
    with record("H100") as step:
        nn.LazyLinear(16)(torch.ones(8, 16))
        functional.linear(
            torch.nested.nested_tensor([torch.ones(2, 16), torch.ones(3, 16)]), torch.ones(8, 16)
        )
        nn.LSTM(16, 16)(packed)
        torch.func.grad(lambda q: functional.scaled_dot_product_attention(q, q, q).sum())(query)
    assert [op.kind for op in matrix_ops(step)][:4] == ["matmul", "matmul", "recurrence", "attention"]
    assert not step.audit().passed


def test_settings_count_as_they_stand_at_each_call():
    from torch.nn.attention import SDPBackend, sdpa_kernel

    x, q = ones(16, 16, dtype=torch.float32), ones(1, 2, 16, 16)
    image, taps = ones(1, 8, 8, 8, dtype=torch.float32), ones(8, 8, 3, 3, dtype=torch.float32)
    with record("H100") as step:
        x @ x
        torch.set_float32_matmul_precision("high")
        x @ x
        torch.set_float32_matmul_precision("highest")
        functional.scaled_dot_product_attention(q, q, q)
        with sdpa_kernel(SDPBackend.MATH):
            functional.scaled_dot_product_attention(q, q, q)
        functional.conv2d(image, taps)
        with torch.backends.cudnn.flags(enabled=False):
            functional.conv2d(image, taps)
    causes = ["tf32-off", None, None, "attention-math", None, "tf32-off"]
    assert [op.cause for op in matrix_ops(step)] == causes
    step.save("step.toml")
    assert [op["cause"] for op in check("step.toml").json["ops"] if op["kind"] != "memory"] == causes


def test_a_compiled_module_keeps_its_sites():
    model = torch.compile(mlp())
    with record("H100") as step:
        model(ones(24, 32))
    assert seen(step, "site") == [("0",), ("2",)]


def test_the_rows_of_a_loop_become_a_range_with_exact_flops():
    model = nn.Sequential(nn.Linear(32, 16)).bfloat16()
    with record("H100") as step:
        for rows in (1, 1, 2, 3, 9):
            model(ones(rows, 32))
    found = [(op.rows, op.count, op.flops, op.cause) for op in matrix_ops(step)]
    assert found == [(None, 2, 2 * 1024, "gemv"), ((2, 9), 3, 14 * 1024, None)]


def test_a_matmul_left_on_the_cpu_is_a_host_fallback():
    with record("H100") as step:
        ones(16, 16, device="meta") @ ones(16, 16, device="meta")
        ones(16, 32) @ ones(32, 16)
    assert [op.cause for op in matrix_ops(step)] == [None, "host-fallback"]


def test_weights_and_products_are_followed():
    experts = nn.Parameter(ones(4, 64, 32))
    with record("H100") as step, torch.no_grad():
        torch.bmm(experts[torch.tensor([0, 2, 3])], ones(3, 32)[..., None])
        functional.embedding(torch.tensor([0, 2]), experts.flatten(1)).view(2, 64, 32) @ ones(2, 32, 1)
        (ones(16, 1, 32) * ones(1, 24, 32)).sum(-1)
        ones(16, 32).float() @ ones(32, 16).float()
        ones(16, 16, dtype=torch.float32).to_sparse() @ ones(16, 16, dtype=torch.float32)
    ops = matrix_ops(step, tf32=None)
    assert [op.cause for op in ops] == ["gemv", "gemv", "multiply-sum", "tf32-off", "uncertain-path"]
    assert "out_dtype" in ops[3].remedy


@pytest.mark.skipif(torch.__version__ < "2.8", reason="a dispatch mode cannot see these ops")
def test_flex_attention_and_branches_are_seen():
    from torch.nn.attention.flex_attention import flex_attention

    q, x = ones(1, 2, 128, 16), ones(16, 16, dtype=torch.float32)
    with record("H100") as step, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        flex_attention(q, q, q)
        torch.cond(x.sum() > 0, lambda x: x @ x, lambda x: x + 1, (x,))
    assert seen(step, "kind unit") == [("attention", "tensor_core"), ("matmul", "cuda_core")]


@torch.library.custom_op("tests::project", mutates_args=())
def project(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x @ weight.T


def projected(rows=24, **options):
    with record("H100", **options) as step:
        project(ones(rows, 32), ones(16, 32))
    return step


@pytest.mark.parametrize("like", ["linear", lambda x, weight: x @ weight.T])
def test_a_custom_op_is_unknown_until_it_is_declared(like):
    assert seen(projected(), "cause") == [("unknown-op",)]
    assert seen(projected(declare={"tests::project": like}), "m n k unit") == [(24, 16, 32, "tensor_core")]
    assert seen(projected(1, declare={"tests::project": like}), "cause") == [("gemv",)]


@pytest.mark.parametrize(("like", "unit"), [("linear", "tensor_core"), ("matmul", "unknown")])
def test_a_policy_declares_a_custom_op_that_fits(like, unit):
    projected().save("step.json")
    write(
        "exemptions.toml", f'[[custom]]\nmatch = "tests::*"\nlike = "{like}"\nreason = "It calls cuBLAS."\n'
    )
    assert [op["unit"] for op in check("step.json").json["ops"] if op["kind"] != "memory"] == [unit]


def training_step(extra=lambda: None):
    model = nn.Sequential(
        nn.ConvTranspose2d(8, 8, 3, 2, 1, 1), nn.Conv2d(8, 8, 3, groups=8), nn.Linear(14, 1)
    )
    with record("H100") as step:
        model(ones(2, 8, 8, 8, dtype=torch.float32)).sum().backward()
        extra()
    return step


@pytest.mark.parametrize("file", ["step.json", "step.toml"])
def test_a_saved_plan_loses_nothing_and_needs_no_torch(file, monkeypatch):
    step = training_step()
    step.save(file)
    assert audit(file).to_json().replace(file, "<recording>") == step.audit().to_json()
    for name, value in without_torch().items():
        monkeypatch.setenv(name, value)
    assert spawn("check", file).code == 1


def test_a_baseline_serves_the_plan_and_the_live_code_until_a_matmul_is_added():
    training_step().save("step.json")
    assert tca("baseline", "step.json").code == 0
    assert tca("check", "step.json", "--strict").code == 0
    assert training_step().audit(strict=True).passed
    changed = training_step(lambda: torch.ones(16, 16) @ torch.ones(16, 16))
    assert not changed.audit().passed
    changed.save("step.json")
    assert fields(check("step.json").json["summary"], "violations") == (1,)
    training_step().save("other.json")
    assert check("other.json").code == 1


def test_recording_changes_nothing_and_leaves_nothing():
    def run():
        torch.manual_seed(0)
        model = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        out = model(torch.randn(2, 8, 32))
        out.square().sum().backward()
        return [out, *(each.grad for each in model.parameters())]

    def state():
        kernels = torch._C._dispatch_dump("aten::scaled_dot_product_attention")
        return (
            kernels,
            dict(vars(torch.autocast)),
            torch.is_autocast_enabled,
            torch._C._len_torch_dispatch_stack(),
        )

    plain, before = run(), state()
    with record("H100"):
        recorded = run()
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"), record("H100") as broken:
        ones(2, 3) @ ones(4, 5)
    assert all(map(torch.equal, plain, recorded))
    assert state() == before
    with pytest.raises(AuditError, match="has not run to its end"):
        broken.audit()


def test_an_empty_or_nested_block_is_refused():
    with record("H100") as step:
        ones(4) + 1
        with pytest.raises(AuditError, match="one at a time"), record("H100"):
            pass
    with pytest.raises(AuditError, match="nothing to audit"):
        step.audit()


def test_auditing_a_module_says_that_it_covers_forward_only():
    result = audit(mlp(), target="H100", example_inputs=ones(24, 32), strict=True)
    assert result.passed
    assert [each.code for each in result.problems] == ["forward-only"]

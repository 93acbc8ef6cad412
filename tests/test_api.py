"""The Python API, and torch.export archives."""

import os
import pickle
from pathlib import Path

import pytest

from tensorcore_audit import AuditError, CudaCore, GateFailed, TensorCore, audit
from tests.inputs.documents import backlog, linear, plan, policy
from tests.inputs.models import archive, mlp, program, pt2
from tests.inputs.recordings import HGEMM, SGEMM, mm, trace
from tests.support import check, fields, only_op, refusal, spawn, without_torch

A100 = ("--target", "A100")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def net(torch):
    layers = {"up": torch.nn.Linear(64, 256), "act": torch.nn.GELU(), "head": torch.nn.Linear(256, 1)}

    class Net(torch.nn.ModuleDict):
        def forward(self, x):
            return self.head(self.act(self.up(x)))

    return Net(layers)


def module(torch, forward):
    return type("Model", (torch.nn.Module,), {"forward": staticmethod(forward)})()


def work(result):
    return [(op.site, op.dtype, op.m, op.n, op.k, op.cause) for op in result.ops if op.kind != "memory"]


def test_the_api_returns_what_the_command_renders():
    path = trace(mm(HGEMM), mm(SGEMM))
    result = audit(path)
    assert result.to_json() == check(path).out
    assert [op.compute_unit for op in result.ops] == [TensorCore("mma.sync.m16n8k16.f16"), CudaCore()]


def test_the_api_takes_the_commands_options():
    path, options = mlp(1, rows="b"), {"target": "A100", "dims": {"b": [1, 8]}, "tf32": False}
    assert [op[-1] for op in work(audit(str(path), **options))] == ["gemv", "tf32-off"]
    assert audit(path, exemptions=policy(backlog(ops=["matmul"]), name="p.toml"), **options).passed


def test_a_failure_raises_with_the_table():
    audit(plan(linear(dtype="f16"))).raise_for_failure()
    with pytest.raises(GateFailed, match=r"(?s)tf32-off.*block\.up.*set_float32_matmul_precision"):
        audit(plan(linear("block.up"))).raise_for_failure()


@pytest.mark.parametrize(
    ("source", "options", "code"),
    [
        ("absent.onnx", {}, "unreadable"),
        ("plan.toml", {"target": "H1000"}, "bad-value"),
        ("plan.toml", {"dims": {"b": 0}}, "bad-value"),
        ([], {}, "bad-input"),
        (42, {}, "bad-input"),
    ],
)
def test_what_would_exit_2_raises_audit_error(source, options, code):
    plan(linear())
    with pytest.raises(AuditError) as raised:
        audit(source, **options)
    assert [problem.code for problem in raised.value.problems] == [code]


def test_an_archive_is_read_without_torch_and_points_at_the_source():
    result = spawn("check", pt2(), *A100, "--format", "json", env=os.environ | without_torch())
    (op,) = result.json["ops"]
    assert fields(op, "site m n k cause file line") == ("fc", 32, 128, 64, "tf32-off", "net.py", 12)


def test_autocast_audits_an_fp32_graph_in_the_narrower_type():
    assert fields(only_op(pt2(), *A100, "--autocast", "bfloat16"), "dtype unit") == ("bf16", "tensor_core")


def test_a_custom_op_is_unknown():
    op = only_op(pt2(program("torch.ops.ours.fused.default")), *A100)
    assert fields(op, "op unit verdict") == ("ours::fused", "unknown", "violation")


def test_an_unknown_schema_version_is_named():
    assert "schema 99.14 is not known" in refusal("check", pt2(program(major=99)), *A100)


def test_a_checkpoint_is_refused_and_never_unpickled():
    class Marker:
        def __reduce__(self):
            return os.mkdir, ("unpickled",)

    path = archive("model.pt", {"model/data.pkl": pickle.dumps(Marker())})
    assert "torch.export.save" in refusal("check", path, *A100)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_live_module_is_audited_by_its_module_paths(torch, net, device):
    result = audit(net.to(device), target="A100", example_inputs=(torch.empty(4, 8, 64, device=device),))
    assert work(result) == [("up", "f32", 32, 256, 64, "tf32-off"), ("head", "f32", 32, 1, 256, "no-tile")]
    assert Path(result.ops[0].file).name == "test_api.py"


def test_an_exported_program_takes_its_hints_unless_dims_override_them(torch, net):
    sizes = {"x": {0: torch.export.Dim("rows")}}
    exported = torch.export.export(net.half(), (torch.empty(24, 64).half(),), dynamic_shapes=sizes)
    result = audit(exported, target="A100")
    assert work(result)[0] == ("up", "f16", 24, 256, 64, None)
    (symbol,) = result.inputs[0].dims
    assert work(audit(exported, target="A100", dims={symbol: 1}))[0] == ("up", "f16", 1, 256, 64, "gemv")


def test_both_branches_of_a_conditional_are_audited(torch):
    def forward(x):
        return torch.cond(x.sum() > 0, lambda x: x @ x, lambda x: (x.half() @ x.half()).float(), (x,))

    result = audit(module(torch, forward), target="A100", example_inputs=torch.empty(16, 16))
    assert [(op[1], op[-1]) for op in work(result)] == [("f32", "tf32-off"), ("f16", None)]


def test_only_the_ops_inside_an_autocast_region_are_narrowed(torch):
    def forward(x):
        with torch.autocast("cpu", torch.bfloat16):
            y = x @ x
        return y.float() @ x

    result = audit(module(torch, forward), target="A100", example_inputs=torch.empty(16, 16))
    assert [(op[1], op[-1]) for op in work(result)] == [("bf16", None), ("f32", "tf32-off")]


@pytest.mark.parametrize(
    ("dtype", "target", "head", "cause"),
    [
        ("bfloat16", "A100", 64, None),
        ("bfloat16", "T4", 64, "attention-math"),
        ("float32", "A100", 64, None),
        ("float32", "A100", 30, "attention-math"),
    ],
)
def test_attention_is_placed_by_the_backend_that_pytorch_would_choose(torch, dtype, target, head, cause):
    model = module(torch, lambda q: torch.nn.functional.scaled_dot_product_attention(q, q, q))
    queries = torch.empty(2, 4, 16, head, dtype=getattr(torch, dtype))
    (op,) = audit(model, target=target, example_inputs=queries).ops
    assert (op.kind, op.cause, op.flops) == ("attention", cause, 4 * 8 * 16 * 16 * head)


def test_a_module_needs_example_inputs_that_fit(torch, net):
    with pytest.raises(AuditError, match="needs example_inputs"):
        audit(net, target="A100")
    with pytest.raises(AuditError, match="could not export"):
        audit(net, target="A100", example_inputs=torch.empty(4, 63))


def test_a_finished_profile_is_read_and_one_without_kernels_refused(torch, net):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        net(torch.zeros(4, 64))
    with pytest.raises(AuditError, match="CPU-only"):
        audit(profile)

import pytest

from tensorcore_audit import ComputeUnit, CudaCore, ExemptKind, Memory, TensorCore
from tests.inputs.documents import linear, plan
from tests.support import fields, only_op, refusal

FP8 = "mma.sync.m16n8k32.e4m3"


@pytest.mark.parametrize(
    ("unit", "name", "tag", "is_tensor_core"),
    [
        (TensorCore(FP8), f"tensor_core {FP8}", f"tensor_core:{FP8}", True),
        (TensorCore("tcgen05"), "tensor_core tcgen05", "tensor_core:tcgen05", True),
        (TensorCore(), "tensor_core", "tensor_core", True),
        (CudaCore(), "cuda_core", "cuda_core", False),
        (Memory(), "memory", "memory", False),
    ],
)
def test_a_unit_has_a_name_and_a_tag_that_parses_back(unit, name, tag, is_tensor_core):
    assert (unit.name(), unit.tag(), unit.is_tensor_core()) == (name, tag, is_tensor_core)
    assert ComputeUnit.parse(tag) == unit


def test_units_are_ordered_hashable_and_frozen():
    units = {Memory(), CudaCore(), TensorCore("wgmma"), CudaCore(), TensorCore("wgmma")}
    assert sorted(units) == [TensorCore("wgmma"), CudaCore(), Memory()]
    with pytest.raises(AttributeError):
        TensorCore("wgmma").atom = "tcgen05"


@pytest.mark.parametrize(
    ("written", "tag"),
    [
        (" Cuda-Core ", "cuda_core"),
        ("tensor_core wgmma.m64n128k16.bfloat16", "tensor_core:wgmma.m64n128k16.bf16"),
        ("tensor_core:mma.sync.sp.half", "tensor_core:mma.sync.sp.f16"),
        ("tensor_core:mma.sync.e4m3.e5m2", "tensor_core:mma.sync.e4m3.e5m2"),
    ],
)
def test_other_spellings_of_a_tag_are_accepted(written, tag):
    assert ComputeUnit.parse(written).tag() == tag


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("cudacore", 'did you mean "cuda_core"'),
        ("unknown", "is not tensor_core"),
        ("memory:wgmma", "is not tensor_core"),
        ("tensor_core:wmma.m16n16k16", "WMMA source compiles to mma.sync"),
        ("tensor_core:wgmma.f17", "unknown dtype"),
    ],
)
def test_a_wrong_tag_says_what_to_write(written, message):
    with pytest.raises(ValueError, match=message):
        ComputeUnit.parse(written)


def test_there_are_three_kinds_of_exemption():
    assert [kind.name for kind in ExemptKind] == ["Measured", "Shape", "Backlog"]


@pytest.mark.parametrize(
    ("written", "dtype"),
    [("fp16", "f16"), ("half", "f16"), ("float16", "f16"), ("int8", "s8"), ("torch.bfloat16", "bf16")],
)
def test_dtype_aliases_are_reported_in_one_spelling(written, dtype):
    assert only_op(plan(linear(dtype=written)))["dtype"] == dtype


@pytest.mark.parametrize(
    ("name", "sm"),
    [
        ("Tesla V100-SXM2-16GB", 70),
        ("Tesla T4", 75),
        ("NVIDIA GeForce RTX 2080 Ti", 75),
        ("NVIDIA A100-SXM4-40GB", 80),
        ("a10g", 86),
        ("NVIDIA RTX A6000", 86),
        ("rtx3090", 86),
        ("NVIDIA RTX 6000 Ada Generation", 89),
        ("NVIDIA L40S", 89),
        ("NVIDIA H100 80GB HBM3", 90),
        ("NVIDIA GH200 480GB", 90),
        ("B200", 100),
        ("NVIDIA GeForce RTX 5090", 120),
        ("NVIDIA GB10", 121),
    ],
)
def test_a_gpu_resolves_to_its_architecture(name, sm):
    op = only_op(plan(linear(dtype="f16")), "--target", name)
    assert fields(op, "target unit") == (f"{name} (sm_{sm})", "tensor_core")


@pytest.mark.parametrize(
    ("written", "arch"),
    [("sm_70", "sm_70"), ("9.0", "sm_90"), ("sm_90a", "sm_90a"), ("SM100", "sm_100"), ("12.1", "sm_121")],
)
def test_an_architecture_is_a_target_too(written, arch):
    assert only_op(plan(linear()), "--target", written)["target"] == arch


@pytest.mark.parametrize("name", ["NVIDIA GeForce GTX 1650", "GTX 1660 Ti", "Quadro T1000", "P100", "sm_61"])
def test_nothing_is_tensor_core_on_a_gpu_that_has_none(name):
    op = only_op(plan(linear(dtype="f16")), "--target", name)
    assert fields(op, "unit cause") == ("cuda_core", "no-tensor-cores")


@pytest.mark.parametrize(("written", "hint"), [("H1000", '"H100"'), ("sm_91", "sm_"), ("MI300X", "sm_90")])
def test_an_unknown_target_is_refused_with_a_hint(written, hint):
    message = refusal("check", plan(linear()), "--target", written)
    assert f'unknown target "{written}"' in message
    assert hint in message

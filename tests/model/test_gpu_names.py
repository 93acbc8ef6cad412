"""GPUs as their drivers, NVIDIA's lists and people spell them."""

import pytest

from tensorcore_audit.model.gpus import STAND_INS
from tensorcore_audit.model.targets import device_target, parse_target
from tests.inputs.documents import linear, plan
from tests.support import fields, only_op, refusal

NAMES = {
    (70, True): "Tesla PG500-216, Tesla PG503-216, Tesla V100S-PCIE-32GB, NVIDIA TITAN V JHH Special Edition",
    (75, False): "NVIDIA CMP 30HX, NVIDIA T400E, NVIDIA DGX Display, Quadro T2000 with Max-Q Design",
    (75, True): "NVIDIA CMP 40HX, NVIDIA CMP 50HX, Matrox D-Series D2480, Tesla T10",
    (80, True): "NVIDIA PG506-232, NVIDIA PG509-210, NVIDIA AX800, NVIDIA A800 40GB Active, CMP 170HX",
    (86, True): "A6000, A4500, NVIDIA A10M, NVIDIA RTX A4000H, NVIDIA GeForce MX570 A, NVIDIA CMP 90HX",
    (89, True): "RTX 2000E Ada, NVIDIA RTX 2000E Ada Generation, NVIDIA GeForce RTX 3050 A Laptop GPU",
    (90, True): "NVIDIA H20-3e, NVIDIA H20 NVL16, NVIDIA GH200 144G HBM3e",
    (100, True): "NVIDIA DRIVE P2021",
    (103, True): "NVIDIA B300 SXM6 AC",
    (107, True): "NVIDIA VR NVL72, Rubin",
    (120, True): "RTX 6000D, NVIDIA GeForce RTX 5090 D v2, NVIDIA RTX PRO 5000 72GB Blackwell",
    (121, True): "NVIDIA RTX Spark N1X (6144-core Blackwell RTX GPU)",
}


@pytest.mark.parametrize(
    ("name", "expected"), [(name, key) for key, names in NAMES.items() for name in names.split(", ")]
)
def test_a_name_gives_its_architecture_and_peaks(name, expected):
    target = parse_target(name)
    assert (target.sm, target.tensor_cores) == (target.gpu.sm, target.gpu.f16 is not None) == expected


@pytest.mark.parametrize(
    ("name", "model", "is_exact"),
    [
        ("A6000", "RTX A6000", True),
        ("NVIDIA RTX 6000D", "RTX PRO 6000D", True),
        ("NVIDIA A100-PG509-200", "A100", True),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", "RTX 3050", True),
        ("NVIDIA A10M", "A10M", False),
    ],
)
def test_a_spelling_is_its_model_and_a_stand_in_is_not(name, model, is_exact):
    assert (parse_target(name).model, parse_target(name).is_exact) == (model, is_exact)


def test_every_stand_in_has_a_row():
    assert all(parse_target(model).is_exact for _, model in STAND_INS)


def test_a_name_that_two_architectures_share_is_refused():
    assert "unknown target" in refusal("check", plan(linear()), "--target", "RTX 6000")


@pytest.mark.parametrize("target", ["sm_101", "sm_101a", "sm_107", "10.7"])
def test_the_newer_architectures_multiply_and_are_priced(target):
    op = only_op(plan(linear(dtype="f16"), target=target))
    assert op["unit"] == "tensor_core"
    assert op["estimated_us"] > 0


def test_sm_101_is_the_former_name_of_sm_110():
    old, new = (only_op(plan(linear(), target=target)) for target in ("sm_101", "sm_110"))
    assert fields(old, "cause estimated_us healthy_us") == fields(new, "cause estimated_us healthy_us")
    recorded = device_target("Thor", 10, 1)
    assert all(parse_target(given).includes(recorded) for given in ("Thor", "sm_110", "sm_101"))

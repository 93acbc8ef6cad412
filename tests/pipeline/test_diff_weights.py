"""`diff` catches work that left tensor cores, also where a gain elsewhere could mask it."""

import pytest

from tests.inputs.device_code import SOURCE, cubin
from tests.inputs.short_plans import LARGE, RANGE, SMALL, plan
from tests.support import tca, write


def summary(name, tensor, scalar):
    rows = (("ampere_fp16_s16816gemm_fp16_128x128", tensor), ("ampere_sgemm_128x64_nn", scalar))
    lines = "".join(f"{count * 1000},{count},{kernel}\n" for kernel, count in rows if count)
    return write(name, f"Total Time (ns),Instances,Name\n{lines}")


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ([("a", "f16", LARGE), ("b", "f32", SMALL)], [("c", "f32", LARGE), ("d", "f16", SMALL)], 1),
        ([("a", "f16", LARGE), ("b", "f32", SMALL)], [("a", "f16", SMALL), ("b", "f32", LARGE)], 1),
        (
            [("a", "f16", f"{LARGE}\ncount = 9"), ("b", "f32", LARGE)],
            [("a", "f16", LARGE), ("b", "f32", f"{LARGE}\ncount = 9")],
            1,
        ),
        ([("a", "f16", RANGE)], [("a", "f32", RANGE)], 1),
        ([("a", "f16", RANGE)], [("a", "f16", f"{RANGE}\nkernels = []")], 1),
        ([("a", "f32", RANGE)], [("a", "f16", RANGE)], 0),
        ([("a", "f16", LARGE)], [("a", "f16", LARGE), ("b", "f32", SMALL)], 0),
        ([("a", "f16", LARGE), ("b", "f32", LARGE)], [("a", "f16", SMALL), ("b", "f32", SMALL)], 0),
    ],
)
def test_diff_weighs_the_work_that_moved(old, new, code):
    assert tca("diff", plan(*old, name="old.toml"), plan(*new, name="new.toml")).code == code


@pytest.mark.parametrize(("new", "code"), [((500, 50), 0), ((20, 2), 0), ((250, 300), 1), ((10, 12), 1)])
def test_diff_does_not_depend_on_the_length_of_a_recording(new, code):
    assert tca("diff", summary("old.csv", 100, 10), summary("new.csv", *new)).code == code


@pytest.mark.parametrize("names", [("a.toml", "b.toml"), ("a/m.toml", "b/m.toml")])
@pytest.mark.parametrize("saved", [False, True])
def test_one_models_gain_does_not_hide_anothers_loss(names, saved):
    for folder, dtypes in (("old", ("f16", "f32")), ("new", ("f32", "f16"))):
        for name, dtype in zip(names, dtypes, strict=True):
            plan(("lm_head", dtype, LARGE), name=f"{folder}/{name}")
    tca("check", "old", "-o", "old.json")
    result = tca("diff", "old.json" if saved else "old", "new", "--format", "json")
    changes = {each["input"]: each["change"] for each in result.json["changes"]}
    assert (result.code, changes) == (1, {f"new/{names[0]}": "left", f"new/{names[1]}": "joined"})


def test_renamed_inputs_pair_in_order():
    for name, dtype in (
        ("old/r0_11", "f16"),
        ("old/r1_11", "f32"),
        ("new/r0_22", "f32"),
        ("new/r1_22", "f16"),
    ):
        plan(("mm", dtype, LARGE), name=f"{name}.toml")
    assert tca("diff", "old", "new").code == 1


def test_a_kernel_that_moves_to_another_file_is_still_followed():
    cubin("old/a.cubin")
    cubin("new/b.cubin")
    assert tca("diff", "old", "new", "--format", "json").json["changes"] == []
    cubin("new/b.cubin", text=SOURCE.replace(">= 800", ">= 900"))
    assert tca("diff", "old", "new").code == 1


def test_renamed_inputs_pair_by_what_they_hold():
    for name, dtype, sizes in (
        ("old/llama", "f16", LARGE),
        ("old/bert", "f32", SMALL),
        ("new/llama3", "f32", LARGE),
        ("new/roberta", "f16", SMALL),
    ):
        plan(("mm", dtype, sizes), name=f"{name}.toml")
    assert tca("diff", "old", "new").code == 1

"""Work that leaves tensor cores is caught, also where a baseline or a gain elsewhere could mask it."""

from pathlib import Path

import pytest

from tests.support import tca, write

SMALL, LARGE = "rows = 16\nn = 16\nk = 16", "rows = 4096\nn = 4096\nk = 4096"
RANGE = "rows = [1, 1024]\nn = 4096\nk = 4096"


def plan(*ops, name="plan.toml"):
    tables = (
        f'[[op]]\nsite = "{site}"\nop = "linear"\ndtype = "{dtype}"\n{keys}\n' for site, dtype, keys in ops
    )
    return write(name, 'target = "H100"\n' + "".join(tables))


def summary(name, tensor, scalar):
    rows = (("ampere_fp16_s16816gemm_fp16_128x128", tensor), ("ampere_sgemm_128x64_nn", scalar))
    lines = "".join(f"{count * 1000},{count},{kernel}\n" for kernel, count in rows if count)
    return write(name, f"Total Time (ns),Instances,Name\n{lines}")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            [("l.0", "f32", SMALL), ("l.1", "f16", LARGE), ("l.2", "f32", SMALL)],
            [("l.0", "f16", SMALL), ("l.1", "f32", LARGE), ("l.2", "f32", SMALL)],
        ),
        ([("mm", "f32", SMALL), ("mm", "f16", LARGE)], [("mm", "f32", LARGE)]),
        ([("mm", "f32", LARGE)], [("mm", "f32", f"{LARGE}\nkernels = []")]),
    ],
    ids=["a neighbour", "the same site", "another cause"],
)
def test_fixing_one_op_does_not_pay_for_another(before, after):
    assert tca("baseline", plan(*before)).code == 0
    assert tca("check", "plan.toml", "--strict").code == 0
    report = tca("check", plan(*after), "--format", "json").json
    assert [op["m"] for op in report["ops"] if op["verdict"] == "violation"] == [4096]


def test_a_shape_entry_is_found_among_wider_ops_of_the_same_site():
    tca("baseline", plan(("mm", "f32", "rows = 64\nn = 1\nk = 64"), ("mm", "f32", LARGE)))
    ops = tca("check", "plan.toml", "--strict", "--format", "json").json["ops"]
    assert [op["exemption"]["kind"] for op in ops] == ["shape", "backlog"]


def test_a_baseline_for_one_gpu_is_neither_unused_nor_pruned_on_another():
    tca("baseline", plan(("mm", "bf16", LARGE)), "--target", "T4")
    assert tca("check", "plan.toml", "--strict").code == 0
    tca("prune", "plan.toml")
    assert tca("check", "plan.toml", "--strict", "--target", "T4").code == 0


def test_baseline_does_not_renew_an_expired_entry():
    text = '[[exempt]]\nkind = "backlog"\nsites = "mm"\nreason = "Later."\nexpires = 2020-01-01\n'
    policy = write("exemptions.toml", text)
    assert (tca("baseline", plan(("mm", "f32", LARGE))).code, policy.read_text()) == (1, text)


def test_prune_keeps_an_entry_whose_pattern_covers_another_file():
    text = '[[exempt]]\nkind = "backlog"\ninputs = "m/*.toml"\nreason = "For b."\n'
    policy = write("exemptions.toml", text)
    other = plan(("mm", "f32", LARGE), name="m/b.toml")
    assert "also covers m/b.toml" in tca("prune", plan(("mm", "f16", LARGE), name="m/a.toml")).out
    assert policy.read_text() == text
    other.unlink()
    assert "removed 1 exemption" in tca("prune", "m/a.toml").out


def test_prune_takes_a_whole_string_whose_last_line_looks_like_a_comment():
    entry = "\n[[exempt]]\nkind = 'backlog'\nsites = '{}'\nreason = '''See\n# 123'''\n"
    policy = write("exemptions.toml", "version = 1\n" + entry.format("mm").rstrip() + entry.format("gone"))
    tca("prune", plan(("mm", "f32", LARGE)))
    assert policy.read_text() == "version = 1\n" + entry.format("mm")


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


def test_our_own_output_in_a_folder_is_not_taken_for_an_input():
    plan(("mm", "f16", LARGE))
    assert [tca("check", ".", "-o", "audit.json").code for _ in range(2)] == [0, 0]
    assert Path("audit.json").exists()

"""`baseline` masks no later regression, and `prune` drops nothing that is needed."""

import pytest

from tests.inputs.short_plans import LARGE, SMALL, plan
from tests.support import tca, write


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


def test_prune_keeps_an_entry_whose_pattern_covers_an_input_of_another_format():
    policy = write("exemptions.toml", text := '[[exempt]]\nkind = "backlog"\ninputs = "m/*"\nreason = "r"\n')
    write("m/trace.json", "{}")
    tca("prune", plan(("mm", "f16", LARGE), name="m/a.toml"))
    assert policy.read_text() == text

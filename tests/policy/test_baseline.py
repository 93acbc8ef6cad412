"""`baseline` and `prune`."""

import tomllib
from datetime import date
from pathlib import Path

import pytest

from tests.inputs.documents import backlog, linear, plan, policy, shape
from tests.inputs.models import mlp, pt2
from tests.inputs.recordings import HGEMM, SGEMM, call, mm, ncu_long, nsys_summary, trace
from tests.support import check, fields, refusal, tca, write

POLICY = Path("exemptions.toml")
LAYERS = [linear(f"layers.{index}.up") for index in range(3)]
SHAPELESS = [call("aten::mm", SGEMM), call("aten::mm", SGEMM), call("aten::mm", HGEMM)]
NO_TF32 = ("--target", "A100", "--no-tf32")
BY_HAND = """\
# Our policy.
version = 1

# Still needed.
[[exempt]]
kind = "backlog"  # see the ticket
sites = ["fc"]
reason = "Later."
"""
IDLE = """
# This op is gone.
[[exempt]]
kind = "backlog"
sites = ["old"]
reason = "Later."
"""
KEPT = """
# Another job's.
[[exempt]]
kind = "backlog"
inputs = ["other.onnx"]
reason = "Later."
"""


def entries():
    return tomllib.loads(POLICY.read_text(encoding="utf-8"))["exempt"]


def adopt(*args):
    assert check(*args).code == 1
    assert tca("baseline", *args).code == 0
    assert check(*args, "--strict").code == 0


@pytest.mark.parametrize(
    "make",
    [
        lambda: [plan(*LAYERS, linear("head", n=1), linear("gap", kernels=[]), linear("odd", op="fft"))],
        lambda: [plan(linear(rows=[1, 4096], weights="s4"), linear(rows=[1, 8], mode="decode"))],
        lambda: [plan(linear("layers.1", n=1), linear("layers.2"), linear("layers.3", n=1))],
        lambda: [mlp(rows="b"), *NO_TF32, "--dim", "b=1", "--dim", "b=8"],
        lambda: [pt2(), "--target", "A100"],
        lambda: [trace(*SHAPELESS, call(None, "mystery"), mm(SGEMM), mm(SGEMM, n=2))],
        lambda: [ncu_long((SGEMM, {})), nsys_summary((SGEMM, 7, 100))],
    ],
    ids=["plan", "ranges", "mixed-layers", "onnx", "pt2", "trace", "two-inputs"],
)
def test_a_baseline_passes_strictly_and_a_second_run_changes_nothing(make):
    args = make()
    adopt(*args)
    written = POLICY.read_bytes()
    for command in ("baseline", "prune"):
        assert "nothing to change" in tca(command, *args).out
    assert POLICY.read_bytes() == written


def test_like_layers_share_one_entry_and_shape_is_used_where_it_holds():
    adopt(plan(*LAYERS, linear("head", n=1), linear("fine", dtype="f16")))
    assert [fields(each, "kind inputs sites max_count") for each in entries()] == [
        ("shape", ["./plan.toml"], ["head"], 1),
        ("backlog", ["./plan.toml"], ["layers.*.up"], 3),
    ]
    assert entries()[1]["reason"] == "tf32-off"


@pytest.mark.parametrize(
    "ops",
    [
        [*LAYERS, linear("other")],
        [*LAYERS, linear("layers.3.up")],
        [linear("layers.9.up"), *LAYERS],
        [*LAYERS, LAYERS[0]],
        [*LAYERS[:2], LAYERS[2] | {"count": 2}],
        [*LAYERS[:2], linear("layers.2.down")],
    ],
)
def test_one_more_fp32_matmul_in_a_baselined_plan_fails(ops):
    adopt(plan(*LAYERS))
    assert check(plan(*ops)).json["summary"]["violations"] == 1


def test_one_more_fp32_matmul_in_a_baselined_model_fails():
    adopt(mlp(3), *NO_TF32)
    result = check(mlp(4), *NO_TF32)
    assert (result.code, *fields(result.json["summary"], "violations exempt")) == (1, 1, 3)


@pytest.mark.parametrize(
    "calls",
    [
        [*SHAPELESS, call("aten::mm", SGEMM)],
        [*SHAPELESS, call("aten::addmm", "ampere_sgemm_32x32_sliced1x4_nn")],
        [*SHAPELESS, call(None, SGEMM)],
        [call("aten::mm", SGEMM)] * 3,
    ],
)
def test_one_more_fp32_matmul_in_a_baselined_shapeless_trace_fails(calls):
    adopt(trace(*SHAPELESS))
    assert check(trace(*calls)).code == 1


def test_a_shapeless_baseline_survives_another_tile_size():
    adopt(trace(*SHAPELESS))
    assert [fields(each, "kernels max_count") for each in entries()] == [(["ampere_sgemm_*"], 2)]
    assert check(trace(call("aten::mm", "ampere_sgemm_64x32_nn")), "--strict").code == 0


def test_a_wider_gemv_range_fails_after_a_baseline():
    adopt(plan(linear(dtype="f16", rows=[1, 4], kernels=["gemv2T_kernel_val"])))
    assert check(plan(linear(dtype="f16", rows=[1, 5], kernels=["gemv2T_kernel_val"]))).code == 1


def test_a_baseline_covers_no_other_file_of_the_same_name():
    adopt(plan(*LAYERS))
    assert check(plan(*LAYERS, name="v2/plan.toml")).json["summary"]["violations"] == 3


def test_only_backlog_entries_expire():
    tca("baseline", plan(linear(), linear("head", n=1)), "--expires", "2999-01-02")
    assert [each.get("expires") for each in entries()] == [None, date(2999, 1, 2)]
    assert "has passed" in refusal("baseline", "plan.toml", "--expires", "2001-01-02")


def test_a_baseline_does_not_paper_over_a_refuted_entry():
    policy(shape(sites=["fc"]))
    result = tca("baseline", plan(linear()))
    assert (result.code, "shape-refuted" in result.text) == (1, True)


def test_a_baseline_appends_and_leaves_what_people_wrote():
    write(POLICY, BY_HAND)
    adopt(plan(linear(), linear("new")))
    assert POLICY.read_text().startswith(BY_HAND)
    assert [each["sites"] for each in entries()] == [["fc"], ["new"]]


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_prune_drops_an_idle_entry_with_its_comment_and_nothing_else(start, newline):
    POLICY.write_text(start + BY_HAND + IDLE + KEPT + IDLE, encoding="utf-8", newline=newline)
    POLICY.chmod(0o640)
    assert "removed 2 exemptions" in tca("prune", plan(linear())).out
    assert POLICY.read_bytes() == (start + BY_HAND + KEPT).replace("\n", newline).encode()
    assert POLICY.stat().st_mode & 0o777 == 0o640


def test_prune_keeps_an_entry_that_another_input_may_need():
    before = policy(backlog(inputs=["plan.toml", "other.toml"])).read_text()
    tca("prune", plan(linear(dtype="f16")))
    assert POLICY.read_text() == before


@pytest.mark.parametrize(
    ("command", "line"), [("baseline", '+sites = ["new"]'), ("prune", '-sites = ["old"]')]
)
def test_a_dry_run_prints_the_change_and_makes_none(command, line):
    write(POLICY, BY_HAND + IDLE)
    assert line in tca(command, plan(linear(), linear("new")), "--dry-run").out.splitlines()
    assert POLICY.read_text() == BY_HAND + IDLE


@pytest.mark.parametrize("command", ["baseline", "prune"])
def test_the_file_is_replaced_whole_so_a_reader_never_sees_a_part(command):
    with write(POLICY, BY_HAND + IDLE).open() as reader:
        tca(command, plan(linear(), linear("new")))
        assert reader.read() == BY_HAND + IDLE != POLICY.read_text()
    assert sorted(path.name for path in Path().iterdir()) == [".git", "exemptions.toml", "plan.toml"]


@pytest.mark.parametrize("command", ["baseline", "prune"])
def test_a_bad_input_leaves_the_file_alone(command):
    write(POLICY, BY_HAND + IDLE)
    refusal(command, plan(linear("new")), write("empty.json", ""))
    assert POLICY.read_text() == BY_HAND + IDLE

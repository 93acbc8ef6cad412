"""`diff` ranks by time, and can fail on it."""

import json
from pathlib import Path

import pytest

from tests.inputs.device_code import cubin
from tests.inputs.documents import linear, plan
from tests.inputs.recordings import HGEMM, mm, nsys_summary, trace
from tests.support import refusal, tca

BULK = linear("bulk", dtype="bf16", rows=8192, n=4096, k=4096, count=8)
ROUTER = linear("router", rows=8192, n=64, k=4096)


def diff(old, new, *options):
    return tca("diff", plan(*old, name="old.toml"), plan(*new, name="new.toml"), *options)


def test_a_widened_router_is_shown_and_fails_only_under_max_slowdown():
    wide = [BULK, ROUTER | {"n": 32768}]
    result = diff([BULK, ROUTER], wide)
    assert (
        result.code,
        "grew router" in result.text,
        "f32 8192×64×4096 -> f32 8192×32768×4096" in result.text,
    ) == (0, True, True)
    assert diff([BULK, ROUTER], wide, "--max-slowdown", "5").code == 1
    assert diff(wide, [BULK, ROUTER], "--max-slowdown", "5%").code == 0


@pytest.mark.parametrize("changes", [{"dtype": "f32"}, {"dtype": "bf16", "weights": None}])
def test_operands_that_widened_are_shown(changes):
    old = linear(dtype="bf16", weights="s4" if "weights" in changes else None, rows=32, n=8192, k=8192)
    new = {key: value for key, value in (old | changes).items() if value}
    result = diff([old], [new], "--tf32", "--max-slowdown", "5", "--format", "json")
    assert (result.code, [each["change"] for each in result.json["changes"]]) == (1, ["widened"])


def test_changes_are_ranked_by_time():
    old = [
        linear(site, dtype="bf16", rows=rows, n=4096, k=4096)
        for site, rows in (("a", 64), ("b", 4096), ("c", 512))
    ]
    new = [op | {"dtype": "f32"} for op in old]
    assert [each["site"] for each in diff(old, new, "--format", "json").json["changes"]] == ["b", "c", "a"]


def test_small_growth_within_the_limit_passes():
    assert diff([BULK, ROUTER], [BULK, ROUTER | {"n": 128}], "--max-slowdown", "10").code == 0


def test_new_work_that_cannot_be_timed_does_not_pass():
    result = diff([BULK], [BULK, linear(op="mystery")], "--max-slowdown", "50")
    assert (result.code, "cannot be timed" in result.text) == (1, True)


def test_one_input_cannot_slow_down_behind_anothers_bulk():
    for folder, n in (("old", 64), ("new", 256)):
        plan(BULK | {"count": 999}, name=f"{folder}/big.toml")
        plan(ROUTER | {"n": n}, name=f"{folder}/small.toml")
    assert tca("diff", "old", "new", "--max-slowdown", "5").code == 1


@pytest.mark.parametrize(("calls", "steps", "code"), [(2, 6, 0), (3, 1, 1)])
def test_recordings_are_compared_step_for_step(calls, steps, code):
    def recorded(name, calls, steps):
        return trace(*(mm(HGEMM, step=step + 1) for step in range(steps) for _ in range(calls)), name=name)

    assert (
        tca("diff", recorded("a.json", 2, 3), recorded("b.json", calls, steps), "--max-slowdown", "5").code
        == code
    )


@pytest.mark.parametrize(("time", "code"), [(10_000, 0), (12_000, 1)])
def test_recordings_without_steps_are_compared_call_for_call(time, code):
    old, new = nsys_summary((HGEMM, 10, 1000), name="a.csv"), nsys_summary((HGEMM, 100, time), name="b.csv")
    assert tca("diff", old, new, "--max-slowdown", "5").code == code


def test_a_report_that_was_saved_without_estimates_is_timed_from_its_shapes():
    report = tca("check", plan(BULK, ROUTER), "--format", "json").json
    for op in report["ops"]:
        for key in ("work", "estimated_us", "healthy_us", "lost_us", "operands", "advice"):
            del op[key]
    Path("old.json").write_text(json.dumps(report))
    assert tca("diff", "old.json", "plan.toml", "--max-slowdown", "0").code == 0
    assert tca("diff", "old.json", plan(BULK, ROUTER | {"n": 32768}), "--max-slowdown", "5").code == 1


def test_max_slowdown_is_refused_where_nothing_can_be_timed():
    assert "needs times or shapes" in refusal(
        "diff", cubin("a.cubin"), cubin("b.cubin"), "--max-slowdown", "5"
    )
    assert "not a percentage" in refusal("diff", "a.cubin", "b.cubin", "--max-slowdown", "nan")


def test_markdown_keeps_a_comment_short():
    old = [linear(f"{chr(97 + index // 26)}{chr(97 + index % 26)}", dtype="bf16") for index in range(600)]
    text = diff(old, [op | {"dtype": "f32"} for op in old], "--format", "markdown").out
    assert (text.partition("<details>")[0].count("| left |"), len(text) < 10_000) == (10, True)

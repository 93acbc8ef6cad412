"""What requirements, exemptions and declarations do to the verdict."""

from datetime import date, timedelta

import pytest

from tests.inputs.documents import backlog, declared, linear, plan, policy, shape
from tests.inputs.recordings import HGEMM, RELU, SGEMM, call, mm, trace
from tests.support import check, fields, only_op

GEMV = "gemv2T_kernel_val"
DOWN = linear("block.3.down", mode="decode", weights="s8", kernels=[SGEMM])


def verdicts(*args):
    return [op["verdict"] for op in check(*args).json["ops"]]


@pytest.mark.parametrize(
    ("selector", "matching", "missing"),
    [
        ("sites", ["block.*.down"], ["block.?.down", "block", "down"]),
        ("ops", ["matmul"], ["conv"]),
        ("ops", ["linear"], ["attention"]),
        ("kernels", ["ampere_sgemm*"], ["ampere_sgemm"]),
        ("dtypes", ["float32"], ["f16"]),
        ("weights", ["int8"], ["s4"]),
        ("modes", ["dec*"], ["prefill"]),
        ("targets", ["A100"], ["H100", "A30"]),
        ("targets", ["sm_80"], ["sm_86"]),
        ("inputs", ["*.toml"], ["other.toml"]),
        ("rows", [64, 65], [65, 128]),
    ],
)
def test_each_selector_must_match_for_an_exemption_to_apply(selector, matching, missing):
    policy(backlog(**{"sites": ["*"], selector: matching}))
    assert verdicts(plan(DOWN)) == ["exempt"]
    policy(backlog(**{"sites": ["*"], selector: missing}))
    assert verdicts("plan.toml") == ["violation"]


@pytest.mark.parametrize(
    "selector",
    [{"rows": [1, 4]}, {"dtypes": ["*"]}, {"modes": ["*"]}, {"ops": ["conv"]}, {"targets": ["T4"]}],
)
def test_an_unknown_value_satisfies_a_requirement_and_never_an_exemption(selector):
    path = trace(call(None, "mystery"), device=None)
    policy(backlog(**selector), require=[selector])
    assert verdicts(path) == ["violation"]


def test_a_kernels_selector_must_cover_every_offending_kernel():
    path = trace(mm(SGEMM, GEMV, HGEMM, RELU))
    policy(backlog(kernels=[SGEMM]))
    assert verdicts(path) == ["violation"]
    policy(backlog(kernels=[SGEMM, GEMV]))
    assert verdicts(path) == ["exempt"]


def test_with_requirements_only_the_required_ops_are_gated():
    policy(require=[{"ops": ["matmul"], "min_rows": 16}])
    ops = linear("a", rows=15), linear("b", rows=16), linear("c", op="conv"), linear("d", rows=[1, 20])
    result = check(plan(*ops), "--no-tf32")
    assert [fields(op, "unit verdict violating_rows") for op in result.json["ops"]] == [
        ("cuda_core", "ok", None),
        ("cuda_core", "violation", None),
        ("cuda_core", "ok", None),
        ("cuda_core", "violation", [[16, 20]]),
    ]


def test_a_requirement_that_matches_nothing_warns_and_alone_fails():
    path, typo = plan(linear(dtype="f16")), {"sites": ["cf"]}
    policy(require=[typo, {"sites": ["fc"]}])
    assert (check(path).code, check(path).codes) == (0, ["unused-requirement"])
    policy(require=[typo])
    assert (check(path).code, check(path).codes) == (1, ["nothing-required", "unused-requirement"])


@pytest.mark.parametrize(
    ("atoms", "kernels", "cause"),
    [
        (["mma.sync.*"], [HGEMM], None),
        (["wgmma.*", "mma.sync.half"], [HGEMM], None),
        (["wgmma.*"], [HGEMM], "wrong-atom"),
        (["mma.sync.bf16"], [HGEMM], "wrong-atom"),
        (["mma.sync.*"], None, "atom-unknown"),
    ],
)
def test_a_requirement_can_ask_for_certain_atoms(atoms, kernels, cause):
    policy(require=[{"atoms": atoms}])
    op = only_op(plan(linear(dtype="f16", kernels=kernels)))
    assert fields(op, "unit cause verdict") == ("tensor_core", cause, "violation" if cause else "ok")


@pytest.mark.parametrize(
    ("op", "codes"),
    [
        ({"n": 1}, []),
        ({"k": 7}, []),
        ({"op": "recurrence", "k": None}, []),
        ({"n": 8, "k": 8}, ["shape-refuted"]),
        ({"n": 4096, "k": 4096}, ["shape-refuted"]),
        ({"rows": 1}, ["shape-refuted"]),
        ({"op": "lstm", "k": None}, ["shape-unverified"]),
        ({"n": None, "k": None}, ["shape-unverified"]),
    ],
)
def test_a_shape_exemption_holds_only_where_there_is_no_tile(op, codes):
    policy(shape(sites=["fc"]))
    result = check(plan(linear(**op, kernels=[SGEMM])))
    assert (result.code, result.codes) == (len(codes), codes)
    assert result.json["ops"][0]["verdict"] == ("violation" if codes else "exempt")


@pytest.mark.parametrize("spelled", [lambda day: day, str], ids=["date", "string"])
@pytest.mark.parametrize(("days", "codes"), [(30, []), (0, []), (-1, ["backlog-expired"])])
def test_a_backlog_entry_holds_through_its_last_day(spelled, days, codes):
    policy(backlog(sites=["fc"], expires=spelled(date.today() + timedelta(days))))
    result = check(plan(linear()))
    assert (result.code, result.codes) == (len(codes), codes)


def test_the_report_names_the_entry_that_cleared_an_op():
    policy(backlog(kind="BackLog", sites=["fc"], ticket="PERF-12", expires=date(2999, 1, 2)))
    assert only_op(plan(linear()))["exemption"] == {
        "kind": "backlog",
        "reason": "Not ported yet.",
        "line": 3,
        "expires": "2999-01-02",
        "ticket": "PERF-12",
    }


@pytest.mark.parametrize("evidence", [{}, {"evidence": "absent.json"}])
def test_a_measured_entry_without_evidence_never_passes(evidence):
    policy({"kind": "measured", "sites": ["fc"], "reason": "It felt faster.", **evidence})
    result = check(plan(linear(dtype="f16", rows=1)))
    assert (result.code, result.codes) == (1, ["evidence-missing"])


def test_a_refuted_entry_fails_the_gate_though_another_clears_the_op():
    policy(backlog(sites=["fc"]), shape(sites=["fc"]))
    result = check(plan(linear()))
    assert (result.code, result.json["ops"][0]["verdict"]) == (1, "exempt")
    assert [fields(each, "code file line") for each in result.json["problems"]] == [
        ("shape-refuted", "exemptions.toml", 8)
    ]


def test_an_exemption_is_not_held_against_ops_that_need_none():
    policy(shape(sites=["*"]))
    result = check(plan(linear("body", dtype="f16"), linear("head", n=1)), "--strict")
    assert (result.code, result.codes) == (0, [])


@pytest.mark.parametrize(
    ("ranges", "left"),
    [
        ([[1, 8]], None),
        ([[1, 4], [5, 8]], None),
        ([[1, 4]], [[5, 8]]),
        ([[1, 3], [5, 99]], [[4, 4]]),
        ([4], [[1, 3], [5, 8]]),
    ],
)
def test_exemptions_cover_only_their_rows_and_adjacent_ones_combine(ranges, left):
    policy(*(backlog(rows=rows) for rows in ranges))
    op = only_op(plan(linear(rows=[1, 8], kernels=[GEMV])))
    assert fields(op, "verdict violating_rows") == ("violation" if left else "exempt", left)


@pytest.mark.parametrize(
    ("calls", "code"),
    [
        ([mm(SGEMM)] * 2, 0),
        ([mm(SGEMM)] * 3, 1),
        ([mm(SGEMM, module=name) for name in "abc"], 1),
        ([mm(SGEMM, step=step) for step in (1, 1, 2, 2, 3, 3)], 0),
        ([mm(SGEMM, step=step) for step in (1, 2, 2, 2)], 1),
    ],
)
def test_max_count_caps_the_calls_of_each_profiler_step(calls, code):
    policy(backlog(kernels=[SGEMM], max_count=2))
    result = check(trace(*calls))
    assert result.code == code
    assert ("covers only 2 calls" in result.out) == bool(code)


@pytest.mark.parametrize(
    ("scope", "codes"),
    [
        ({}, ["unused-exemption"]),
        ({"inputs": ["plan.toml"]}, ["unused-exemption"]),
        ({"inputs": ["other.toml"]}, []),
        ({"targets": ["H100"]}, []),
    ],
)
def test_an_idle_exemption_warns_unless_it_is_for_another_run(scope, codes):
    policy(backlog(sites=["fc"], **scope))
    result = check(plan(linear(dtype="f16")))
    assert (result.code, result.codes) == (0, codes)
    assert check("plan.toml", "--strict").code == len(codes)


@pytest.mark.parametrize(
    ("kernel", "tag", "found", "codes"),
    [
        ("ours::allreduce_ring", "memory", ("memory", None, "declared"), []),
        ("ours::gemm", "tensor_core:wgmma", ("tensor_core", "wgmma", "declared"), []),
        ("ours::gemm", "cuda_core", ("cuda_core", None, "declared"), []),
        (SGEMM, "tensor_core", ("cuda_core", None, "name"), ["false-claim"]),
    ],
)
def test_a_declaration_places_what_nothing_else_can(kernel, tag, found, codes):
    policy(kernel=[declared(f"{kernel[:8]}*", tag)])
    result = check(trace(call(None, f"void {kernel}<float>(float*)")))
    assert (fields(result.json["ops"][0], "unit atom basis"), result.codes) == (found, codes)


@pytest.mark.parametrize("kernel", ["mystery", SGEMM])
def test_a_matmul_cannot_be_declared_away_as_memory(kernel):
    policy(kernel=[declared(kernel, "memory")])
    assert verdicts(trace(mm(kernel))) == ["violation"]

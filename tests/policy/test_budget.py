"""`[budget]`, `operands`, `deny`, `max_flops` and `prune --tighten`."""

import tomllib
from pathlib import Path

import pytest

from tests.inputs.documents import backlog, linear, plan, policy
from tests.inputs.recordings import HGEMM, SGEMM, call, mm, nsys_summary, trace
from tests.support import CORPUS, check, fields, needs_corpus, only_op, refusal, tca, write

BULK = linear("bulk", dtype="bf16", rows=8192, n=8192, k=8192, count=100)
ROUTER = linear("router", rows=8192, n=64, k=4096)
ALIGN1 = "cutlass_80_tensorop_f16_s16816gemm_f16_128x128_32x4_tn_align1"


def verdicts(*args):
    return {op["site"]: op["verdict"] for op in check(*args).json["ops"]}


def entries():
    return tomllib.loads(Path("exemptions.toml").read_text()).get("exempt", [])


def test_the_cheapest_violations_are_tolerated_while_they_fit_together():
    policy(budget={"tolerate_pct": 1})
    path = plan(BULK, *(linear(f"f{rows}", rows=rows, n=4096, k=4096) for rows in (2048, 64, 1024, 4096)))
    assert verdicts(path) == {
        "bulk": "ok",
        "f2048": "violation",
        "f64": "tolerated",
        "f1024": "tolerated",
        "f4096": "violation",
    }
    assert fields(check(path).json["summary"], "violations tolerated") == (2, 2)


def test_without_a_budget_a_costless_violation_fails_and_is_told_of_one():
    result = tca("check", plan(BULK, linear(rows=1)))
    assert (result.code, "tolerate_pct = 1" in result.text) == (1, True)
    policy(budget={"tolerate_pct": 0})
    assert "PASS 0 violations, 0 exempt, 1 tolerated" in tca("check", "plan.toml").text


def test_a_thousand_small_violations_that_together_lose_5_percent_fail():
    policy(budget={"tolerate_pct": 1})
    report = check(plan(BULK, *(linear(f"l{index}", rows=256, n=1024, k=1024) for index in range(1000)))).json
    assert 4 < report["summary"]["lost_pct"] < 8
    assert (report["passed"], 0 < report["summary"]["tolerated"] < 300) == (False, True)


def test_each_input_has_a_budget_of_its_own():
    policy(budget={"tolerate_pct": 1})
    assert verdicts(plan(BULK), plan(ROUTER, name="small.toml"))["router"] == "violation"


@pytest.mark.parametrize(
    "op", [linear(rows=None), linear(op="mystery"), linear(kernels=[]), linear(kernels=["ours"])]
)
def test_what_has_no_price_is_never_tolerated(op):
    policy(budget={"tolerate_pct": 100})
    assert verdicts(plan(BULK, op))["fc"] == "violation"


def test_a_cheap_first_row_does_not_price_the_whole_range():
    policy(budget={"tolerate_pct": 1})
    assert verdicts(plan(BULK, linear(rows=[1, 65536], n=4096, k=4096)))["fc"] == "violation"


@pytest.mark.parametrize(("time", "verdict"), [(9, "tolerated"), (11, "violation")])
def test_an_unknown_kernel_is_charged_its_whole_time(time, verdict):
    policy(budget={"tolerate_pct": 1})
    assert verdicts(nsys_summary((HGEMM, 1, 1000 - time), ("mystery", 1, time)))["mystery"] == verdict


@pytest.mark.parametrize(
    "op", [linear(rows=8192, n=8192, k=8192), linear(dtype="bf16", rows=8192, n=8191, k=8192, count=20)]
)
def test_max_lost_pct_counts_exempt_ops_and_slow_paths(op):
    policy(backlog(sites="fc", dtypes="f32"), budget={"max_lost_pct": 5})
    result = check(plan(BULK, op))
    assert (result.code, result.codes[0], result.json["summary"]["violations"]) == (1, "over-budget", 0)
    policy(backlog(sites="fc"), budget={"max_lost_pct": 25})
    assert check("plan.toml").code == 0


def test_max_lost_pct_says_what_it_cannot_count():
    policy(backlog(sites="fc"), budget={"max_lost_pct": 5})
    assert check(plan(BULK, linear(op="our_fusion"))).codes == ["unpriced"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[budget]\ntolerate = 1", 'did you mean "tolerate_pct"'),
        ("[budget]\ntolerate_pct = -1", "tolerate_pct"),
        ("[budget]\nmax_lost_pct = nan", "max_lost_pct"),
        ('[budget]\ntolerate_pct = "1%"', "tolerate_pct"),
        ("[[budget]]\ntolerate_pct = 1", "expected a table"),
        ('[[require]]\ndeny = ["slow-alignmnet"]', 'did you mean "slow-alignment"'),
        ('[[require]]\noperands = ["bf61"]', "unknown dtype"),
        ('[[exempt]]\nkind = "shape"\nsites = "a"\nreason = "r"\nmax_flops = 0', "max_flops"),
    ],
)
def test_a_mistake_is_refused_with_its_line(text, message):
    write("exemptions.toml", text)
    said = refusal("check", plan(BULK))
    assert (said.startswith("exemptions.toml:"), message in said) == (True, True)


@pytest.mark.parametrize(
    ("op", "operands", "verdict", "cause"),
    [
        (linear(), ["bf16", "e4m3"], "violation", "wrong-dtype"),
        (linear(), ["tf32"], "ok", None),
        (linear(), ["float32"], "ok", None),
        (linear(dtype="bf16", weights="s4"), ["bf16"], "ok", None),
        (linear(dtype="bf16", kernels=[HGEMM]), ["bf16"], "violation", "wrong-dtype"),
        (linear(dtype="bf16", op="attention", k=300), ["bf16"], "violation", "wrong-dtype"),
        (
            linear(dtype=None, kernels=["nvjet_tst_128x64_64x8_1x2_h_bz_TNT"]),
            ["bf16"],
            "violation",
            "wrong-dtype",
        ),
        (linear(rows=1), ["bf16"], "violation", "gemv"),
        (linear(dtype="bf16", rows=1), ["bf16"], "tolerated", "gemv"),
    ],
)
def test_operands_are_what_the_tensor_cores_multiply_and_a_breach_is_never_tolerated(
    op, operands, verdict, cause
):
    policy(require=[{"operands": operands}], budget={"tolerate_pct": 100})
    assert fields(only_op(plan(op), "--tf32"), "verdict cause") == (verdict, cause)


def test_a_breach_of_atoms_is_never_tolerated():
    policy(require=[{"atoms": "wgmma"}], budget={"tolerate_pct": 100})
    assert only_op(plan(linear(dtype="f16", kernels=[HGEMM])))["verdict"] == "violation"


def test_denied_advice_is_a_violation_that_an_exemption_can_clear():
    path, require = (
        plan(linear(dtype="f16", n=250), linear("even", dtype="f16")),
        [{"deny": "slow-alignment"}],
    )
    policy(require=require)
    odd, even = check(path).json["ops"]
    assert fields(odd, "unit verdict cause") == ("tensor_core", "violation", "slow-alignment")
    assert ("pad n from 250 to 256" in odd["remedy"], even["verdict"]) == (True, "ok")
    assert [tca("baseline", path).code, check(path, "--strict").code] == [0, 0]


def test_excusing_one_breach_does_not_excuse_another():
    policy(backlog(causes="slow-alignment"), require=[{"deny": "slow-alignment"}, {"operands": "bf16"}])
    assert fields(only_op(plan(linear(dtype="f16", n=250))), "verdict cause") == ("violation", "wrong-dtype")


def test_advice_about_a_whole_input_can_be_denied_and_has_no_price_to_tolerate():
    policy(require=[{"deny": "summary-only"}], budget={"tolerate_pct": 100})
    assert fields(only_op(nsys_summary((HGEMM, 1, 10))), "verdict cause") == ("violation", "summary-only")


def test_an_exempted_op_cannot_grow_unnoticed():
    tca("baseline", plan(BULK, ROUTER))
    assert entries()[0]["max_flops"] == 2 * 8192 * 64 * 4096
    assert check(plan(BULK, ROUTER | {"n": 32}), "--strict").code == 0
    widened = check(plan(BULK, ROUTER | {"n": 32768}, name="plan.toml"))
    assert (widened.code, "covers only 1 call and 4.29e+09 FLOPs" in widened.json["ops"][1]["remedy"]) == (
        1,
        True,
    )


def test_max_flops_holds_for_each_step_and_never_covers_an_unknown_size():
    policy(backlog(ops="matmul", max_flops=2.0 * 64 * 256 * 128))
    assert check(trace(mm(SGEMM, step=1), mm(SGEMM, step=2))).code == 0
    assert check(trace(mm(SGEMM), mm(SGEMM))).code == 1
    assert "FLOPs are not known" in only_op(trace(call("aten::mm", SGEMM)))["remedy"]


def test_baseline_leaves_alone_what_the_budget_tolerates():
    policy(budget={"tolerate_pct": 1})
    path = plan(
        BULK, linear("l.0", rows=64), linear("l.1", rows=8192, n=8192, k=8192), linear("gemv", rows=1)
    )
    assert [tca("baseline", path).code, check(path, "--strict").code] == [0, 0]
    assert [entry["sites"] for entry in entries()] == [["l.1"]]


def test_tighten_lowers_caps_to_todays_use_and_keeps_the_rest_of_the_entry():
    text = '[[exempt]]\nkind = "backlog"\nsites = "fc"\nmax_count = 9  # agreed\n'
    text += 'max_flops = 1e12\nreason = "r"\n'
    write("exemptions.toml", f"{text}\n[budget]\nmax_lost_pct = 90\n")
    tca("prune", plan(linear(count=2)))
    assert entries()[0]["max_count"] == 9
    assert "tightened 1 exemption" in tca("prune", "plan.toml", "--tighten").out
    tightened = text.replace("9", "2").replace("1e12", str(2 * 2 * 64 * 256 * 128))
    assert Path("exemptions.toml").read_text() == f"{tightened}\n[budget]\nmax_lost_pct = 90\n"
    assert [check(plan(linear(count=count)), "--strict").code for count in (2, 3)] == [0, 1]


def test_tighten_never_raises_a_cap_nor_lowers_one_that_another_input_needs():
    kept = [
        backlog(sites="fc", max_count=1),
        backlog(sites="b", inputs=["plan.toml", "./other.toml"], max_count=9),
    ]
    text = policy(*kept).read_text()
    tca("prune", plan(linear(count=2), linear("b")), "--tighten")
    assert Path("exemptions.toml").read_text() == text


@needs_corpus
def test_a_batch_1_decode_passes_on_a_budget_and_a_prefill_with_one_f32_mlp_does_not():
    policy(budget={"tolerate_pct": 1})
    assert check(CORPUS / "models/smollm2_bf16_s1.pt2", "--target", "H100").code == 0
    ops = check(CORPUS / "models/smollm2_bf16_s128.pt2", "--target", "H100").json["ops"]
    layers = [
        linear(
            op["site"],
            dtype="f32" if "layers.3.mlp" in op["site"] else "bf16",
            rows=2048,
            n=op["n"],
            k=op["k"],
        )
        for op in ops
        if op["op"] == "aten::linear"
    ]
    assert check(plan(*layers, target="H100")).code == 1

import pytest

from tests.inputs.device_code import SOURCE, compiled, cubin, needs_nvidia_wheels, save
from tests.inputs.documents import backlog, linear, plan, policy, shape
from tests.inputs.recordings import HGEMM, SGEMM, call, mm, trace
from tests.support import check, fields, refusal, tca, write

HALF = {"dtype": "f16"}
BF16_GEMM = HGEMM.replace("fp16", "bf16")


def explained(*args):
    return tca("explain", *args, "--format", "json").json["explanations"]


def moved(*args):
    result = tca("diff", *args, "--format", "json")
    assert result.code == (not result.json["passed"])
    return result.code, [change["change"] for change in result.json["changes"]]


def test_explain_shows_shape_kernel_evidence_cause_and_remedy():
    result = tca("explain", trace(mm(SGEMM, module="Head"), mm(HGEMM)), "Head/aten::mm")
    said = ("64×256×128", SGEMM, "cuda_core (by name)", "named as cuBLAS", "tf32-off", "matmul_precision")
    assert (result.code, [words for words in said if words not in result.text]) == (0, [])
    assert HGEMM not in result.text


@needs_nvidia_wheels
@pytest.mark.parametrize(("site", "instruction"), [("tile", "HMMA.16816.F32"), ("dot", "FFMA")])
def test_explain_goes_down_to_the_deciding_instruction(site, instruction):
    (found,) = explained(cubin(), site)
    assert instruction in " ".join(found["kernels"][0]["evidence"])


def test_explain_shows_each_route_of_a_range():
    (found,) = explained(plan(linear(rows=[1, 64], **HALF)), "fc")
    routes = [route.split(";")[0] for route in found["placement"]]
    assert routes == ["rows 1: cuda_core (gemv)", "rows 2..64: tensor_core"]


@pytest.mark.parametrize(
    ("entry", "finding"),
    [
        (backlog(sites=["fc"]), "applies"),
        (backlog(sites=["fc"], dtypes=["f16"]), "but this op has f32"),
        (backlog(sites=["fc"], rows=[1, 4]), "rows = [1, 4], but this op has 64"),
        (backlog(sites=["fc"], modes=["decode"]), "value is not known"),
        (backlog(targets=["H100"]), "but this op has A100"),
        (shape(sites=["fc"]), "matches, but shape-refuted"),
    ],
)
def test_explain_says_why_a_nearby_exemption_does_not_clear_the_op(entry, finding):
    policy(entry, backlog(sites=["far"], dtypes=["s8"], ops=["conv"]))
    (nearby,) = explained(plan(linear()), "fc")[0]["exemptions"]
    assert nearby["line"] == 3
    assert finding in nearby["findings"][0]


@pytest.mark.parametrize(
    ("asked", "sites"), [("up", ["up"]), ("*.up", ["block.up"]), ("block", ["block.up", "block.down"])]
)
def test_explain_takes_a_site_a_pattern_or_a_part(asked, sites):
    path = plan(*map(linear, ("up", "block.up", "block.down")))
    assert [each["op"]["site"] for each in explained(path, asked)] == sites


def test_explain_suggests_a_site_for_a_typo():
    assert "did you mean block.down?" in refusal("explain", plan(linear("block.down")), "block.dwon")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([linear()], [linear()], (0, [])),
        ([linear(**HALF)], [linear()], (1, ["left"])),
        ([linear(**HALF)], [linear(rows=1, **HALF)], (1, ["left"])),
        ([linear(**HALF)], [linear(kernels=["mystery"])], (1, ["left"])),
        ([linear(rows=[2, 64], **HALF)], [linear(rows=[1, 64], **HALF)], (1, ["left"])),
        ([linear()], [linear(**HALF)], (0, ["joined"])),
        ([linear(kernels=[HGEMM])], [linear(kernels=[BF16_GEMM])], (0, ["atom"])),
        ([linear()], [linear(), linear("extra", **HALF)], (0, ["added"])),
        ([linear(), linear("extra", **HALF)], [linear()], (0, ["removed"])),
        ([linear("a", **HALF), linear("b")], [linear("a"), linear("b", **HALF)], (1, ["left", "joined"])),
    ],
)
def test_diff_fails_only_when_work_leaves_tensor_cores(old, new, expected):
    assert moved(plan(*old, name="old.toml"), plan(*new, name="new.toml")) == expected


def test_a_bare_kernel_that_an_upgrade_replaces_has_left():
    old, new = (trace(call(None, kernel), name=f"{kernel}.json") for kernel in (HGEMM, SGEMM))
    assert moved(old, new) == (1, ["removed", "left"])


def test_diff_reads_saved_reports_and_gives_the_change_in_share():
    saved = write("before.json", check(trace(mm(HGEMM, module="a"), mm(HGEMM, module="b"))).out)
    now = trace(mm(HGEMM, module="a"), mm(SGEMM, module="b"))
    found = tca("diff", saved, now, "--format", "json").json
    assert fields(found, "measure old_tensor_core_percent new_tensor_core_percent") == ("time", 100, 50)
    assert [fields(each, "site new cause") for each in found["changes"]] == [
        ("b/aten::mm", "cuda_core", "tf32-off")
    ]
    assert tca("diff", saved, write("after.json", check(now).out)) == tca("diff", saved, now)
    assert "100.0% -> 50.0%" in tca("diff", saved, now).text
    assert "| left | b/aten::mm |" in tca("diff", saved, now, "--format", "markdown").out


def test_an_exemption_does_not_hide_a_move():
    policy(backlog(sites=["*"]))
    assert moved(plan(linear(**HALF), name="old.toml"), plan(linear())) == (1, ["left"])


@needs_nvidia_wheels
def test_diff_catches_a_rebuild_with_the_wrong_arch():
    old, new = cubin(), save("rebuilt.ptx", compiled("sm_75", SOURCE).ptx)
    changes = tca("diff", old, new, "--target", "A100", "--format", "json").json["changes"]
    assert [fields(each, "change site cause") for each in changes] == [
        ("left", "tile", "built-for-older-arch")
    ]


def test_a_report_is_no_input_and_a_newer_one_is_named():
    saved = write("saved.json", check(plan(linear())).out)
    assert "`diff` reads saved reports" in refusal("check", saved)
    assert "schema 2 is not known" in refusal("diff", saved, write("next.json", '{"schema": 2}'))

"""Tables, JSON, Markdown, SARIF, JUnit and the published schemas."""

import json
import os
import shlex
import subprocess
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from rich.cells import cell_len

from tests.inputs.documents import backlog, linear, plan, policy, shape
from tests.inputs.recordings import HGEMM, SGEMM, call, mm, trace
from tests.support import COMMAND, ROOT, check, fields, refusal, spawn, tca

KERNEL = "void cutlass::Kernel2<cutlass_80_simt_sgemm_256x128_8x4_nn_align1>(Params)"
SARIF_SCHEMA = os.environ.get("TENSORCORE_AUDIT_SARIF_SCHEMA")


@pytest.fixture
def mixed():
    """One op that passes, one exempt, two that fail, and a warning."""
    policy(shape(sites=["head"]), backlog(sites=["gone"]))
    return plan(
        linear("good", dtype="f16"), linear("head", n=1), linear("step", rows=1), linear("big", n=4096)
    )


def in_order(text, *parts):
    positions = [text.index(part) for part in parts]
    return positions == sorted(positions)


def test_check_lists_failures_costliest_first_then_warnings_then_the_verdict(mixed):
    result = tca("check", mixed)
    assert (result.code, result.err) == (1, "")
    assert in_order(result.text, "tf32-off", "big", "help:", "gemv", "step", "unused-exemption", "FAIL 2")
    assert ("~cuda_core" in result.text, "predicted" in result.text, "good" in result.text) == (
        True,
        True,
        False,
    )


def test_report_shows_a_bar_then_ops_kernels_and_exemptions_and_exits_0():
    policy(backlog(sites=["Slow/*"]))
    path = trace(mm(HGEMM, module="Fast"), *[mm(SGEMM, module="Slow")] * 2, call(None, "mystery"))
    result = tca("report", path)
    assert (result.code, result.out.split()[0]) == (0, "time")
    assert in_order(
        result.text, "cuda_core 50.0%", "What to fix", "Ops", "Fast/", "Kernels", "Not ported yet."
    )
    assert "covers 1 op, 50.0% of time" in result.text


def test_identical_layers_fold_into_one_row():
    out = tca("report", plan(*(linear(f"layers.{index}.up") for index in range(80)))).out
    (row,) = [line.split() for line in out.partition("Ops")[2].splitlines() if "layers." in line]
    assert row[1:4] == ["f32", "64×256×128", "80"]


def test_violations_backlog_and_slow_paths_are_one_ranked_list():
    policy(backlog(sites=["large", "free"]))
    path = plan(
        linear("small", rows=1024, n=1024, k=1024),
        linear("large", rows=4096, n=4096, k=4096),
        linear("odd", dtype="f16", rows=4096, n=4095, k=4096),
        linear("free", rows=1),
    )
    for command in (["check"], ["report"], ["check", "--format", "markdown"]):
        text = tca(*command, path).text.replace(" | ", " ")
        ranked = ("backlog tf32-off large", "slow slow-alignment odd", "FAIL tf32-off small")
        assert in_order(
            text, "What to fix", *ranked, "1 more op, losing next to nothing", "estimates for A100"
        )
    assert in_order(tca("explain", path, "*").text, "What to fix", "large", "odd", "small", "as placed")
    # An A100 peaks at 19.5 TFLOP/s in fp32 and at 156 in TF32.
    expected = 2 * 4096**3 * (1 / 19.5e6 - 1 / 156e6)
    assert check(path).json["ops"][1]["estimated_gain_us"] == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("command", [["check"], ["report"], ["report", "--all"]])
def test_tables_fit_80_columns_and_a_log_gets_no_colour(command):
    path = trace(mm(KERNEL, module="Block" * 30, m=1_000_000, n=151_936, k=28_672), mm(HGEMM))
    out = tca(*command, path).out
    assert max(map(len, out.splitlines())) <= 80
    assert "\x1b" not in out


@pytest.mark.parametrize("command", ["check", "report", "explain", "diff"])
def test_long_paths_commands_and_wide_letters_fit_80_columns(command):
    policy({"kind": "measured", "sites": "*", "reason": "r"})
    name = f"{'a-long-folder/' * 9}{'x' * 90}.toml"
    path = plan(linear("層" * 70), linear(dtype="f16", rows=None, n=250), name=name)
    arguments = {"explain": [path, "*"], "diff": [plan(linear("層" * 70, dtype="f16")), path]}.get(
        command, [path]
    )
    out = tca(command, *arguments, "--all").out
    assert max(map(cell_len, out.splitlines())) <= 80
    assert command != "check" or name in shlex.split(out.partition("To measure it:")[2].replace("\\\n", ""))


def test_a_terminal_gets_colour_unless_no_color_is_set(mixed, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert "31m" in tca("check", mixed).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "31m" not in tca("check", mixed).out


def test_an_ascii_terminal_is_no_obstacle(mixed):
    result = spawn("report", mixed, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.code, result.err, "FAIL" in result.out) == (0, "", True)


def test_json_has_every_field_of_the_contract_and_is_deterministic(mixed):
    report = check(mixed)
    op_fields = "input site op kind dtype m n k batch count flops time_us unit atom basis kernels verdict"
    assert fields(report.json, "schema passed") == (1, False)
    assert report.json["ops"][0].keys() >= {*op_fields.split(), "cause", "remedy", "exemption"}
    assert report.json["problems"][0].keys() == {"severity", "code", "message", "file", "line"}
    assert spawn("check", mixed, "--format", "json", env=os.environ | {"PYTHONHASHSEED": "1"}) == report
    assert tca("report", mixed, "--format", "json").out == report.out


def test_markdown_leads_with_what_to_fix(mixed):
    lines = tca("check", mixed, "--format", "markdown").out.splitlines()
    assert [line.lstrip("# ") for line in lines if line.startswith("#")] == [
        "tensorcore-audit: FAIL",
        "What to fix",
        "Exemptions",
        "Problems",
    ]
    assert any(
        line.endswith("| FAIL | tf32-off | big | f32 64×4096×128 \\~cuda_core | 1 |") for line in lines
    )


def test_sarif_points_at_the_lines_to_change(mixed):
    (run,) = tca("check", mixed.resolve(), "--format", "sarif").json["runs"]
    found = [
        (each["ruleId"], each["level"], place["artifactLocation"]["uri"], place["region"]["startLine"])
        for each in run["results"]
        for place in [each["locations"][0]["physicalLocation"]]
    ]
    assert found == [
        ("tf32-off", "error", "plan.toml", 28),
        ("gemv", "error", "plan.toml", 20),
        ("unused-exemption", "warning", "exemptions.toml", 8),
    ]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == [each[0] for each in found]


@pytest.mark.skipif(not SARIF_SCHEMA, reason="TENSORCORE_AUDIT_SARIF_SCHEMA is not set")
def test_sarif_is_valid_under_the_standards_schema(mixed):
    schema = json.loads((ROOT / SARIF_SCHEMA).read_bytes())
    advice = plan(linear(dtype="f16", n=257), name="é x/advice.toml")
    passing = (plan(linear(dtype="f16"), name="fine.toml"), "--exemptions", policy(name="none.toml"))
    for args in ((mixed, advice, trace(mm(SGEMM))), passing):
        jsonschema.validate(tca("check", *args, "--format", "sarif").json, schema)


def test_junit_has_a_case_for_each_op_and_problem(mixed):
    root = ElementTree.fromstring(tca("check", mixed, "--format", "junit").out)
    cases = [(case.get("name"), [child.tag for child in case]) for case in root.iter("testcase")]
    assert cases[:4] == [("good", []), ("head", ["skipped"]), ("step", ["failure"]), ("big", ["failure"])]
    assert fields(root.attrib, "tests failures skipped") == ("5", "2", "1")


@pytest.mark.parametrize(("options", "failures"), [((), 0), (("--strict",), 1)])
def test_junit_fails_exactly_when_the_gate_does(options, failures):
    policy(backlog(sites=["gone"]))
    result = tca("check", plan(linear(dtype="f16")), "--format", "junit", *options)
    assert result.code == len(ElementTree.fromstring(result.out).findall(".//failure")) == failures


def test_one_run_prints_the_table_and_writes_files(mixed):
    names = {"json": "out/a.json", "markdown": "a.md", "sarif": "a.sarif", "junit": "a.xml"}
    assert tca("check", mixed, *(f"--output={name}" for name in names.values())) == tca("check", mixed)
    for chosen, name in names.items():
        assert Path(name).read_text(encoding="utf-8") == tca("check", mixed, "--format", chosen).out


@pytest.mark.parametrize("name", ["plan.toml", "exemptions.toml"])
def test_an_output_never_overwrites_an_input(mixed, name):
    before = Path(name).read_text()
    assert "would overwrite an input" in refusal("check", mixed, "--output", name)
    assert Path(name).read_text() == before


@pytest.mark.parametrize(("args", "code"), [(["check"], 1), (["report", "--format", "json"], 0)])
def test_a_closed_pipe_is_quiet_and_keeps_the_exit_code(mixed, args, code):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        done = subprocess.run([*COMMAND, *args, mixed], stdout=closed, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (code, b"")


def as_json(path):
    return json.loads(json.dumps(tomllib.loads(path.read_text(encoding="utf-8")), default=str))


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("plan", "examples/decoder/plan.toml"),
        ("plan", "examples/decoder/broken.toml"),
        ("exemptions", "exemptions.toml"),
    ],
)
def test_the_schemas_accept_the_examples_and_reject_an_unknown_key(name, path):
    schema, example = tca("schema", name).json, as_json(ROOT / path)
    jsonschema.validate(example, schema)
    with pytest.raises(jsonschema.ValidationError, match="sight"):
        example["op" if name == "plan" else "exempt"][0]["sight"] = "typo"
        jsonschema.validate(example, schema)


def test_the_report_schema_describes_real_output(mixed):
    schema, report = tca("schema", "report").json, check(mixed, trace(mm(HGEMM))).json
    jsonschema.validate(report, schema)
    report["ops"][0]["verdict"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report, schema)

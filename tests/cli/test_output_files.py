"""`--output` destroys nothing, and leaves no report that says more than the run did."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.inputs.device_code import cubin, needs_nvidia_wheels
from tests.inputs.documents import linear, plan
from tests.inputs.recordings import HGEMM, conv_layer, engine
from tests.support import COMMAND, ROOT, refusal, tca, write

HEALTHY = linear(dtype="f16")


def shell(arguments):
    return subprocess.run(
        f"{shlex.join(COMMAND)} {arguments}", shell=True, check=False, stderr=subprocess.PIPE, text=True
    )


@pytest.mark.parametrize(
    "target", ["/dev/stdout >>", "/dev/fd/1 >>", "/dev/stderr 2>>", "/dev/fd/3 3>>", "log.txt >>"]
)
def test_a_redirected_log_is_added_to(target):
    log = write("log.txt", "earlier\n")
    assert shell(f"check {plan(HEALTHY)} --format markdown -o {target} log.txt").returncode == 0
    assert log.read_text().startswith("earlier\n")
    assert "## tensorcore-audit: PASS" in log.read_text()


def test_a_closed_stdout_keeps_the_exit_code():
    done = [shell(f"check {plan(op)} >&-") for op in (HEALTHY, linear())]
    assert [(each.returncode, each.stderr) for each in done] == [(0, ""), (1, "")]


def test_a_tensorrt_profile_is_an_input():
    write("e.profile.json", "[]")
    assert "overwrite an input" in refusal(
        "check", engine(conv_layer("c", HGEMM), name="e.graph.json"), "-o", "e.profile.json"
    )


@needs_nvidia_wheels
@pytest.mark.parametrize(
    "command",
    [
        "check src/k.cu",
        "check src",
        "scan src",
        "recognize src/k.cu",
        "check plan.toml",
        "check other.toml --kernels src",
    ],
)
def test_a_header_is_an_input(command):
    header = write("src/impl.h", "#define ONE 1\n")
    write("src/k.cu", '#include "impl.h"\n__global__ void k(int* a) { *a = ONE; }\n')
    plan({"site": "a", "op": "norm", "kernels": ["k"]}, kernels={"k": {"source": "src/k.cu"}})
    plan(HEALTHY, name="other.toml")
    assert "overwrite an input" in refusal(*command.split(), "--target", "A100", "-o", header)
    assert header.read_text() == "#define ONE 1\n"


@needs_nvidia_wheels
def test_a_file_in_a_folder_of_kernels_is_an_input():
    assert "overwrite an input" in refusal("check", plan(HEALTHY), "--kernels", "k", "-o", cubin("k/a.cubin"))


@pytest.mark.parametrize(
    "fault", ["absent.toml", "plan.toml --target H1000", "plan.toml --no-such-flag", "plan.toml --dim"]
)
def test_a_run_that_exits_2_leaves_no_old_report(fault):
    names = ["out.json", "out.xml", "out.md", "out.sarif", "out.txt"]
    outputs = [word for name in names for word in ("-o", name)]
    assert tca("check", plan(HEALTHY), *outputs).code == 0
    assert tca("check", *outputs, *fault.split()).code == 2
    assert [name for name in names if Path(name).exists()] == []


def test_only_our_own_reports_are_removed_and_never_an_input():
    notes = write("notes.md", "# Mine\n")
    tca("check", plan(HEALTHY), "-o", "old.json")
    assert tca("check", "absent.toml", "-o", notes, "-o", "plan.toml").code == 2
    assert tca("diff", "old.json", "plan.toml", "-o", "old.json").code == 2
    assert all(Path(name).exists() for name in (notes, "plan.toml", "old.json"))


@pytest.mark.parametrize("site", ["::stop-commands::x", "::error::x", "a ##[error]x", "##vso[task.complete]"])
@pytest.mark.parametrize("command", ["check", "report", "baseline"])
def test_no_line_is_a_command_to_a_ci_runner(site, command):
    out = tca(command, plan(linear(site))).out
    assert not any(line.lstrip().startswith("::") for line in out.splitlines())
    assert "##[" not in out
    assert "##vso[" not in out


def test_sarif_doubles_braces():
    (result,) = tca("check", plan(linear("{0} {x}")), "--format", "sarif").json["runs"][0]["results"]
    assert result["message"]["text"].startswith("{{0}} {{x}}: ")


def run_action(**given):
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    write(
        "tensorcore-audit/bin/tensorcore-audit", f'#!/bin/sh\n"{sys.executable}" -m tensorcore_audit "$@"'
    ).chmod(0o755)
    runner = {"RUNNER_TEMP": str(Path.cwd()), "GITHUB_STEP_SUMMARY": "summary", "TARGET": "", "OPTIONS": ""}
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.run(
        command, env=os.environ | runner | given, capture_output=True, text=True, check=False
    )


def test_the_action_writes_sarif_under_any_name_and_trims_its_inputs():
    plan(HEALTHY)
    done = run_action(INPUTS="  plan.toml \r\n\r\n", OPTIONS="\t--strict\r\n", SARIF="reports/out.json")
    assert done.returncode == 0
    assert json.loads(Path("reports/out.json").read_text())["version"] == "2.1.0"
    first, *_, last = done.stdout.splitlines()
    assert last == f"::{first.removeprefix('::stop-commands::')}::"
    assert run_action(INPUTS="absent.toml", SARIF="reports/out.json").returncode == 2
    assert not Path("reports/out.json").exists()

"""The manual's commands run, and show what it says that they show."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from scripts import codes_page
from tensorcore_audit.model.codes import Code
from tests.inputs import models
from tests.support import ROOT, spawn, tca, write

SOURCE = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tensorcore_audit/**/*.py"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.fixture
def checkout():
    for folder in ("examples", "kernels"):
        shutil.copytree(ROOT / folder, folder)
    shutil.copy(ROOT / "exemptions.toml", ".")


@pytest.mark.parametrize(
    "page", [each for each in PAGES if blocks(each, "console")], ids=lambda page: page.name
)
def test_console_transcripts_are_real(page, checkout):
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        result = tca(*shlex.split(command, comments=True)[1:])
        assert result.code == int(command.endswith("# exits 1")), command
        assert [line for line in shown if line not in result.out.splitlines()] == []


def test_the_readmes_commands_run(checkout):
    readme = PAGES[0].read_text(encoding="utf-8")
    assert tca(*re.search(r"bin/tensorcore-audit (.*)", readme)[1].split()).code == 0
    models.mlp(rows=1)
    gate, baseline = (each.split() for each in re.findall(r"`tensorcore-audit (\w+ model.*?)`", readme))
    assert [tca(*each).code for each in (gate, baseline, gate)] == [1, 0, 0]


def test_the_sample_files_are_valid(checkout):
    policy = write("policy.toml", blocks(ROOT / "docs/exemptions.md", "toml")[0])
    plan = write("plan.toml", blocks(ROOT / "docs/plans.md", "toml")[0])
    assert tca("report", plan, "--exemptions", policy, "--format", "json").json["ops"][0]["cause"] == "gemv"


def test_the_sample_tables_are_valid():
    assert tca("check", write("plan.toml", blocks(ROOT / "docs/plans.md", "toml")[1]), "--strict").code == 0


def test_the_worked_extension_works():
    package = Path(shutil.copytree(ROOT / "tensorcore_audit", "copy/tensorcore_audit"))
    write(package / "readers/kernel_log.py", blocks(ROOT / "CONTRIBUTING.md", "python")[0])
    registry = package / "readers/registry.py"
    added = "from tensorcore_audit.readers import kernel_log\nREADERS = (kernel_log.READER,"
    registry.write_text(registry.read_text().replace("READERS = (", added))
    write("logs/run.log", blocks(ROOT / "CONTRIBUTING.md", "text")[0])
    result = spawn("check", "logs", "--format", "json", env=os.environ | {"PYTHONPATH": "copy"})
    assert (result.code, result.json["ops"][0]["cause"]) == (1, "tf32-off")


def test_the_python_sample_runs():
    pytest.importorskip("torch")
    names = {}
    exec(blocks(ROOT / "docs/inputs.md", "python")[0], names)
    assert names["result"].passed


def test_the_recording_sample_runs():
    pytest.importorskip("torch")
    exec(blocks(ROOT / "docs/recording.md", "python")[0], {})
    write("exemptions.toml", blocks(ROOT / "docs/recording.md", "toml")[0])
    assert tca("check", "step.json", "--strict").code == 0


def test_the_page_of_codes_is_what_the_rows_give():
    assert codes_page.PAGE.read_text(encoding="utf-8") == codes_page.text(), (
        "run python -m scripts.codes_page"
    )


@pytest.mark.parametrize("code", Code)
def test_every_listed_code_is_one_that_the_source_can_give(code):
    assert f"Code.{code.name}" in SOURCE or f"Cause.{code.name}" in SOURCE


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in path.read_text(encoding="utf-8").lower()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_passes_the_workflow_and_its_use_of_the_action():
    workflow = blocks(ROOT / "docs/ci.md", "yaml")[0]
    write(".github/workflows/documented.yml", workflow)
    write(".github/workflows/local.yml", workflow.replace("OWNER/tensorcore-audit@main", "./"))
    shutil.copy(ROOT / "action.yml", ".")
    done = subprocess.run(["actionlint"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_the_action_fails_the_job_and_still_writes_its_files(checkout, tmp_path):
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    command = write(
        "tensorcore-audit/bin/tensorcore-audit", f'#!/bin/sh\n"{sys.executable}" -m tensorcore_audit "$@"'
    )
    command.chmod(0o755)
    shutil.copy("examples/decoder/broken.toml", "examples/decoder/a $(b).toml")
    given = {
        "INPUTS": "examples/decoder/a $(b).toml\n",
        "TARGET": "",
        "OPTIONS": "--strict",
        "SARIF": "out.sarif",
    }
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "summary"}
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], env=os.environ | given | runner, check=False
    )
    assert done.returncode == 1
    assert Path("summary").read_text().startswith("## tensorcore-audit: FAIL")
    assert '"ruleId": "tf32-off"' in Path("out.sarif").read_text()


def test_the_gitlab_job_and_the_pre_commit_hook_run_the_gate(checkout):
    shutil.copytree("examples/decoder", "examples/engine")
    gitlab, config = (
        yaml.safe_load(each.replace("engine/", "examples/engine/"))
        for each in blocks(ROOT / "docs/ci.md", "yaml")[1:]
    )
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (used,) = config["repos"][0]["hooks"]
    assert used["id"] == hook["id"]
    assert tca(*hook["entry"].split()[1:], *used["args"]).code == 1
    assert tca(*gitlab["tensor-cores"]["script"][-1].split()[1:]).code == 1
    assert "<failure" in Path(gitlab["tensor-cores"]["artifacts"]["reports"]["junit"]).read_text()

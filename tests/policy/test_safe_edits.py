"""An edit of the policy changes what it means to, or nothing."""

import os
import subprocess
from pathlib import Path

import pytest

from tensorcore_audit.pipeline import run as pipeline
from tests.inputs.documents import backlog, linear, plan, policy, shape
from tests.support import COMMAND, check, refusal, tca

ENTRY = '[[exempt]]{0}kind = "backlog"{0}sites = "{1}"{0}reason = "r"{0}'


@pytest.mark.parametrize("command", ["prune", "baseline"])
def test_a_policy_that_changes_during_the_audit_is_left_as_the_other_writer_left_it(command, monkeypatch):
    path, audit = policy(backlog(sites="old"), backlog(sites="fc")), pipeline.run_audit
    typed = (
        f"version = 1\n{ENTRY.format(chr(10), 'just.typed')}{path.read_text().removeprefix('version = 1')}"
    )

    def audit_while_the_user_saves(*args):
        path.write_text(typed)
        return audit(*args)

    monkeypatch.setattr(pipeline, "run_audit", audit_while_the_user_saves)
    assert "policy-changed" in refusal(command, plan(linear(), linear("new")))
    assert path.read_text() == typed


def test_baselines_that_race_add_each_entry_once():
    command = [*COMMAND, "baseline", str(plan(linear()))]
    racing = [
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(4)
    ]
    codes = {each.wait() for each in racing}
    assert 0 in codes <= {0, 2}
    assert Path("exemptions.toml").read_text().count("[[exempt]]") == 1


def test_baseline_passes_beside_a_cap_on_part_of_a_range():
    policy(backlog(sites="fc", rows=[1, 9], max_count=1))
    path = plan(linear(dtype="f16", n=4, rows=[1, 101]), linear(dtype="s8", n=66, rows=2, count=2))
    assert [tca("baseline", path).code, check(path).code] == [0, 0]


def test_baseline_exits_1_and_shows_why_where_check_would_still_fail():
    policy(shape(sites="fc"))
    result = tca("baseline", plan(linear(), linear("other")))
    assert (result.code, "shape-refuted" in result.out, "added 1 exemption" in result.out) == (1, True, True)


def test_mixed_line_endings_stay_as_they_are():
    kept = "version = 1\r\n\n" + ENTRY.format("\n", "fc") + "\r\n" + ENTRY.format("\r\n", "b")
    path = Path("exemptions.toml")
    path.write_bytes((kept + "\n" + ENTRY.format("\n", "gone")).encode())
    tca("prune", plan(linear(), linear("b")))
    assert path.read_bytes() == kept.encode()
    tca("baseline", plan(linear(), linear("b"), linear("c")))
    assert path.read_bytes().startswith(kept.encode())
    assert check("plan.toml", "--strict").code == 0


def test_a_read_only_policy_is_refused():
    path = policy()
    path.chmod(0o444)
    assert "read-only" in refusal("baseline", plan(linear()))
    assert path.read_text() == "version = 1\n"


def test_a_hard_link_is_not_split():
    os.link(policy(), "twin.toml")
    tca("baseline", plan(linear()))
    assert "[[exempt]]" in Path("twin.toml").read_text()


@pytest.mark.parametrize("arguments", [("baseline", "--exemptions"), ("check", "-o")])
def test_a_loop_of_links_is_unwritable(arguments):
    Path("loop.toml").symlink_to("loop.toml")
    result = tca(arguments[0], plan(linear()), arguments[1], "loop.toml")
    assert (result.code, "error[unwritable]" in result.err) == (2, True)


def test_a_name_that_is_not_utf8_can_be_reported_and_exempted():
    path = plan(linear(), name=os.fsdecode(b"caf\xe9.toml"))
    assert check(path).json["ops"][0]["input"] == "caf\ufffd.toml"
    assert [
        tca("check", path, "--format", each).code for each in ("table", "markdown", "sarif", "junit")
    ] == [1] * 4
    assert [tca("baseline", path).code, check(path, "--strict").code] == [0, 0]

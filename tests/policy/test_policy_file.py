"""Finding exemptions.toml, and the mistakes that people make in it."""

import re
from pathlib import Path

import pytest

from tests.inputs.documents import backlog, linear, plan, policy
from tests.support import check, refusal, tca, write

ENTRY = '[[exempt]]\nkind = "backlog"\nreason = "Later."\nsites = ["fc"]\n'


@pytest.mark.parametrize(
    ("text", "line", "code", "words"),
    [
        (ENTRY + 'dtype = ["f32"]', 5, "unknown-key", 'did you mean "dtypes"'),
        (ENTRY + 'dtypes = ["flaot32"]', 5, "bad-value", 'did you mean "float32"'),
        (ENTRY + 'targets = ["H1000"]', 5, "bad-value", 'did you mean "H100"'),
        (ENTRY + "rows = [4, 1]", 5, "bad-value", "write rows = [1, 4]"),
        (ENTRY + "rows = [1, 2, 4]", 5, "bad-value", "write rows = [1, 4]"),
        (ENTRY + "rows = 0", 5, "bad-value", "rows"),
        (ENTRY + "max_count = true", 5, "bad-value", "max_count"),
        (ENTRY + 'expires = "01/02/2999"', 5, "bad-value", "YYYY-MM-DD"),
        (ENTRY + 'evidence = "e.json"', 5, "bad-value", "belongs to measured entries"),
        (ENTRY.replace("backlog", "measured") + "tolerance = 6", 5, "bad-value", "tolerance"),
        (ENTRY.replace("backlog", "baklog"), 2, "bad-value", 'did you mean "backlog"'),
        (ENTRY.replace("Later.", " "), 3, "bad-value", "blank"),
        (ENTRY.replace('reason = "Later."', ""), 1, "missing-key", '"reason" is required'),
        (ENTRY.replace('sites = ["fc"]', ""), 1, "missing-key", "needs a selector"),
        (ENTRY.replace('["fc"]', "[]"), 4, "bad-value", "sites"),
        (ENTRY.replace("[[exempt]]", "[exempt]"), 1, "bad-value", "two brackets"),
        (ENTRY.replace("exempt", "exempts"), 1, "unknown-key", 'did you mean "exempt"'),
        (ENTRY + "rows = 1 4", 5, "bad-syntax", "rows = 1 4"),
        ("\nversion = 2", 2, "unknown-version", "reads version 1"),
        ('[[require]]\natoms = ["wmma"]', 2, "bad-value", "compiles to mma.sync"),
        ("[[require]]\nrows = [1, 4]\nmin_rows = 16", 3, "bad-value", "nothing can match"),
        (
            '[[kernel]]\nmatch = "x"\nreason = "Ours."\nunit = "memroy"',
            4,
            "bad-value",
            'did you mean "memory"',
        ),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_the_fix(text, line, code, words):
    write("exemptions.toml", text)
    message = refusal("check", plan(linear()))
    assert message.startswith(f"exemptions.toml:{line}: error[{code}]: ")
    assert words in message


def test_all_mistakes_are_reported_together_in_the_files_order():
    decoy = 'reason = """\n[[exempt]]\nrows = 1\n"""'
    text = f'{ENTRY}row = 1\n{ENTRY}# rows = 0\nrows = 0\n[[require]]\n{decoy}\nop = "matmul"\n'
    write("exemptions.toml", text)
    assert re.findall(r"toml:(\d+): error", refusal("check", plan(linear()))) == ["5", "11", "17"]


def test_the_nearest_file_upward_is_used_and_named(monkeypatch):
    path = plan(linear(), name="models/small/plan.toml").resolve()
    policy(backlog(sites=["other"]))
    policy(backlog(inputs=["small/plan.toml"]), name="models/exemptions.toml")
    monkeypatch.chdir(path.parent)
    result = tca("check", path.name)
    assert (result.code, "exemptions: ../exemptions.toml" in result.out) == (0, True)


def test_the_search_stops_at_the_repository_root(monkeypatch):
    policy(backlog(sites=["*"]))
    Path("inner/.git").mkdir(parents=True)
    monkeypatch.chdir("inner")
    result = check(plan(linear()))
    assert (result.code, result.json["exemptions_file"]) == (1, None)


def test_a_named_file_replaces_the_nearest_and_must_exist():
    policy(backlog(sites=["*"]))
    assert check(plan(linear()), "--exemptions", policy(name="empty.toml")).code == 1
    assert "absent.toml: error[unreadable]" in refusal("check", "plan.toml", "--exemptions", "absent.toml")


def test_a_policy_given_as_an_input_points_at_the_right_flag():
    assert "--exemptions" in refusal("check", policy(backlog(sites=["*"]), name="policy.toml"))

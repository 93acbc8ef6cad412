"""Sites, kernel names and reasons are other people's text, and stay text."""

import html
import json
import re
import tomllib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.inputs.documents import backlog, linear
from tests.inputs.recordings import call, trace
from tests.support import check, tca, write

TEXTS = [
    "[bold red]a[/] [/b] :smile:",
    "a|b `c` **d** _e_ ~~f~~",
    "<b>a</b> &amp; ]]> <!--",
    "[a](b) ![c](d)",
    'a"b\'c""" # \\e \\',
    "a*b?[0]",
    "층.größe",
]
CONTROLS = ["a\x1b[2J\x1b]0;b\x07", "a\rb\x08\x00", "a\u202eb\x9b"]
UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def failing(*sites):
    return write("plan.json", json.dumps({"target": "A100", "op": [linear(site) for site in sites]}))


@pytest.fixture
def everywhere(text):
    """The text as a failing site, as a kernel's name and as the reason of an exemption."""
    ops = [linear(text, kernels=[text]), linear("fc")]
    write("policy.json", json.dumps({"exempt": [backlog(sites=["fc"], reason=text, ticket=text)]}))
    return write("plan.json", json.dumps({"target": "A100", "op": ops})), "--exemptions", "policy.json"


@pytest.mark.parametrize("text", TEXTS)
def test_tables_show_it_as_written(text, everywhere, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    assert f" {text} f32 " in tca("check", *everywhere).text
    assert f": {text} ({text}) covers" in tca("report", *everywhere).text
    assert tca("explain", everywhere[0], text).text.startswith(text)


@pytest.mark.parametrize("text", TEXTS + CONTROLS)
def test_json_keeps_it_exactly(text, everywhere):
    first, second = check(*everywhere).json["ops"]
    assert first["site"] == first["kernels"][0]["name"] == second["exemption"]["reason"] == text


@pytest.mark.parametrize("text", TEXTS)
def test_markdown_renders_it_as_the_text_of_one_cell(text, everywhere):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = parser.render(tca("report", *everywhere, "--format", "markdown").out).replace("\u2060", "")
    cells = [html.unescape(cell) for cell in re.findall(r"<td>([^<]*)</td>", page)]
    assert cells.count(text) == 4
    assert set(re.findall(r"<([^/>]+)>", page)) <= {
        "h2",
        "h3",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }


@pytest.mark.parametrize("text", TEXTS)
def test_junit_and_sarif_carry_it_as_data(text, everywhere):
    root = ElementTree.fromstring(tca("check", *everywhere, "--format", "junit").out)
    assert root.find(".//testcase").get("name") == text
    assert root.find(".//skipped").get("message") == f"backlog: {text}"
    (result,) = tca("check", *everywhere, "--format", "sarif").json["runs"][0]["results"]
    assert result["locations"][0]["logicalLocations"] == [{"fullyQualifiedName": text}]
    assert not re.search(r"(?<!\\)\[", result["message"]["text"])


@pytest.mark.parametrize("text", CONTROLS)
def test_control_characters_reach_no_terminal_or_document(text, everywhere):
    path = everywhere[0]
    outputs = [tca("report", *everywhere, "--format", each) for each in ("table", "markdown", "junit")]
    outputs += [tca("check", *everywhere), tca("explain", path, "*"), tca("baseline", path, "--dry-run")]
    outputs += [tca("diff", write("old.json", check(failing("other")).out), failing(text))]
    outputs += [tca("check", write("bad.json", json.dumps({"op": [], text: 1})))]
    assert [UNSAFE.findall(each.out + each.err) for each in outputs] == [[]] * len(outputs)
    assert ElementTree.fromstring(outputs[2].out).get("failures") == "1"


@pytest.mark.parametrize("chosen", ["table", "markdown"])
def test_a_newline_cannot_forge_a_line_of_output(chosen):
    out = tca("check", failing("a\nPASS b\n# c"), "--format", chosen).out
    assert not re.search(r"^(PASS|# )", out, re.MULTILINE)


@pytest.mark.parametrize("text", [*TEXTS, *CONTROLS, "a\n[[exempt]]\n"])
@pytest.mark.parametrize("make", [failing, lambda name: trace(call(None, name))], ids=["site", "kernel"])
def test_a_baseline_quotes_it_so_that_it_matches_again(make, text):
    path = make(text)
    assert tca("baseline", path).code == 0
    assert len(tomllib.loads(Path("exemptions.toml").read_text(encoding="utf-8"))["exempt"]) == 1
    assert check(path, "--strict").code == 0


@pytest.mark.parametrize(("site", "other"), [("a*", "ab"), ("a?", "ab"), ("[ab]", "a"), ("a\\*", "a\\b")])
def test_a_generated_selector_has_no_wildcard_that_the_site_brought(site, other):
    tca("baseline", failing(site))
    assert check(failing(other)).json["summary"]["violations"] == 1

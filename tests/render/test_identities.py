"""CI services merge results that share a name, a fingerprint or a location."""

from xml.etree import ElementTree

import pytest

from tests.inputs.models import F32, model, node, value, weight
from tests.support import tca

OPTIONS = ("--target", "T4", "--dim", "rows=8", "--dim", "rows=16")


def twins(*names):
    nodes = [node("MatMul", "x,w", f"y{index}", name=name) for index, name in enumerate(names)]
    return model(nodes, value("x", "rows", 64, dtype=F32), weight("w", 64, 64, dtype=F32))


def sarif_results(path):
    return tca("check", path, *OPTIONS, "--format", "sarif").json["runs"][0]["results"]


def fingerprints(path, kind="primaryLocationLineHash"):
    return [each["partialFingerprints"][kind] for each in sarif_results(path)]


def test_junit_cases_of_one_site_are_told_apart_by_their_work_and_then_by_number():
    root = ElementTree.fromstring(tca("check", twins("fc", "fc"), *OPTIONS, "--format", "junit").out)
    assert [case.get("name") for case in root.iter("testcase")] == [
        f"fc [MatMul f32 {rows}×64×64 rows={rows}]{number}" for rows in (8, 16) for number in ("", " (2)")
    ]


def test_junit_cases_of_problems_with_one_heading_are_told_apart():
    nodes = [node("MatMul", "x,v", "a"), node("MatMul", "x,w", "b")]
    path = model(nodes, value("x", 64, 64), weight("v", 64, 65), weight("w", 64, 67))
    root = ElementTree.fromstring(tca("check", path, "--target", "A100", "--format", "junit").out)
    assert len({(case.get("classname"), case.get("name")) for case in root.iter("testcase")}) == 4


@pytest.mark.parametrize("kind", ["primaryLocationLineHash", "tensorcoreAudit/v1"])
def test_sarif_results_have_distinct_fingerprints(kind):
    assert len(set(fingerprints(twins("fc", "fc", "out"), kind))) == 6


def test_sarif_results_have_distinct_locations():
    places = [each["locations"][0]["physicalLocation"] for each in sarif_results(twins("fc", "fc", "out"))]
    assert len(set(map(str, places))) == 6


def test_a_fingerprint_outlasts_other_findings():
    assert set(fingerprints(twins("fc", "fc"))) < set(fingerprints(twins("new", "fc", "fc")))

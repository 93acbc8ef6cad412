"""JUnit XML: a test case for each op that multiplies, and for each problem."""

from collections import defaultdict
from xml.etree import ElementTree

from tensorcore_audit.model.problems import Problem
from tensorcore_audit.model.report import OpRecord, Report
from tensorcore_audit.render.identities import distinct, op_detail, problem_detail
from tensorcore_audit.render.text import op_summary, printable


def _add(parent: ElementTree.Element, tag: str, text: str = "", **attributes: str) -> ElementTree.Element:
    element = ElementTree.SubElement(
        parent, tag, {name: printable(value) for name, value in attributes.items()}
    )
    element.text = printable(text, keep="\n") or None
    return element


def _add_op(suite: ElementTree.Element, op: OpRecord) -> None:
    case = _add(suite, "testcase", classname=op.input, name=f"{op.site} {op.stage or ''}".strip())
    if op.verdict == "violation":
        _add(case, "failure", op.remedy or "", type=op.cause or "", message=f"{op.cause}: {op_summary(op)}")
    elif op.verdict == "tolerated":
        _add(case, "skipped", message=f"tolerated by the budget: {op.cause}")
    elif op.exemption:
        _add(case, "skipped", message=f"{op.exemption.kind}: {op.exemption.reason}")


def _add_problem(suite: ElementTree.Element, problem: Problem) -> None:
    case = _add(suite, "testcase", classname=problem.file or "policy", name=problem.heading)
    if problem.severity == "error":
        _add(case, "failure", type=problem.code, message=problem.message)
    else:
        _add(case, "system-out", problem.message)


def _tell_apart(suite: ElementTree.Element, details: list[str]) -> None:
    """GitLab keeps one case for each classname and name, which may be the one that passes."""
    classes = defaultdict(list)
    for case, detail in zip(suite, details, strict=True):
        classes[case.attrib["classname"]].append((case, printable(detail)))
    for cases in classes.values():
        names = distinct([(case.attrib["name"], detail) for case, detail in cases])
        for (case, _), name in zip(cases, names, strict=True):
            case.set("name", name)


def to_junit(report: Report) -> str:
    root = ElementTree.Element("testsuites")
    suite = _add(root, "testsuite", name="tensorcore-audit")
    ops = [op for op in report.ops if op.unit != "memory"]
    for op in ops:
        _add_op(suite, op)
    for problem in report.problems:
        _add_problem(suite, problem)
    _tell_apart(suite, [*map(op_detail, ops), *map(problem_detail, report.problems)])
    failed_by_strict = not report.passed and not suite.findall("*/failure")
    if failed_by_strict or not len(suite):
        case = _add(suite, "testcase", classname="tensorcore-audit", name="gate")
        if failed_by_strict:
            _add(case, "failure", type="strict", message="warnings fail under --strict")
    counts = {
        "tests": list(suite),
        "failures": suite.findall("*/failure"),
        "skipped": suite.findall("*/skipped"),
    }
    for element in (root, suite):
        element.attrib.update({name: str(len(found)) for name, found in counts.items()}, errors="0")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

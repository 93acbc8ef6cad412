"""SARIF 2.1.0, for code scanning."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tensorcore_audit.model.report import OpRecord, Report
from tensorcore_audit.render.findings import findings_of
from tensorcore_audit.render.text import duration, op_summary, printable, to_json
from tensorcore_audit.version import __version__

_LEVELS = {"error": "error", "warning": "warning", "advice": "note"}


def _location(file: str, line: int | None) -> dict[str, Any]:
    """Relative to the working directory, which in CI is the repository."""
    path = Path(os.path.normpath(Path(file).absolute()))
    uri = (
        quote(os.fsencode(path.relative_to(Path.cwd()).as_posix()))
        if path.is_relative_to(Path.cwd())
        else path.as_uri()
    )
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line or 1}}}


def _result(code: str, level: str, text: str, location: dict[str, Any], identity: object) -> dict[str, Any]:
    # Square brackets would make a link, and braces a placeholder.
    unlinked = re.sub(r"[\\\[\]]", r"\\\g<0>", printable(text, keep="\n"))
    literal = re.sub(r"[{}]", r"\g<0>\g<0>", unlinked)
    return {
        "ruleId": code,
        "level": level,
        "message": {"text": literal},
        "locations": [location],
        "partialFingerprints": {
            "tensorcoreAudit/v1": hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
        },
    }


def _op_result(op: OpRecord) -> dict[str, Any]:
    location = _location(op.file or op.input, op.line)
    location["logicalLocations"] = [{"fullyQualifiedName": printable(op.site)}]
    identity = (op.input, op.site, op.mode, op.m, op.n, op.k, op.cause)
    lost = f", and loses about {duration(op.lost_us)}" if op.lost_us else ""
    level = "error" if op.verdict == "violation" else "note"
    return _result(
        op.cause or "", level, f"{op.site}: {op_summary(op)}{lost}. {op.remedy}", location, identity
    )


def to_sarif(report: Report) -> str:
    findings = (each for each in findings_of(report) if each.status in ("FAIL", "tolerated"))
    results = [_op_result(op) for finding in findings for op in finding.row.ops]
    for problem in report.problems:
        location = _location(problem.file or report.inputs[0].input, problem.line)
        results.append(
            _result(problem.code, _LEVELS[problem.severity], problem.message, location, problem.message)
        )
    codes = dict.fromkeys(result["ruleId"] for result in results)
    rules = [{"id": code, "shortDescription": {"text": f"tensorcore-audit: {code}"}} for code in codes]
    driver = {"name": "tensorcore-audit", "version": __version__, "rules": rules}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return to_json(
        {"$schema": schema, "version": "2.1.0", "runs": [{"tool": {"driver": driver}, "results": results}]}
    )

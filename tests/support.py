"""Runs the real command, and finds what some tests need besides the checkout."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from tensorcore_audit import cli

ROOT = Path(__file__).parent.parent
COMMAND = (sys.executable, "-m", "tensorcore_audit")

_CORPUS = os.environ.get("TENSORCORE_AUDIT_CORPUS")
CORPUS = Path(_CORPUS).resolve() if _CORPUS else None
needs_corpus = pytest.mark.skipif(not CORPUS, reason="TENSORCORE_AUDIT_CORPUS is not set")


@dataclass(frozen=True)
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        """Both streams with the wrapping undone."""
        return " ".join(f"{self.out} {self.err}".split())

    @property
    def codes(self):
        return [problem["code"] for problem in self.json["problems"]]


def tca(*args):
    """In this process, which is quick."""
    with CliRunner().isolation() as (out, err, _):
        code = cli.run([str(each) for each in args])
        sys.stdout.flush()
        sys.stderr.flush()
        result = Result(code, out.getvalue().decode(), err.getvalue().decode())
    assert "[internal-error]" not in result.err, result.err
    return result


def spawn(*args, **options):
    """In a process of its own, for tests of the environment, signals and pipes."""
    done = subprocess.run([*COMMAND, *map(str, args)], capture_output=True, text=True, check=False, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def corpus_rows(name):
    """The rows of one of the corpus's tables; none without the corpus."""
    if not CORPUS:
        return []
    header, *lines = (CORPUS / name).read_text(encoding="utf-8").splitlines()
    return [dict(zip(header.split("\t"), line.split("\t"), strict=False)) for line in lines]


def check(*args):
    """`check` as JSON, for an input that can be audited."""
    result = tca("check", *args, "--format", "json")
    assert result.code in (0, 1), result.err
    return result


def only_op(*args):
    """The one op that is not memory work."""
    (op,) = [op for op in check(*args).json["ops"] if op["kind"] != "memory"]
    return op


def fields(record, names):
    return tuple(record[name] for name in names.split())


def refusal(*args):
    """The message of a command that must exit 2 and print no result."""
    result = tca(*args)
    assert (result.code, result.out) == (2, ""), result.text
    return result.text


def without_torch():
    """Environment variables under which a spawned command cannot import torch."""
    blocker = write("blocked/torch.py", "raise SystemExit('torch was imported')")
    return {"PYTHONPATH": os.pathsep.join(map(str, (blocker.parent.resolve(), ROOT)))}

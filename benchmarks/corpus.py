"""Finds the corpus of real recordings and models, which is kept outside the repository."""

import os
from pathlib import Path

_VARIABLE = "TENSORCORE_AUDIT_CORPUS"


class Unavailable(Exception):
    """Something that a measurement needs is not on this machine."""


def corpus_file(name: str) -> Path:
    if not os.environ.get(_VARIABLE):
        raise Unavailable(f"{_VARIABLE} is not set")
    path = Path(os.environ[_VARIABLE], name).resolve()
    if not path.is_file():
        raise Unavailable(f"the corpus has no {name}")
    return path


def corpus_trace(name: str) -> Path:
    return corpus_file(f"recordings/kineto/{name}.json.gz")

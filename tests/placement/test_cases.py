"""Public bug reports, rebuilt as inputs. The corpus's expected.tsv has the right answer for each."""

import re
import shlex
from fnmatch import fnmatchcase

import pytest

from tests.support import CORPUS, check, corpus_rows


@pytest.mark.parametrize(
    "row", corpus_rows("cases/expected.tsv"), ids=lambda row: f"{row['kind']}-{row['site']}"
)
def test_a_reported_case_gets_its_answer(row):
    result = check(CORPUS / "cases" / row["file"], *shlex.split(row["args"]))
    ops = [op for op in result.json["ops"] if fnmatchcase(op["site"], row["site"])]
    assert {op["unit"] for op in ops} == {row["unit"]}
    for op in ops:
        said = " ".join([op["remedy"] or "", *(each["message"] for each in op["advice"])])
        assert op["cause"] == row["cause"] or not row["cause"]
        assert re.search(row["mentions"], said, re.IGNORECASE)
        assert not row["never"] or not re.search(row["never"], said, re.IGNORECASE)

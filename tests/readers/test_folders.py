"""Every file in a folder is audited, refused or listed as skipped."""

from pathlib import Path

from tests.inputs.short_plans import LARGE, plan
from tests.support import tca


def test_our_own_output_in_a_folder_is_not_taken_for_an_input():
    plan(("mm", "f16", LARGE))
    assert [tca("check", ".", "-o", "audit.json").code for _ in range(2)] == [0, 0]
    assert Path("audit.json").exists()

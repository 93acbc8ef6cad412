"""`cuda_core` against `memory`, on kernels that are easy to mistake for each other."""

import pytest

from tests.support import ROOT, tca


@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90", "sm_120"])
def test_only_sums_of_products_and_recurrences_are_cuda_core(target):
    kernels = tca("scan", ROOT / "tests/sources/dataflow.cu", "--target", target, "--format", "json").json[
        "kernels"
    ]
    units = {each["name"]: each["unit"] for each in kernels}
    assert len(units) > 30
    assert units == {name: {"c": "cuda_core", "m": "memory"}[name[0]] for name in units}

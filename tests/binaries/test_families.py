"""sm_101 is Thor, which is not of the family of sm_100."""

import pytest

from tensorcore_audit.binaries.containers.fatbin import Image
from tensorcore_audit.binaries.containers.loading import runs_on


@pytest.mark.parametrize(
    ("kind", "built_for", "gpu", "loads"),
    [
        ("cubin", 100, 103, True),
        ("cubin", 100, 101, False),
        ("cubin", 101, 103, False),
        ("ptx", 100, 101, True),
    ],
)
def test_code_loads_only_within_its_family(kind, built_for, gpu, loads):
    assert runs_on(Image(kind, built_for, "", memoryview(b"")), gpu) == loads

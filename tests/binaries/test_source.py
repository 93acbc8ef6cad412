"""CUDA source as text."""

from pathlib import Path

from tensorcore_audit.binaries.compiling.source import Flags, local_files
from tests.support import write


def test_local_files_are_the_source_and_each_header_that_it_may_include():
    expected = [
        write("k.cu", '#include "a.h"\n#include <cuda_fp16.h>\n// #include "unused.h"'),
        write("a.h", '#include "k.cu"\n#include <b.h>'),
        write("include/b.h", '#include "../a.h"'),
    ]
    write("unused.h", "")
    found = local_files(Path("k.cu"), Flags(includes=(Path("include"),)))
    assert found == [each.resolve() for each in expected]

"""PyTorch ops that multiply no matrices. It is an allow-list: an op that is not in it is unknown."""

from functools import cache
from pathlib import Path


@cache
def listed_ops(file_name: str) -> frozenset[str]:
    """The names in a file beside this module. `aten::` starts a namespace, and a bare `::` ends it."""
    names, namespace = set(), ""
    for line in Path(__file__).with_name(file_name).read_text(encoding="utf-8").splitlines():
        for word in line.partition("#")[0].split():
            if word.endswith("::"):
                namespace = word.removeprefix("::")
            else:
                names.add(namespace + word)
    return frozenset(names)


@cache
def is_memory_op(name: str) -> bool:
    """A listed op, or its in-place, `_foreach_` or `_copy` form."""
    plain = name.removesuffix("_")
    forms = (name, plain, plain.replace("::_foreach_", "::", 1), plain.removesuffix("_copy"))
    return not listed_ops("memory_ops.txt").isdisjoint(forms)

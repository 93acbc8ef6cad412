"""What the recognizer says of a scalar kernel whose source we have. It never changes a verdict."""

import shlex
from pathlib import Path

from tensorcore_audit.binaries.compiling.source import parse_flags
from tensorcore_audit.binaries.scan import SOURCE_SUFFIXES
from tensorcore_audit.model.graph import Graph, Supplied
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.symbols import function_name


def _advice(supplied: Supplied, name: str, graph: Graph) -> str | None:
    from tensorcore_audit.loopnests.precision import MatmulPrecision, resolve
    from tensorcore_audit.loopnests.recognize import recognize
    from tensorcore_audit.loopnests.verdict import Refusal

    target = graph.target
    flags = parse_flags(supplied.flags, Path(graph.input).parent if graph.format == "plan" else Path())
    try:
        functions = recognize(supplied.source, flags, target.sm) if target else []
    except Exception:  # the compiler took the source, so the audit goes on without the advice
        return None
    found = [each for each in functions if name in (each.name, each.name.rpartition("::")[2])]
    if len(found) != 1 or not target:
        return None
    function, result = found[0].name, found[0].result
    if isinstance(result, Refusal):
        return f"{function} is {result}."
    resolution = resolve(MatmulPrecision.Auto, result, target)
    stem = function.rpartition("::")[2]
    command = ["recognize", str(supplied.source), "--function", function, *flags.preprocessing]
    command += ["--target", target.label or target.arch]
    command += ["--emit", f"{stem}_tc.cu"] if resolution.precision else []
    action = "For a replacement" if resolution.precision else "For the choices of precision"
    article = "an" if result.shape[0] in "8AEFHILMNORSXaefhilmnorsx" else "a"
    return (
        f"In {function}, this is {article} {result.shape} matmul. "
        f"{action}:\ntensorcore-audit {shlex.join(command)}"
    )


class SourceAdvisor:
    """Each kernel is recognized once, however many ops it serves."""

    def __init__(self) -> None:
        self._known: dict[object, str | None] = {}

    def advise(self, placed: PlacedOp) -> str | None:
        for kernel in (each.kernel for each in placed.kernels if each.placement.unit == "cuda_core"):
            supplied = kernel.supplied
            if kernel.code and supplied and supplied.source.suffix.lower() in SOURCE_SUFFIXES:
                key = (supplied, kernel.code.name, placed.graph.target)
                if key not in self._known:
                    self._known[key] = _advice(supplied, function_name(kernel.code.name), placed.graph)
                return self._known[key]
        return None

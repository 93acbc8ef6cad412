"""Places every op of a graph."""

from collections.abc import Callable

from msgspec import structs

from tensorcore_audit.model.graph import CONTRACTIONS, Claim, Kernel, Op, Trait
from tensorcore_audit.model.placed import STRONGEST_FIRST, PlacedKernel, PlacedOp, Placement, Route
from tensorcore_audit.model.problems import Problem
from tensorcore_audit.model.targets import ARCHITECTURES
from tensorcore_audit.placement.kernels import WORST_FIRST, KernelIndex, place_kernel
from tensorcore_audit.placement.names import NameFacts, name_facts
from tensorcore_audit.placement.rules import Setting, known_cause, predict

Declarations = Callable[[Kernel], Claim | None]

_FEW_ROWS = 64


def _is_settled(facts: NameFacts) -> bool:
    return facts.rule is not None and facts.rule.unit != "unknown"


def _filled_in(op: Op, kernels: tuple[PlacedKernel, ...]) -> Op:
    """What the kernels' names add to an op of which little was recorded."""
    working = [each for each in kernels if each.placement.unit != "memory"]
    facts = [name_facts(each.kernel.name) for each in working or kernels]
    kind, traits = op.kind, op.traits
    if kind not in CONTRACTIONS and kernels:
        spoken = [each.kind for each in facts if each.kind in CONTRACTIONS and (working or _is_settled(each))]
        kind = spoken[0] if spoken else "unknown" if working else "memory"
        traits |= {Trait.GUESSED_KIND} if spoken and not all(each.rule for each in facts) else set()
    if kind == "recurrence" and all(each.rule and each.rule.cause == "no-tile" for each in facts) and facts:
        traits |= {Trait.ELEMENTWISE}
    dtypes = {"f32" if each.dtype == "tf32" else each.dtype for each in facts if each.dtype}
    dtype = op.dtype or (dtypes.pop() if len(dtypes) == 1 else None)
    return structs.replace(op, kind=kind, dtype=dtype, traits=traits)


def _lost_features(kernel: Kernel, setting: Setting) -> bool:
    built_for, target = kernel.code and kernel.code.built_for, setting.target
    if not built_for or not target or built_for >= target.sm or target.sm not in ARCHITECTURES:
        return False
    old, new = ARCHITECTURES.get(built_for), ARCHITECTURES[target.sm]
    return old is None or old.family != new.family or bool(new.dtypes - old.dtypes)


def _was_compiled_out(placed: PlacedKernel, setting: Setting) -> bool:
    code = placed.kernel.code
    is_empty = code is not None and code.is_empty and placed.placement.basis == "sass"
    return is_empty and _lost_features(placed.kernel, setting)


def _cuda_core_cause(op: Op, culprit: PlacedKernel, setting: Setting) -> str:
    kernel, rule = culprit.kernel, name_facts(culprit.kernel.name).rule
    is_own = rule is None or kernel.supplied is not None
    has_few_rows = not op.rows or op.rows.first <= _FEW_ROWS
    hint = (
        rule.cause
        if rule and not is_own
        else "gemv"
        if "gemv" in kernel.name.lower() and has_few_rows
        else None
    )
    cause = known_cause(op, op.rows, setting, hint, own=is_own)
    if cause:
        return cause
    if kernel.code and kernel.code.emulated:
        return "emulated-mma"
    if is_own and _lost_features(kernel, setting):
        return "built-for-older-arch"
    return "scalar-kernel" if is_own else "library-choice"


def _combined(op: Op, kernels: tuple[PlacedKernel, ...], setting: Setting) -> Placement:
    if not kernels:
        return Placement("unknown", cause="no-kernel")
    unit = min((each.placement.unit for each in kernels), key=WORST_FIRST.index)
    deciding = sorted(
        (each for each in kernels if each.placement.unit == unit),
        key=lambda each: -(each.kernel.time_us or 0),
    )
    first = deciding[0]
    if unit == "unknown":
        return first.placement
    if unit == "memory" and op.kind in CONTRACTIONS:
        seen = [
            each
            for each in kernels
            if each.kernel.code and (each.kernel.supplied or name_facts(each.kernel.name).kind != "memory")
        ]
        if not seen:
            return Placement("unknown", cause="no-kernel", evidence=("only helper kernels were recorded",))
        evidence = ("a contraction whose machine code holds no matrix instruction",)
        return Placement("cuda_core", "sass", cause=_cuda_core_cause(op, seen[0], setting), evidence=evidence)
    if unit == "memory" and any(_was_compiled_out(each, setting) for each in kernels):
        return Placement("unknown", cause="built-for-older-arch", evidence=("the kernel's body is empty",))
    bases = [each.placement.basis for each in deciding if each.placement.basis]
    # One kernel on CUDA cores proves the op is. Every other verdict is as weak as its weakest kernel.
    basis = (min if unit == "cuda_core" else max)(bases, key=STRONGEST_FIRST.index)
    atoms = tuple(dict.fromkeys(atom for each in deciding for atom in each.placement.atoms))
    return Placement(
        unit, basis, atoms, _cuda_core_cause(op, first, setting) if unit == "cuda_core" else None
    )


def _as_recorded(setting: Setting) -> Setting:
    """A trace does not record the TF32 flag, but TF32 kernels in it show that it was on."""
    if setting.tf32 is not None or not setting.graph.recorded:
        return setting
    matmuls = (op for op in setting.graph.ops if op.kind == "matmul")
    ran_tf32 = any(name_facts(kernel.name).dtype == "tf32" for op in matmuls for kernel in op.kernels or ())
    return setting._replace(tf32=True) if ran_tf32 else setting


def place_graph(
    setting: Setting, declared: Declarations, index: KernelIndex
) -> tuple[list[PlacedOp], list[Problem]]:
    graph, setting = setting.graph, _as_recorded(setting)
    placed, problems = [], []
    for op in graph.ops:
        if op.kernels is None:
            placed.append(PlacedOp(graph, op, (), predict(op, setting)))
            continue
        kernels = []
        for kernel in op.kernels:
            if not kernel.code and (code := index.find(kernel.name)):
                kernel = structs.replace(kernel, code=code)
            claim = kernel.claim or declared(kernel)
            placement, problem = place_kernel(
                kernel, claim, setting.target, under_memory_op=op.kind == "memory"
            )
            kernels.append(PlacedKernel(kernel, placement))
            problems += [problem] if problem else []
        op = _filled_in(op, tuple(kernels))
        placed.append(
            PlacedOp(graph, op, tuple(kernels), (Route(op.rows, _combined(op, tuple(kernels), setting)),))
        )
    return placed, problems

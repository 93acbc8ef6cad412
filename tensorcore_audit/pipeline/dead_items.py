"""Items of a selector's list that could never match. One that this model merely lacks is none."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from tensorcore_audit.model import globs
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.codes import ADVICE_CODES, Code
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.kinds import CONTRACTIONS, Kind
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.problems import Problem, did_you_mean
from tensorcore_audit.policy.entries import Exemption, Policy, Requirement
from tensorcore_audit.policy.matching.inputs import relative_path
from tensorcore_audit.policy.matching.patterns import PatternSet
from tensorcore_audit.policy.matching.selectors import op_names
from tensorcore_audit.readers import op_names as vocabulary

_Entry = Requirement | Exemption
# Without ONNX's oddities, so that "float*" is not taken to match f16 or f32.
_DTYPES = [each for each in Dtype if not each.startswith("float")]


def _among(item: str, values: Sequence[str], what: str) -> str | None:
    if any(globs.matches(item, value) for value in values):
        return None
    return f"is no {what}{did_you_mean(item, values)}"


def _dead_shape(item: str, _: _Entry) -> str | None:
    return "has a size that starts with 0" if any(size.startswith("0") for size in item.split("x")) else None


def _as_in_a_shell(item: str) -> list[str]:
    """What someone meant who took ?, [], {} or **/ for wildcards, or left a space at an end."""
    meant = [item.strip(), item.strip().replace("**/", "")]
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", item):
        meant += [item.strip().replace(braces[0], each) for each in braces[1].split(",")]
    return meant


def _misread(item: str, values: Collection[str]) -> str | None:
    if item == item.strip() and not re.search(r"[?\[{]|\*\*/", item):
        return None
    meant = _as_in_a_shell(item)
    missed = (
        each
        for each in values
        if not globs.matches(item, each) and any(fnmatchcase(each, one) for one in meant)
    )
    if item not in values and (value := next(missed, None)):
        return f'does not match "{value}": the only wildcard is *, and spaces count'
    return None


def _mistyped(item: str, entry: _Entry, key: str, values: Collection[str]) -> str | None:
    """Close to a value that the requirement leaves out, and by more than a number."""
    if not isinstance(entry, Requirement) or item in values or "*" in item:
        return None
    listed = PatternSet(getattr(entry.selectors, key))
    others = [
        each
        for each in values
        if re.sub(r"\d", "", each) != re.sub(r"\d", "", item) and not listed.matching(each)
    ]
    hint = did_you_mean(item, others, cutoff=0.85)
    return f"matches nothing here{hint}" if hint else None


class _Checks:
    def __init__(self, policy: Policy, ops: Sequence[PlacedOp]) -> None:
        self._policy, self._ops = policy, ops
        self.by_key: dict[str, Callable[[str, _Entry], str | None]] = {
            "ops": self._dead_op,
            "inputs": self._dead_input,
            "sites": self._dead_site,
            "modes": self._dead_mode,
            "shapes": _dead_shape,
            "causes": lambda item, _: _among(item, [*Cause, *ADVICE_CODES], "cause"),
            "dtypes": lambda item, _: _among(item, _DTYPES, "dtype"),
            "weights": lambda item, _: _among(item, _DTYPES, "dtype"),
        }

    @cached_property
    def _names(self) -> dict[tuple[str, ...], Kind]:
        return {tuple(op_names(each.op)): each.op.kind for each in self._ops}

    @cached_property
    def _met_ops(self) -> set[str]:
        entries: tuple[_Entry, ...] = (*self._policy.requirements, *self._policy.exemptions)
        patterns = PatternSet(item.lower() for entry in entries for item in entry.selectors.ops)
        return patterns.matching(*CONTRACTIONS, *(name for names in self._names for name in names))

    def _lets_slip(self, kind: Kind, entry: _Entry) -> bool:
        patterns = PatternSet(map(str.lower, entry.selectors.ops))
        return any(own == kind and not patterns.matching(*names) for names, own in self._names.items())

    def _dead_op(self, item: str, entry: _Entry) -> str | None:
        is_custom = "::" in item and not item.lower().startswith("aten::")
        if is_custom or item.lower() in self._met_ops:
            return None
        kind = vocabulary.plan_kind(item) if item.islower() else None
        if kind in CONTRACTIONS and isinstance(entry, Requirement) and self._lets_slip(kind, entry):
            return f'is the name of no op here, and so leaves this {kind} work ungated; write "{kind}"'
        names = sorted(vocabulary.contraction_names())
        if "*" in item:
            return _among(item.lower(), names, "kind or op") if isinstance(entry, Requirement) else None
        hint = did_you_mean(item, CONTRACTIONS) or did_you_mean(item, names, cutoff=0.85)
        # An exemption may name an op of a plan's own. A requirement takes in every such op anyway.
        if vocabulary.is_op_name(item) or (isinstance(entry, Exemption) and not hint):
            return None
        return f"is no kind or op{hint or '; the kinds are ' + ', '.join(CONTRACTIONS)}"

    @cached_property
    def _sites(self) -> set[str]:
        return {each.op.site for each in self._ops}

    @cached_property
    def _modes(self) -> set[str]:
        return {each.op.mode.lower() for each in self._ops if each.op.mode}

    def _dead_site(self, item: str, entry: _Entry) -> str | None:
        """A site may hold brackets of its own, so only a requirement, which would fail open, is checked."""
        return _misread(item, self._sites) if isinstance(entry, Requirement) else None

    def _dead_mode(self, item: str, entry: _Entry) -> str | None:
        return _misread(item.lower(), self._modes) or _mistyped(item.lower(), entry, "modes", self._modes)

    @cached_property
    def _inputs(self) -> set[str]:
        return set(self._inputs_by_spelling.values())

    @cached_property
    def _inputs_by_spelling(self) -> dict[str, str]:
        paths = {
            relative_path(label, self._policy.folder) for label in {each.graph.input for each in self._ops}
        }
        return {name.lower(): name for path in paths for name in (path, f"./{path}", Path(path).name)}

    def _dead_input(self, item: str, entry: _Entry) -> str | None:
        literal = "*".join(globs.literal_runs(item))
        # Unlike Path's, these say no to a name that no file could have.
        if os.path.isdir(self._policy.folder / literal):  # noqa: PTH112
            return self._folder_advice(literal)
        if os.path.exists(self._policy.folder / literal):  # noqa: PTH110
            return None
        meant = self._inputs_by_spelling.get(literal.replace("\\", "/").lower())
        if meant and meant != literal:
            return f'is not how the input is spelled; did you mean "{meant}"?'
        return _misread(item, self._inputs) or _mistyped(item, entry, "inputs", self._inputs)

    def _folder_advice(self, folder: str) -> str | None:
        """A folder's name stands only for the device code that is given through it."""
        inside = os.path.normpath(folder) + "/"
        held = {each.graph.input for each in self._ops if not each.graph.folder}
        if any(relative_path(label, self._policy.folder).startswith(inside) for label in held):
            return f'names a folder, and so none of the files in it; write "{inside}*"'
        return None


def dead_items(policy: Policy, ops: Sequence[PlacedOp]) -> Iterator[Problem]:
    checks = _Checks(policy, ops)
    entries: tuple[_Entry, ...] = (*policy.requirements, *policy.exemptions)
    for entry in entries:
        for key, check in checks.by_key.items():
            for item in getattr(entry.selectors, key):
                if fault := check(item, entry):
                    yield Problem.of(Code.NEVER_MATCHES, f'{key}: "{item}" {fault}', policy.path, entry.line)

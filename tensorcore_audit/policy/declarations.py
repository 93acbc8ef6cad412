"""The `[[kernel]]` entries of a policy."""

from collections.abc import Iterator

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Claim, Kernel
from tensorcore_audit.model.problems import Problem
from tensorcore_audit.policy.entries import Policy
from tensorcore_audit.policy.matching.patterns import PatternSet
from tensorcore_audit.policy.matching.selectors import kernel_names


class Declarations:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._first_with: dict[str, int] = {}
        for position, each in enumerate(policy.declarations):
            for pattern in each.patterns:
                self._first_with.setdefault(pattern, position)
        self._patterns = PatternSet(self._first_with)
        self._met: set[str] = set()
        self._saw_kernels = False

    def claim_for(self, kernel: Kernel) -> Claim | None:
        """The first entry that matches."""
        if not self._first_with:
            return None
        met = self._patterns.matching(*kernel_names(kernel))
        self._met |= met
        self._saw_kernels = True
        return self._policy.declarations[min(map(self._first_with.__getitem__, met))].claim if met else None

    def problems(self) -> Iterator[Problem]:
        """A run with no kernels, such as a model's, says nothing of them."""
        for each in self._policy.declarations if self._saw_kernels else ():
            if self._met.isdisjoint(each.patterns):
                message = "this [[kernel]] entry matches no kernel; check `match`, or remove it"
                yield Problem.of(Code.UNUSED_KERNEL, message, self._policy.path, each.claim.location.line)

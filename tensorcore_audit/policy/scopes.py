"""Which inputs of a run each entry speaks of."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tensorcore_audit.files.folders import all_files
from tensorcore_audit.model.graph import Graph, recording_label
from tensorcore_audit.model.targets import Target
from tensorcore_audit.policy.entries import FILE_NAME, Exemption, Policy, Requirement
from tensorcore_audit.policy.matching.inputs import InputPatterns
from tensorcore_audit.policy.matching.selectors import Scope, Selectors, target_matches


class Scopes:
    def __init__(self, policy: Policy, graphs: Sequence[Graph]) -> None:
        entries: Iterable[Requirement | Exemption] = (*policy.requirements, *policy.exemptions)
        patterns = InputPatterns(
            (each for entry in entries for each in entry.selectors.inputs), policy.folder
        )
        self._by_graph: dict[int, Scope] = {}
        self._targets_by_pattern: dict[str, set[Target | None]] = defaultdict(set)
        self._saved = {recording_label(graph.recording) for graph in graphs if graph.recording}
        self._targets = {graph.target for graph in graphs}
        for graph in graphs:
            own = patterns.matching(graph.input)
            scope = Scope(graph, own, own | patterns.matching(graph.folder) if graph.folder else own)
            self._by_graph[id(graph)] = scope
            for pattern in scope.patterns:
                self._targets_by_pattern[pattern].add(graph.target)

    def of(self, graph: Graph) -> Scope:
        return self._by_graph[id(graph)]

    def hold_all_of(self, selectors: Selectors) -> bool:
        """Whether each of its `inputs` and `targets` is in this run. If not, it may be needed in another."""
        inputs = [each for each in selectors.inputs if each not in self._saved] or selectors.inputs
        if not all(pattern in self._targets_by_pattern for pattern in inputs):
            return False
        targets = {each for pattern in inputs for each in self._targets_by_pattern[pattern]}
        return all(
            any(target_matches((pattern,), target) for target in targets or self._targets)
            for pattern in selectors.targets
        )


def _others_by_pattern(
    patterns: list[str], folder: Path, graphs: Sequence[Graph], is_input: Callable[[Path], bool]
) -> dict[str, Path]:
    audited = {os.path.realpath(graph.input) for graph in graphs}
    suffixes = {Path(path).suffix for path in audited}
    matcher, found = InputPatterns(patterns, folder), dict[str, Path]()
    for path in all_files(folder):
        is_like = path.suffix in suffixes or is_input(path)
        if is_like and os.path.realpath(path) not in audited and path.name != FILE_NAME:
            for pattern in matcher.matching(str(path)):
                found.setdefault(pattern, path)
    return found


def unaudited_inputs(
    entries: Sequence[Exemption], policy: Policy, graphs: Sequence[Graph], is_input: Callable[[Path], bool]
) -> dict[int, Path]:
    """By entry: an input that its `inputs` also match, and that was not audited."""
    wide = [each for entry in entries for each in entry.selectors.inputs if "*" in each or "/" not in each]
    others = _others_by_pattern(wide, policy.folder, graphs, is_input) if wide else {}
    return {
        entry.position: others[each] for entry in entries for each in entry.selectors.inputs if each in others
    }

"""Files each finished contest as evidence at once, so that an interruption loses nothing."""

import re
from pathlib import Path

from tensorcore_audit.bench.schedule import Fixture
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.evidence import SCHEMA, Contest, Device, Evidence, read_evidence, write_evidence


def _replaces(new: Contest, old: Contest) -> bool:
    """A rerun against fewer rivals erases nothing, and another kernel's evidence may still be in use."""
    return (old.subject, old.m) == (new.subject, new.m) and old.field <= new.field


class Ledger:
    def __init__(self, device: Device, chosen: Path | None, policy_folder: Path | None) -> None:
        """With neither a chosen file nor a policy, as for a bare shape, nothing is filed."""
        self.device, self._chosen = device, chosen
        slug = "-".join(re.findall(r"[a-z0-9]+", device.name.lower().removeprefix("nvidia")))
        self.default = chosen or (policy_folder / "evidence" / f"{slug}.json" if policy_folder else None)
        self.written: dict[Path, None] = {}
        if self.default and not self._is_ours(self.default):
            raise refusal(
                Code.BAD_VALUE,
                f"holds another GPU's evidence, not {device.name}'s; name a new file with --evidence",
                self.default,
            )

    def _is_ours(self, path: Path) -> bool:
        return not path.exists() or read_evidence(path).device == self.device

    def files_for(self, entry: Exemption) -> list[Path | None]:
        """Those that it cites for this GPU, else one more. Another GPU's evidence is never overwritten."""
        usable = list(filter(self._is_ours, entry.evidence))
        return [*(path for path in usable if path.exists())] or [next(iter(usable), self.default)]

    def record(self, fixture: Fixture, contest: Contest) -> None:
        paths = [self._chosen] if fixture.ops else [self.default]
        for op in fixture.ops:
            at_row = [
                match.exemption
                for match in op.matches
                if match.route.rows and match.route.rows.shared_with(Rows(contest.m, contest.m))
            ]
            measured = [entry for entry in at_row if entry.kind is ExemptKind.Measured]
            paths += [path for entry in measured for path in self.files_for(entry)]
            paths += [self.default] if len(measured) < max(len(at_row), 1) else []
        for path in dict.fromkeys(filter(None, paths)):
            kept = (
                [old for old in read_evidence(path).contests if not _replaces(contest, old)]
                if path.exists()
                else []
            )
            write_evidence(path, Evidence(SCHEMA, self.device, [*kept, contest]))
            self.written[path] = None

"""Files each finished contest as evidence at once, so that an interruption loses nothing."""

import re
from pathlib import Path

from tensorcore_audit.bench.schedule import Fixture
from tensorcore_audit.model.graph import Rows
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.evidence import SCHEMA, Contest, Device, Evidence, read_evidence, write_evidence


def _replaces(new: Contest, old: Contest) -> bool:
    """The same row of the same subject, or of an earlier version of the same op's kernel."""
    if old.subject == new.subject:
        return old.m == new.m
    sizes = [(each.site, each.subject.dtype, each.subject.n, each.subject.k, each.m) for each in (old, new)]
    return (
        sizes[0] == sizes[1]
        and not old.stand_in
        and not new.stand_in
        and old.subject.batch == new.subject.batch
    )


class Ledger:
    def __init__(self, device: Device, chosen: Path | None, policy_folder: Path | None) -> None:
        """With neither a chosen file nor a policy, as for a bare shape, nothing is filed."""
        self.device = device
        slug = "-".join(re.findall(r"[a-z0-9]+", device.name.lower().removeprefix("nvidia")))
        self.default = chosen or (policy_folder / "evidence" / f"{slug}.json" if policy_folder else None)
        self.written: dict[Path, None] = {}
        if self.default and not self._is_ours(self.default):
            raise refusal(
                "bad-value",
                f"holds another GPU's evidence, not {device.name}'s; name a new file with --evidence",
                self.default,
            )

    def _is_ours(self, path: Path) -> bool:
        return not path.exists() or read_evidence(path).device == self.device

    def file_for(self, entry: Exemption) -> Path | None:
        """Another GPU's evidence is never overwritten."""
        usable = sorted(filter(self._is_ours, entry.evidence), key=lambda path: not path.exists())
        return next(iter(usable), self.default)

    def record(self, fixture: Fixture, contest: Contest) -> None:
        paths = [] if fixture.ops else [self.default]
        for op in fixture.ops:
            at_row = [
                match.exemption
                for match in op.matches
                if match.route.rows and match.route.rows.shared_with(Rows(contest.m, contest.m))
            ]
            paths += [
                self.file_for(entry) if entry.kind is ExemptKind.Measured else self.default
                for entry in at_row
            ] or [self.default]
        for path in dict.fromkeys(filter(None, paths)):
            kept = (
                [old for old in read_evidence(path).contests if not _replaces(contest, old)]
                if path.exists()
                else []
            )
            write_evidence(path, Evidence(SCHEMA, self.device, [*kept, contest]))
            self.written[path] = None

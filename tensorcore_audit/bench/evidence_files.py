"""Files each finished contest as evidence at once, so that an interruption loses nothing."""

import re
from pathlib import Path

from tensorcore_audit.bench.series import ContestSeries
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.evidence import SCHEMA, Contest, Device, Evidence, read_evidence, write_evidence
from tensorcore_audit.policy.judge import JudgedOp


def _replaces(new: Contest, old: Contest) -> bool:
    """A rerun against fewer rivals erases nothing, and another kernel's evidence may still be in use."""
    return (old.subject, old.m) == (new.subject, new.m) and old.field <= new.field


def _file_name(device: Device) -> str:
    words = re.findall(r"[a-z0-9]+", device.name.lower().removeprefix("nvidia"))
    return f"{'-'.join(words)}.json"


class EvidenceFiles:
    def __init__(self, device: Device, chosen: Path | None, policy_folder: Path | None) -> None:
        """With neither a chosen file nor a policy, as for a bare shape, nothing is filed."""
        self.device, self._chosen = device, chosen
        self.default = chosen
        if policy_folder and not chosen:
            self.default = policy_folder / "evidence" / _file_name(device)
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

    def _files_of_op(self, op: JudgedOp, m: int) -> list[Path | None]:
        """Those of its measured entries at this row count, and the default unless they are all it has."""
        entries = [
            match.exemption
            for match in op.matches
            if match.route.rows and match.route.rows.shared_with(Rows(m, m))
        ]
        measured = [entry for entry in entries if entry.kind is ExemptKind.Measured]
        paths = [path for entry in measured for path in self.files_for(entry)]
        if not measured or len(measured) < len(entries):
            paths.append(self.default)
        return paths

    def record(self, series: ContestSeries, contest: Contest) -> None:
        paths = [self._chosen] if series.ops else [self.default]
        for op in series.ops:
            paths += self._files_of_op(op, contest.m)
        for path in dict.fromkeys(filter(None, paths)):
            earlier = read_evidence(path).contests if path.exists() else []
            kept = [old for old in earlier if not _replaces(contest, old)]
            write_evidence(path, Evidence(SCHEMA, self.device, [*kept, contest]))
            self.written[path] = None

"""From timing samples to an outcome. Pure functions, shared by `bench` and the gate."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

Outcome = Literal["win", "loss", "undecided"]

MIN_SAMPLES = 10
MIN_GAP = 0.01  # below this, timer granularity and clock drift decide, however narrow the intervals
MAX_SAMPLES = 300
_ENOUGH_SAMPLES, _TARGET_NOISE, _MAX_SECONDS, _OUTCLASSED = 30, 0.005, 5.0, 1.5
_Z_95 = 1.96


class Estimate(NamedTuple):
    """A median with its 95% confidence interval."""

    median: float
    low: float
    high: float
    samples: int

    @property
    def noise(self) -> float:
        return (self.high - self.low) / 2 / self.median


def estimate(samples: Sequence[float]) -> Estimate:
    """The interval comes from order statistics, so it assumes nothing about the distribution."""
    ordered, count = sorted(samples), len(samples)
    rank = max(0, math.floor((count - _Z_95 * math.sqrt(count)) / 2) - 1)
    median = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
    return Estimate(median, ordered[rank], ordered[count - 1 - rank], count)


def should_stop(estimates: Sequence[Estimate], elapsed_seconds: float) -> bool:
    """Stop once every median is pinned down, or when more samples would cost too much."""
    samples = min(each.samples for each in estimates)
    is_precise = samples >= _ENOUGH_SAMPLES and all(each.noise <= _TARGET_NOISE for each in estimates)
    return (
        is_precise or samples >= MAX_SAMPLES or (samples >= MIN_SAMPLES and elapsed_seconds >= _MAX_SECONDS)
    )


def is_outclassed(contender: Estimate, teammates: Sequence[Estimate]) -> bool:
    """So far behind one of its own side that timing it further cannot change the outcome."""
    return contender.samples >= MIN_SAMPLES and any(
        each.high * _OUTCLASSED < contender.low for each in teammates
    )


def outcome(subject: Estimate, rivals: Sequence[Estimate]) -> Outcome:
    """A win means beating every rival beyond the noise."""
    if not rivals or min(each.samples for each in (subject, *rivals)) < MIN_SAMPLES:
        return "undecided"
    if any(rival.high * (1 + MIN_GAP) < subject.low for rival in rivals):
        return "loss"
    return "win" if all(subject.high * (1 + MIN_GAP) < rival.low for rival in rivals) else "undecided"


def is_tie(subject: Estimate, rivals: Sequence[Estimate], tolerance_percent: float) -> bool:
    """Whether the subject is surely at most this much slower than every rival."""
    enough = bool(rivals) and min(each.samples for each in (subject, *rivals)) >= MIN_SAMPLES
    allowed = 1 + tolerance_percent / 100
    return enough and tolerance_percent > 0 and all(subject.high <= rival.low * allowed for rival in rivals)

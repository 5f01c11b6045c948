"""What a survey reports: the frames that it used and skipped, its faults, and its trees."""

from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from edge.inference.verdicts import Health

if TYPE_CHECKING:  # which loads OpenCV
    from edge.log.lost_frames import Losses

MOST_FAULTS = 20  # that are kept by name; the rest are only counted
RECENT_FRAMES = 10

ALREADY_LOGGED = "already in the log"
TOO_CLOSE = "too close to the last frame used"
NO_DATA = "no data"
UNREADABLE = "unreadable"
REFUSED = "in a recording that was refused"
FAILURES = (UNREADABLE, REFUSED, "no position", "no pitch", "no lens", "no heading")
"""The reasons to skip a frame that leave its ground unsearched, where the others only save work."""

Progress: TypeAlias = Callable[[int, int], None]
"""Called with the frames done and the frames in all, which is 0 for a live survey."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """Frames that were passed over."""

    reason: str
    """A few words, the same for all frames of its kind: the summary counts by it."""
    count: int = 1
    fault: str | None = None
    """For damage, one line naming the file and the cause."""


@dataclass
class Tally:
    """The counts of a survey that is still running."""

    used: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    recent_faults: deque[str | None] = field(default_factory=lambda: deque(maxlen=RECENT_FRAMES))
    """Of the latest frames' pictures, oldest first. None for a usable one."""

    @property
    def done(self) -> int:
        return self.used + self.skipped.total()

    @property
    def complete(self) -> bool:
        """Whether nothing was skipped that a better copy or another sidecar could supply."""
        return self.skipped.keys() <= {ALREADY_LOGGED, TOO_CLOSE, NO_DATA}

    def skip(self, skipped: Skipped) -> None:
        if skipped.count:
            self.skipped[skipped.reason] += skipped.count
        if skipped.fault and len(self.faults) < MOST_FAULTS:
            self.faults.append(skipped.fault)


@dataclass(frozen=True)
class Summary:
    """The result of `run` or `locate`. For an orthomosaic, the frames are the detector's windows."""

    log: Path
    trees: dict[Health, int]
    """All that the log now holds, by health."""
    new_trees: int
    frames_used: int
    frames_skipped: dict[str, int]
    """By reason."""
    losses: "Losses"
    """The frames whose pictures were faulty or fitted no others, by name and cause."""
    faults: list[str]
    """Damaged files, each with its cause."""
    elapsed_s: float
    recording_s: float | None = None
    model: str | None = None
    """Its name, precision and provider."""
    sidecars: tuple[Path, ...] = ()
    """The telemetry and camera files that were read, whether given or found."""
    recordings: int = 1
    stopped: bool = False
    """A signal stopped it before the recording's end. Running it again goes on from there."""
    notes: tuple[str, ...] = ()
    """Advice that is no fault, such as why trees are unrated."""
    why_no_trees: str | None = None
    """Set if it put no tree on the map."""

    @property
    def frames_lost(self) -> int:
        return len(self.losses.lost)

    @property
    def headline(self) -> str | None:
        """What to say before anything else, if most frames were lost or could not be used."""
        failed = {reason: count for reason, count in self.frames_skipped.items() if reason in FAILURES}
        count, frames = sum(failed.values()), self.frames_used + sum(self.frames_skipped.values())
        if self.stopped or 2 * count <= frames:
            return self.losses.headline
        share, cause = f"{count:,} of {frames:,} frames", max(failed, key=failed.__getitem__)
        return f"This survey mostly failed: {share} could not be used (chief cause: {cause})."


def combined(summaries: Sequence[Summary], left_out: Sequence[Skipped] = ()) -> Summary:
    """One summary for surveys that were added to a log in turn, and for the frames that none of them took."""
    tally = Tally()
    for skipped in left_out:
        tally.skip(skipped)
    for summary in summaries:
        tally.skipped.update(summary.frames_skipped)
        tally.faults += summary.faults
    surveyed = [each for each in summaries if each.frames_used]
    largest = max(summaries, key=lambda each: each.frames_used)
    return replace(
        summaries[-1],
        new_trees=sum(each.new_trees for each in summaries),
        frames_used=sum(each.frames_used for each in summaries),
        frames_skipped=dict(tally.skipped),
        losses=reduce(add, (each.losses for each in summaries)),
        why_no_trees=largest.why_no_trees if all(each.why_no_trees for each in surveyed) else None,
        faults=list(dict.fromkeys(tally.faults))[: 2 * MOST_FAULTS],
        recording_s=sum(each.recording_s or 0 for each in summaries) or None,
        model="; ".join(dict.fromkeys(each.model for each in summaries if each.model)),
        sidecars=tuple(dict.fromkeys(path for each in summaries for path in each.sidecars)),
        notes=tuple(dict.fromkeys(note for each in summaries for note in each.notes)),
        recordings=len(summaries),
    )

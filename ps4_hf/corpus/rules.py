"""What makes a mixture, a target and an enrollment."""

import math
from dataclasses import dataclass, fields

RULES = ("runs", "overlaps")


@dataclass(frozen=True)
class Rules:
    """The defaults are inferred from the REAL-PS4 release. Times are in seconds, on a 10 ms grid."""

    rule: str = "runs"  # "runs" of overlapping turns, or the "overlaps" alone as the paper words it
    min_overlap: float = 5.0  # in a mixture, under "runs"
    merge_gap: float = 0.5  # overlaps closer than this are one stretch, under "overlaps"
    min_duration: float = 5.0  # of a mixture
    max_duration: float = 30.0  # of a mixture: longer stretches are split
    max_run: float | None = None  # longer stretches are dropped, not split. The release seems to use 30
    min_speaker_ratio: float = 0.2  # of a mixture, during which a target talks
    min_words: int = 5  # or Chinese characters, in a target's transcript
    min_enrollment: float = 5.0
    max_enrollment: float = 30.0  # longer ones are cut
    enrollments: int = 5  # at most, for each speaker of a recording
    silence_db: float = -70.0  # a clip with a lower RMS, in dBFS, is silent
    join_gap: float = 0.0  # a speaker's turns closer than this are one turn
    transcripts: bool = True  # False ignores the annotations' text

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise ValueError(f"the rule is {self.rule!r}, but must be one of {', '.join(RULES)}")
        limits = {
            "min_speaker_ratio": (0, 1),
            "max_duration": (0.1, 600),
            "max_enrollment": (0.1, 600),
            "enrollments": (1, 1000),
            "silence_db": (-200, 0),
        }
        for field in fields(self):
            value = getattr(self, field.name)
            low, high = limits.get(field.name, (0, math.inf))
            if isinstance(value, int | float) and not low <= value <= high:
                wanted = f"from {low} to {high}" if high < math.inf else f"at least {low}"
                raise ValueError(f"{field.name} is {value}, but must be {wanted}")
        ordered = [("min_duration", "max_duration"), ("min_enrollment", "max_enrollment")]
        if self.rule == "runs":
            ordered.append(("min_overlap", "max_duration"))
        for lower, upper in ordered:
            if getattr(self, lower) > getattr(self, upper):
                raise ValueError(f"{lower} is {getattr(self, lower)}, which is above {upper} ({getattr(self, upper)})")

"""What is learnt about a track while it is computed, and what its listener is told."""

from dataclasses import dataclass, field

from ..annotations.timeline import Span
from .level import Change

NOTABLE_SECONDS = 2.0  # less than this is not worth a note
EMPTY_SHARE = 0.05  # of the energy, below which a track is nearly silent
FAILURE_SHARE = 0.02  # an extraction that changes less of the energy while others talk has failed


@dataclass
class Summary:
    """Of one speaker's track, over a window or over all the windows so far."""

    speech: list[Span] = field(default_factory=list)  # in the recording's time
    input_energy: float = 0.0
    voice_energy: float = 0.0
    restored_seconds: float = 0.0  # of the speaker alone, which the network removed and which were put back
    change: Change = field(default_factory=Change)  # while someone else talks

    def add(self, later: "Summary") -> None:
        self.speech += later.speech
        self.input_energy += later.input_energy
        self.voice_energy += later.voice_energy
        self.restored_seconds += later.restored_seconds
        self.change += later.change

    def notes(self, name: str, is_enrolled: bool) -> list[str]:
        notes = []
        if not is_enrolled:
            notes.append(f"{name} hardly talks alone, so their turns are kept as recorded, with other voices in them")
        if self.voice_energy < EMPTY_SHARE * self.input_energy:
            notes.append(
                f"the track of {name} is nearly silent; if they do talk here, give a longer enrollment, "
                "best a time in this recording"
            )
        if self.restored_seconds >= NOTABLE_SECONDS:
            notes.append(
                f"the model removed {self.restored_seconds:.0f} s in which {name} talks alone, "
                "so the recording is used there; it may also miss them in overlaps"
            )
        if self.change.seconds >= NOTABLE_SECONDS and self.change.difference < FAILURE_SHARE * self.change.energy:
            notes.append(
                f"separating {name} didn't work: someone else talks for {self.change.seconds:.0f} s, "
                "and the output there is nearly the recording; try another model, or a longer enrollment"
            )
        return notes

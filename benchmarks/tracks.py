"""What the tracks of real meetings hold, from the recording to the samples: which words are audible, and what is muted.

    python benchmarks/tracks.py DATA [--verifier campplus_cn_en_common.pt] [--model mini]

DATA holds `meetings/ami/`: recordings, each with its turns and timed words. Those are used only for scoring, and to
mark each person's longest span alone as their enrollment. A word or a moment is lost if it falls by 20 dB.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from speakers import Tally, ami_cases

from ps4_hf import PS4Extractor, extract_tracks
from ps4_hf.annotations import timeline
from ps4_hf.audio import SAMPLE_RATE
from ps4_hf.cli.errors import quiet_transformers
from ps4_hf.extraction.spans import FRAME, frames_of, gathered
from ps4_hf.teachers.speaker import SpeakerEncoder

LOST = 0.01  # of the energy


def is_lost(word, track, recording):
    heard, recorded = (gathered(samples, [word.span]) for samples in (track.audio, recording))
    return heard @ heard < LOST * (recorded @ recorded)


def score_everyone(tally, model, case, options):
    try:
        tracks = list(extract_tracks(model, case.recording, **options).values())
    except ValueError as error:  # no speech was found, so all of its words are lost
        print(f"{error}: {len(case.words)} words")
        tracks = []
    for word in (word for word in case.words if word.duration):
        tally.add("words audible on some track", not all(is_lost(word, track, case.recording) for track in tracks))
    for track in tracks:
        tally.add("tracks kept as recorded", any("kept as recorded" in note for note in track.notes))


def score_enrolled(tally, model, case, kind, options):
    if not case.enrollments[kind]:
        return
    truth = timeline.activity(case.turns)
    for name, track in extract_tracks(model, case.recording, case.enrollments[kind], **options).items():
        for word in (word for word in case.words if word.duration and word.speaker == name):
            tally.add(f"{kind}: the target's words lost", is_lost(word, track, case.recording))
        lost = frames_of(track.audio).var(1) < LOST * frames_of(case.recording).var(1)
        others = timeline.subtract((turn.span for turn in case.turns), truth[name])
        alone = timeline.to_frames(others, len(lost), SAMPLE_RATE / FRAME)
        seconds = FRAME / SAMPLE_RATE
        tally.add(f"{kind}: seconds of others alone removed", seconds * np.sum(lost & alone), seconds * alone.sum())
        tally.add(f"{kind}: called a failure", any("didn't work" in note for note in track.notes))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="mini")
    parser.add_argument("--verifier")
    args = parser.parse_args()
    quiet_transformers()
    logging.getLogger("ps4_hf.extraction").setLevel(logging.ERROR)
    model, cases = PS4Extractor.from_pretrained(args.model), ami_cases(args.data)
    options = {"verifier": args.verifier and SpeakerEncoder.from_pretrained(args.verifier)}
    muted, unmuted = Tally(), Tally()
    for case in cases:
        score_everyone(muted, model, case, options)
        for kind in case.enrollments:
            score_enrolled(muted, model, case, kind, options)
            score_enrolled(unmuted, model, case, kind, {"mute": False})
    muted.show("By default")
    unmuted.show("Without muting")


if __name__ == "__main__":
    main()

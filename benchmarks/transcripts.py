"""Measures the figures in docs/transcripts.md, on one thread.

    python benchmarks/speakers.py DATA --campplus campplus_cn_en_common.pt --save meetings/
    python benchmarks/transcripts.py DATA meetings/ --verifier campplus_cn_en_common.pt

DATA holds `meetings/ami/`. It needs meeteval and the `evaluate` extra. With `--cache`, a rerun computes only the new.
"""

import argparse
import logging
import pickle
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from rapidfuzz.distance import Levenshtein

from ps4_hf import PS4Extractor, audio, extract_tracks
from ps4_hf.annotations import read_annotation, timeline
from ps4_hf.annotations.timeline import Turn
from ps4_hf.audio import SAMPLE_RATE, Samples
from ps4_hf.evaluation.text import tokens
from ps4_hf.extraction.transcription import Transcriber
from ps4_hf.teachers.speaker import SpeakerEncoder

# The mixture's words given to the turns; the tracks; the tracks only in overlaps, as `ps4 extract` does.
SYSTEMS = ["usual", "tracks", "recording"]


@dataclass
class Case:
    name: str
    recording: Samples
    turns: list[Turn]  # with their text, and their timed words


def ami_cases(data):
    for path in audio.find(data / "meetings/ami"):
        words = read_annotation(path.with_suffix(".words.tsv"))
        turns = [replace(word, words=(word,)) for word in words]
        yield Case(path.stem, audio.read(path), turns), read_annotation(path.with_suffix(".turns.tsv"))


def simulated_cases(folder, count, seconds):
    """The start of each meeting, up to a pause. Its words aren't timed, so they are spread by their letters."""
    for path in audio.find(folder)[:count]:
        turns = read_annotation(path.with_suffix(".csv"))
        end = min(end for _, end in timeline.merge(turn.span for turn in turns) if end >= seconds)
        turns = [spread(turn) for turn in turns if turn.end <= end]
        yield Case(f"{path.stem}-{seconds}", audio.read(path, end=end + 0.1), turns), turns


def spread(turn):
    pace, words, start = turn.duration / (len(turn.text) + 1), [], turn.start
    for word in turn.text.split():
        words.append(Turn(start, start + pace * (len(word) + 1), turn.speaker, word))
        start = words[-1].end
    return replace(turn, words=tuple(words))


def tracks_of(model, recording, **how):
    """Where nobody is found, every word counts as lost."""
    try:
        return extract_tracks(model, recording, **how)
    except ValueError as error:
        print(error)
        return {}


def usual_way(words, tracks):
    """Each word of the mixture goes to whoever talks for most of it, or else nearest to it, as in whisperX."""
    spans = [(span, name) for name, track in tracks.items() for span in track.speech]
    for word in words:
        # Of several who talk throughout, the one with the longer turn has the floor.
        _, name = max(
            spans, key=lambda own: (min(word.end, own[0][1]) - max(word.start, own[0][0]), own[0][1] - own[0][0])
        )
        yield replace(word, speaker=name, words=(word,))


def timed_tokens(turns, overlaps):
    """Each speaker's normalized words, with whether each is said in an overlap."""
    found = {}
    for turn in sorted(turns, key=lambda turn: turn.span):
        for word in turn.words:
            inside = any(start <= (word.start + word.end) / 2 <= end for start, end in overlaps)
            found.setdefault(turn.speaker, []).extend((token, inside) for token in normalized(word.text))
    return found


@cache
def normalized(word):
    return tokens(word, "en", "both", is_reference=True)


def errors(truth, heard, overlaps):
    """cpWER's errors, split by the time of the true word, or of the inserted one."""
    from meeteval.wer import cp_word_error_rate

    sides = timed_tokens(truth, overlaps), timed_tokens(heard, overlaps)
    result = cp_word_error_rate(
        *({name: " ".join(token for token, _ in own) for name, own in side.items()} for side in sides)
    )
    counts = Counter(("words", inside) for own in sides[0].values() for _, inside in own)
    for names in result.assignment:
        wanted, written = (side.get(name, []) for side, name in zip(sides, names, strict=True))
        for edit in Levenshtein.editops([token for token, _ in wanted], [token for token, _ in written]):
            counts["errors", written[edit.dest_pos][1] if edit.tag == "insert" else wanted[edit.src_pos][1]] += 1
    assert counts["errors", True] + counts["errors", False] == result.errors
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("meetings", type=Path, help="the simulated meetings")
    parser.add_argument("--count", type=int, default=3, help="of simulated meetings")
    parser.add_argument("--seconds", type=int, default=120, help="of each")
    parser.add_argument("--model", default="mini")
    parser.add_argument("--verifier")
    parser.add_argument("--whisper-model", default="openai/whisper-small")
    parser.add_argument("--true-turns", action="store_true", help="give every system the true turns")
    parser.add_argument("--systems", nargs="+", default=SYSTEMS, choices=SYSTEMS)
    parser.add_argument("--cache", type=Path)
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    scratch = TemporaryDirectory()
    model, transcriber = PS4Extractor.from_pretrained(args.model), Transcriber(args.whisper_model)
    verifier = SpeakerEncoder.from_pretrained(args.verifier) if args.verifier else None
    separation = f"{args.model} {'true turns' if args.true_turns else Path(args.verifier or 'own').name}"

    def cached(name, compute, *arguments, **options):
        """The result, and its CPU time."""
        path = (args.cache or Path(scratch.name)) / f"{name}.pickle".replace("/", "-")
        if not path.exists():
            began, result = time.process_time(), compute(*arguments, **options)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(pickle.dumps((result, time.process_time() - began)))
        return pickle.loads(path.read_bytes())

    def transcript(system, case, tracks):
        name = f"{case.name} {args.whisper_model} {system}"
        if system == "usual":
            speech = timeline.merge(span for track in tracks.values() for span in track.speech)
            turns, seconds = cached(f"{name} {separation}", transcriber, case.recording, speech)
            return list(usual_way([word for turn in turns for word in turn.words], tracks)), seconds
        recording = case.recording if system == "recording" else None
        return cached(f"{name} {separation}", transcriber.conversation, tracks, recording)

    sets = {"AMI": ami_cases(args.data), "simulated": simulated_cases(args.meetings, args.count, args.seconds)}
    for title, cases in sets.items():
        totals = {system: Counter() for system in args.systems}
        for case, turns in cases:
            how = {"diarization": turns} if args.true_turns else {"verifier": verifier}
            tracks, _ = cached(f"{case.name} {separation}", tracks_of, model, case.recording, **how)
            for system, total in totals.items():
                heard, seconds = transcript(system, case, tracks)
                total.update(errors(case.turns, heard, timeline.overlap(turns)))
                total.update(cpu=seconds, audio=len(case.recording) / SAMPLE_RATE)
        for system, total in totals.items():
            parts = {"all": (True, False), "overlaps": (True,), "elsewhere": (False,)}
            figures = []
            for part, kinds in parts.items():
                wrong, words = (sum(total[name, kind] for kind in kinds) for name in ("errors", "words"))
                figures.append(f"{part} {100 * wrong / max(1, words):.1f} % of {words}")
            print(
                f"{title}, {system}: {', '.join(figures)}; {total['audio']:.0f} s in {total['cpu']:.0f} s", flush=True
            )


if __name__ == "__main__":
    main()

"""Measures the figures in docs/speakers.md, on one thread.

    python benchmarks/speakers.py DATA --campplus campplus_cn_en_common.pt

DATA holds `speech/`, `rooms/` and `noise/`, each with an index.tsv, and `meetings/ami/`. Thresholds are set with
`--split train`, which shares no reader, site or noise with the test. It needs pyannote.metrics, and `--sherpa` needs
sherpa-onnx.

Diarization error includes overlap and has no collar. The AMI excerpts guided the muting thresholds and the length of a
pause, and the test's simulated meetings 0 to 9 guided the rule on taking turns.
"""

import argparse
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import combinations, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from harness import narrowed, reverberated, trimmed
from meetings import LEVEL_DB, SNR_DB, places, seat

from ps4_hf import PS4Extractor, audio
from ps4_hf.annotations import timeline
from ps4_hf.annotations.timeline import Turn
from ps4_hf.audio import SAMPLE_RATE, Samples
from ps4_hf.extraction.inference import Inference
from ps4_hf.io.tables import read_table, write_table
from ps4_hf.speakers import find_muting, find_speakers, find_speech_in_clips, identify, speakers_in, voiceprint
from ps4_hf.speakers.matching import CLEARLY, difference
from ps4_hf.teachers.loading import model_files
from ps4_hf.teachers.segmentation import DEFAULT_SOURCE, HOP, RECEPTIVE_FIELD, WEIGHTS_FILE, Segmentation
from ps4_hf.teachers.speaker import SpeakerEncoder

SPEECH_LEVEL = 0.03
OVERLAP_SHARE, OVERLAP_SECONDS, PAUSE_SECONDS = 0.4, (0.5, 4.0), (0.1, 1.0)  # at a change of speaker
MARGIN = 0.25  # seconds that extraction keeps around a turn
LEAST_ENROLLMENT, MOST_ENROLLMENT = 1.5, 10.0  # seconds


@dataclass
class Meeting:
    recording: Samples
    turns: list[Turn]  # with their text
    parts: dict[str, Samples]  # each person alone, as they sound in the recording
    enrollments: dict[str, Samples]  # another utterance of each, without the room


def utterances(data, split):
    """Each LibriSpeech reader's transcribed files, for the readers who have three minutes of them."""
    found = defaultdict(list)
    for _, row in read_table(data / "speech/index.tsv", ["path"]):
        if row["split"] == split and row["origin"].startswith("LibriSpeech") and row["transcript"]:
            found[row["speaker"]].append(row)
    return {name: rows for name, rows in sorted(found.items()) if sum(float(row["seconds"]) for row in rows) > 180}


def simulate(data, number, split="test", seconds=600):
    """Meeting `number`, always the same: 2 + number % 5 readers, who talk unequal shares, in a measured room.

    A reader's utterances come again only when all have been used.
    """
    rng = np.random.default_rng([number, split == "test"])
    readers, (rooms, noises) = utterances(data, split), places(data, split)
    names = [str(name) for name in rng.choice(list(readers), 2 + number % 5, replace=False)]
    shares = rng.dirichlet(np.full(len(names), 3.0))
    scripts, enrollments = {}, {}
    for name in names:
        rows = [readers[name][index] for index in rng.permutation(len(readers[name]))]
        enrolled = min(rows, key=lambda row: abs(float(row["seconds"]) - 8))
        enrollments[name] = trimmed(data / "speech" / enrolled["path"])
        scripts[name] = cycle([row for row in rows if row is not enrolled])
    parts = {name: np.zeros(seconds * SAMPLE_RATE, np.float32) for name in names}
    turns = []
    while True:
        allowed = shares * [not turns or name != turns[-1].speaker for name in names]
        name = names[rng.choice(len(names), p=allowed / allowed.sum())]
        row = next(scripts[name])
        clip = trimmed(data / "speech" / row["path"])
        duration = len(clip) / SAMPLE_RATE
        start = rng.uniform(*PAUSE_SECONDS) + (turns[-1].end if turns else 0)
        if turns and rng.random() < OVERLAP_SHARE:
            start = turns[-1].end - min(rng.uniform(*OVERLAP_SECONDS), 0.5 * duration, 0.45 * turns[-1].duration)
        start = round(start, 2)
        if start + duration > seconds:
            break
        parts[name][round(start * SAMPLE_RATE) :][: len(clip)] = clip / clip.std()
        turns.append(Turn(start, round(start + duration, 2), name, row["transcript"].capitalize() + "."))
    room, noise = audio.read(rooms[number % len(rooms)]), audio.read(noises[number % len(noises)])
    for name, part in parts.items():
        gain = SPEECH_LEVEL * 10 ** (rng.uniform(-LEVEL_DB, LEVEL_DB) / 20)
        parts[name] = (gain * reverberated(part, seat(room, rng).astype(np.float32))).astype(np.float32)
    noise = np.resize(noise, seconds * SAMPLE_RATE) * SPEECH_LEVEL / noise.std() * 10 ** (-rng.uniform(*SNR_DB) / 20)
    return Meeting((sum(parts.values()) + noise).astype(np.float32), turns, parts, enrollments)


def save(meeting, path):
    """The recording as WAV, and its turns as CSV beside it."""
    audio.write(path.with_suffix(".wav"), meeting.recording)
    columns = ["speaker", "start", "end", "text"]
    write_table(
        path.with_suffix(".csv"), columns, [{key: getattr(turn, key) for key in columns} for turn in meeting.turns]
    )


def elsewhere(clip, data, split, rng):
    """The clip in a measured room with its noise, through a narrow microphone."""
    room, noise = (audio.read(paths[rng.integers(len(paths))]) for paths in places(data, split))
    noise = np.resize(noise, len(clip))
    noise *= clip.std() / noise.std() * 10 ** (-rng.uniform(*SNR_DB) / 20)
    return narrowed(reverberated(clip, room) + noise, rng)


@dataclass
class Case:
    recording: Samples
    turns: list[Turn]
    words: list[Turn]  # none where they aren't timed
    enrollments: dict[str, dict[str, Samples]]  # by kind, then by speaker


def solo_enrollments(recording, turns):
    """Each person's longest span alone, as a user would mark it."""
    clips = {}
    for name, spans in timeline.solo(turns).items():
        start, end = max(spans, key=lambda span: span[1] - span[0], default=(0, 0))
        if end - start >= LEAST_ENROLLMENT:
            clips[name] = recording[round(start * SAMPLE_RATE) : round(min(end, start + MOST_ENROLLMENT) * SAMPLE_RATE)]
    return clips


def simulated_cases(args, count):
    rng = np.random.default_rng(0)
    for number in range(args.first, args.first + count):
        meeting = simulate(args.data, number, args.split, 60 * args.minutes)
        if args.save:
            args.save.mkdir(parents=True, exist_ok=True)
            save(meeting, args.save / f"meeting{number}")
        far = {name: elsewhere(clip, args.data, args.split, rng) for name, clip in meeting.enrollments.items()}
        kinds = {"a span": solo_enrollments(meeting.recording, meeting.turns), "another room": far}
        readers = utterances(args.data, args.split)
        absent = rng.choice([name for name in readers if name not in far])
        kinds["absent"] = {absent: trimmed(args.data / "speech" / readers[absent][0]["path"])}
        yield Case(meeting.recording, meeting.turns, [], kinds)


def ami_cases(data):
    def timed(path):
        return [Turn(float(row["start"]), float(row["end"]), row["speaker"]) for _, row in read_table(path, ["start"])]

    cases = []
    for path in audio.find(data / "meetings/ami"):
        recording, turns = audio.read(path), timed(path.with_suffix(".turns.tsv"))
        words = timed(path.with_suffix(".words.tsv"))
        cases.append(Case(recording, turns, words, {"a span": solo_enrollments(recording, turns)}))
    for case in cases:
        others = [other.enrollments["a span"] for other in cases if other is not case]
        present = {turn.speaker for turn in case.turns}
        clips = {name: clip for own in others for name, clip in own.items() if name in present}
        case.enrollments["another meeting"] = clips
    return cases


def shared_seconds(first, second):
    return timeline.length(first) - timeline.length(timeline.subtract(first, second))


def words_inside(words, spans):
    """How many words lie in the spans by half or more."""
    return sum(shared_seconds([word.span], spans) >= word.duration / 2 > 0 for word in words)


class Tally:
    """Shares, each a sum over all recordings divided by another."""

    def __init__(self):
        self.parts, self.wholes = Counter(), Counter()

    def add(self, name, part, whole=1):
        self.parts[name] += part
        self.wholes[name] += whole

    def show(self, title):
        print(title)
        for name, whole in self.wholes.items():
            if whole:
                ratio = self.parts[name] / whole
                figure = f"{ratio:.0f}x" if name == "real time" else f"{100 * ratio:.1f} % of {whole:.0f}"
                print(f"  {name}: {figure}", flush=True)


def score_turns(tally, case, turns, cpu_seconds):
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    def annotation(turns):
        result = Annotation()
        for name, spans in timeline.activity(turns).items():
            for span in spans:
                result[Segment(*span), name] = name
        return result

    seconds = len(case.recording) / SAMPLE_RATE
    truth, found = annotation(case.turns), annotation(turns)
    errors = DiarizationErrorRate()(truth, found, uem=Timeline([Segment(0, seconds)]), detailed=True)
    kinds = ("missed detection", "false alarm", "confusion")
    tally.add("diarization error", sum(errors[kind] for kind in kinds), errors["total"])
    for kind in kinds:
        tally.add(kind, errors[kind], errors["total"])
    tally.add("right count", len(truth.labels()) == len(found.labels()))
    tally.add("speakers found", len(found.labels()), len(truth.labels()))
    heard = timeline.merge((turn.start - MARGIN, turn.end + MARGIN) for turn in turns)
    tally.add("words in a turn", words_inside(case.words, heard), sum(word.duration > 0 for word in case.words))
    tally.add("real time", seconds, cpu_seconds)


def voiceprints_of(clips, embed):
    return {name: voiceprint(embed([clip])[0], len(clip) / SAMPLE_RATE) for name, clip in clips.items()}


def score_enrollments(tally, case, speakers, embed):
    truth, found = timeline.activity(case.turns), timeline.activity(speakers.turns)
    for kind, clips in case.enrollments.items():
        voiceprints = voiceprints_of(clips, embed)
        for name, match in identify(speakers, voiceprints).items():
            own, words = truth.get(name, []), [word for word in case.words if word.speaker == name]
            others = timeline.subtract((turn.span for turn in case.turns), own)
            muted = find_muting(speakers, voiceprints[name]).muted
            tally.add(f"{kind}: target's words muted", words_inside(words, muted), len(words))
            tally.add(f"{kind}: target's time muted", shared_seconds(own, muted), timeline.length(own))
            tally.add(f"{kind}: others' time alone muted", shared_seconds(others, muted), timeline.length(others))
            right = max(found, key=lambda key: shared_seconds(own, found[key]), default=None) if own else None
            tally.add(f"{kind}: identified rightly", match == right)


def score_meetings(cases, segmentation, embed):
    tally = Tally()
    for case in cases:
        began = time.process_time()
        speakers = find_speakers([case.recording], segmentation, embed)
        score_turns(tally, case, speakers.turns, time.process_time() - began)
        score_enrollments(tally, case, speakers, embed)
    return tally


def score_clips(args, segmentation, embed):
    """Short clips: a target 10 dB under another reader throughout, that reader alone, and pairs of enrollments."""
    rng, tally, readers = np.random.default_rng(1), Tally(), utterances(args.data, args.split)
    rooms = places(args.data, args.split)[0]

    def speech(name, first, seconds):
        clips = [trimmed(args.data / "speech" / row["path"]) for row in readers[name][first : first + 3]]
        clip = np.resize(np.concatenate(clips), round(seconds * SAMPLE_RATE))
        return SPEECH_LEVEL * clip / clip.std()

    names = list(readers)[:20]
    enrollments = {name: speech(name, 0, 6) for name in names}
    voiceprints = voiceprints_of(enrollments, embed)
    for number in range(100):
        target, other = rng.choice(names, 2, replace=False)
        seconds = rng.uniform(3, 10)
        voices = [speech(name, rng.integers(3, 12), seconds) for name in (target, other)]
        if number % 2:
            room = audio.read(rooms[number % len(rooms)])
            voices = [reverberated(voice, seat(room, rng)).astype(np.float32) for voice in voices]
        clips = {"quiet target": 10 ** (-10 / 20) * voices[0] + voices[1], "stranger alone": voices[1]}
        speeches = find_speech_in_clips(list(clips.values()), segmentation, embed, solo_only=True)
        for kind, found in zip(clips, speeches, strict=True):
            muting = find_muting(speakers_in(found), voiceprints[target])
            tally.add(f"{kind}: clips with anything muted", bool(muting.muted))
        far = elsewhere(voices[0], args.data, args.split, rng)
        for kind, name in (("one person", target), ("two people", other)):
            tally.add(f"{kind}: clearly different", difference([enrollments[name], far], segmentation, embed) > CLEARLY)
    return tally


def score_ami_clips(cases, segmentation, embed):
    """Pairs of one person's spans in two meetings."""
    tally = Tally()
    clips = [item for case in cases for item in case.enrollments["a span"].items()]
    for (name, first), (other, second) in combinations(clips, 2):
        if name == other:
            tally.add("one person: clearly different", difference([first, second], segmentation, embed) > CLEARLY)
    return tally


def sherpa_models(campplus, folder):
    """Our two models as ONNX files with the metadata that sherpa-onnx reads."""
    import onnx

    def write(model, name, **metadata):
        onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        onnx.save(model, folder / name)
        return str(folder / name)

    segmentation = onnx.load(model_files(DEFAULT_SOURCE, "segmentation model", [WEIGHTS_FILE]) / WEIGHTS_FILE)
    sizes = {"window_size": 10 * SAMPLE_RATE, "receptive_field_size": RECEPTIVE_FIELD, "receptive_field_shift": HOP}
    classes = {"num_speakers": 3, "powerset_max_classes": 2, "num_classes": 7}
    exported = folder / "exported.onnx"
    torch.onnx.register_custom_op_symbolic("aten::mT", lambda graph, x: graph.op("Transpose", x, perm_i=[0, 2, 1]), 19)
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {1: "frames"}}}
    torch.onnx.export(campplus.network, (torch.zeros(1, 300, 80),), exported, dynamo=False, opset_version=19, **axes)
    features = {"framework": "3d-speaker", "normalize_samples": 1, "feature_normalize_type": "global-mean"}
    return (
        write(segmentation, "segmentation.onnx", sample_rate=SAMPLE_RATE, **sizes, **classes),
        write(onnx.load(exported), "campplus.onnx", sample_rate=SAMPLE_RATE, output_dim=192, language="en", **features),
    )


def score_sherpa(cases, segmentation, encoder):
    """sherpa-onnx with its defaults. It is told the count, since its threshold would need tuning for the encoder."""
    import sherpa_onnx as sherpa

    tally = Tally()
    for case in cases:
        config = sherpa.OfflineSpeakerDiarizationConfig(
            sherpa.OfflineSpeakerSegmentationModelConfig(
                sherpa.OfflineSpeakerSegmentationPyannoteModelConfig(segmentation)
            ),
            sherpa.SpeakerEmbeddingExtractorConfig(encoder),
            sherpa.FastClusteringConfig(num_clusters=len(timeline.activity(case.turns))),
        )
        diarizer = sherpa.OfflineSpeakerDiarization(config)
        began = time.process_time()
        found = diarizer.process(case.recording).sort_by_start_time()
        turns = [Turn(turn.start, turn.end, str(turn.speaker)) for turn in found]
        score_turns(tally, case, turns, time.process_time() - began)
    return tally


def encoders(campplus):
    """Each as an `Embed`, as extraction runs it."""
    inference = Inference(PS4Extractor.from_pretrained("mini"))
    return {"CAM++": partial(inference.embed, encoder=campplus), "mini": inference.embed}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--campplus", type=Path, required=True, help="the CAM++ weights")
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--meetings", type=int, default=10, help="how many to simulate")
    parser.add_argument("--minutes", type=int, default=10, help="of each")
    parser.add_argument("--first", type=int, default=10, help="the first one's number; 0 to 9 shaped the method")
    parser.add_argument("--save", type=Path, help="a folder for the simulated meetings")
    parser.add_argument("--sherpa", action="store_true", help="measure sherpa-onnx instead")
    args = parser.parse_args()
    torch.set_num_threads(1)
    campplus = SpeakerEncoder.from_pretrained(args.campplus)
    sets = {"AMI": ami_cases(args.data)} if args.split == "test" else {}
    sets["simulated"] = list(simulated_cases(args, args.meetings))
    if args.sherpa:
        with TemporaryDirectory() as folder:
            models = sherpa_models(campplus, Path(folder))
            for name, cases in sets.items():
                score_sherpa(cases, *models).show(f"{name}, sherpa-onnx with CAM++")
        return
    segmentation = Segmentation.from_pretrained()
    for encoder, embed in encoders(campplus).items():
        for name, cases in sets.items():
            score_meetings(cases, segmentation, embed).show(f"{name}, {encoder}")
        if "AMI" in sets:
            score_ami_clips(sets["AMI"], segmentation, embed).show(f"AMI clips, {encoder}")
        score_clips(args, segmentation, embed).show(f"clips, {encoder}")


if __name__ == "__main__":
    main()

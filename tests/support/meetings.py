"""Meetings to build corpora from: made-up turns, stand-in audio, and each annotation format."""

import csv
import hashlib
import json
import random
from pathlib import Path

import numpy as np
import soundfile

from ps4_hf.annotations.timeline import Turn

RATE = 16_000

# Two enrollments for Ann and one for Bob; a run from 20 to 34 s with 8 s of overlap; a run with too little.
TURNS = [
    Turn(0.5, 6.5, "Ann", "good morning to all of you"),
    Turn(7.0, 13.0, "Bob", "thanks for having me here"),
    Turn(13.5, 19.5, "Ann", "let us begin with the budget"),
    Turn(20.0, 30.0, "Ann", "we spent more than we planned"),
    Turn(22.0, 34.0, "Bob", "that is not what I heard"),
    Turn(35.0, 40.0, "Ann", "and one more thing before lunch"),
    Turn(39.0, 42.0, "Bob", "please make it a quick one"),
]


def write_audio(path, seconds=43.0, channels=1, rate=RATE, seed=0):
    """Noise, which differs at every sample and in every channel, so that a clip shows where it came from."""
    path.parent.mkdir(parents=True, exist_ok=True)
    generator, frames = np.random.default_rng(seed), round(seconds * rate)
    with soundfile.SoundFile(path, "w", rate, channels) as file:
        for first in range(0, frames, 1 << 20):
            file.write(generator.integers(-3000, 3000, (min(1 << 20, frames - first), channels), np.int16))
    return path


def conversation(seconds, speakers=4, seed=0):
    """Turns of about as much overlap as a lively meeting, in which every word is unique and timed."""
    generator, turns, time, free = random.Random(seed), [], 0.0, [0.0] * speakers
    while time < seconds:
        speaker = generator.randrange(speakers)
        start = round(max(time, free[speaker] + 0.1), 2)
        edges = [round(start + 0.4 * index, 2) for index in range(generator.randint(2, 32))]
        if edges[-1] > seconds:
            break
        name = f"S{speaker}"
        words = tuple(Turn(a, b, name, f"{name}at{round(100 * a)}") for a, b in zip(edges, edges[1:], strict=False))  # noqa: RUF007
        turns.append(Turn(start, edges[-1], name, " ".join(word.text for word in words), words=words))
        free[speaker] = edges[-1]
        time = max(free) + 0.3 if generator.random() < 0.55 else generator.uniform(start, edges[-1])
    return sorted(turns)


def clock(seconds):
    return f"{int(seconds // 3600):02}:{int(seconds // 60 % 60):02}:{seconds % 60:06.3f}"


def textgrid(turns):
    """The long form, with empty intervals between the turns, as Praat writes it."""
    end, speakers = max(turn.end for turn in turns) + 0.5, list(dict.fromkeys(turn.speaker for turn in turns))
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", f"xmax = {end}"]
    lines += ["tiers? <exists>", f"size = {len(speakers)}", "item []:"]
    for number, speaker in enumerate(speakers, 1):
        intervals, reached = [], 0.0
        for turn in (turn for turn in turns if turn.speaker == speaker):
            intervals += [(reached, turn.start, "")] * (turn.start > reached) + [(turn.start, turn.end, turn.text)]
            reached = turn.end
        intervals.append((reached, end, ""))
        lines += [f"    item [{number}]:", '        class = "IntervalTier"', f'        name = "{speaker}"']
        lines += ["        xmin = 0", f"        xmax = {end}", f"        intervals: size = {len(intervals)}"]
        for index, (first, last, text) in enumerate(intervals, 1):
            quoted = text.replace('"', '""')
            lines += [f"        intervals [{index}]:", f"            xmin = {first}", f"            xmax = {last}"]
            lines.append(f'            text = "{quoted}"')
    return lines


def write_annotation(path, turns=TURNS):
    path.parent.mkdir(parents=True, exist_ok=True)
    name, suffix = path.name.split(".")[0], path.suffix.lower()
    if suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            rows = [[turn.speaker, turn.start, turn.end, turn.text] for turn in turns]
            csv.writer(file).writerows([["speaker", "start", "end", "text"], *rows])
        return path
    lines = {
        ".rttm": lambda: [
            f"SPEAKER {name} 1 {t.start} {t.duration:.3f} <NA> <NA> {t.speaker} <NA> <NA>" for t in turns
        ],
        ".stm": lambda: [f"{name} 1 {t.speaker} {t.start} {t.end} {t.text}" for t in turns],
        ".vtt": lambda: [
            "WEBVTT",
            *(f"\n{clock(t.start)} --> {clock(t.end)}\n<v {t.speaker}>{t.text}</v>" for t in turns),
        ],
        ".srt": lambda: [
            f"{n}\n{clock(t.start)} --> {clock(t.end)}".replace(".", ",") + f"\n{t.speaker}: {t.text}\n"
            for n, t in enumerate(turns, 1)
        ],
        ".txt": lambda: [f"{t.start:.6f}\t{t.end:.6f}\t{t.speaker}: {t.text}" for t in turns],
        ".json": lambda: [
            json.dumps(
                {"segments": [{"start": t.start, "end": t.end, "text": t.text, "speaker": t.speaker} for t in turns]}
            )
        ],
        ".textgrid": lambda: textgrid(turns),
    }[suffix]()
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def write_meeting(folder, name="standup", turns=TURNS, suffix=".csv", **audio):
    write_annotation(Path(folder, name + suffix), turns)
    return write_audio(Path(folder, name + ".wav"), **audio)


def built_rows(corpus, subset="Talks", part="TRAIN"):
    """A built table's rows with their `segments`, read with none of the package's code."""
    folder = Path(corpus, subset, part)
    with (folder / f"{subset}_meta.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    lines = map(json.loads, (folder / "target_activity_segments.jsonl").read_text(encoding="utf-8").splitlines())
    segments = {(line["mixture_utterance"], line["speaker"]): line["segments"] for line in lines}
    return [row | {"segments": segments.get((row["mixture_utterance"], row["speaker"]))} for row in rows]


def assert_clip(path, recording, start, end, channel=None):
    clip, rate = soundfile.read(path)
    truth = soundfile.read(recording, start=round(start * RATE), stop=round(end * RATE), always_2d=True)[0]
    truth = truth.mean(1) if channel is None else truth[:, channel]
    assert rate == RATE and soundfile.info(path).subtype == "PCM_16"
    np.testing.assert_allclose(clip, 0.95 * truth / np.abs(truth).max(), atol=1e-4)


def digests(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def ami_files(meeting):
    people = "".join(
        f'<speaker nxt_agent="{a}" channel="0" global_name="{n}"/>' for a, n in [("A", "FEE1"), ("B", "MEE2")]
    )
    files = {"corpusResources/meetings.xml": f'<root><meeting observation="{meeting}">{people}</meeting></root>'}
    for agent, speaker in [("A", "Ann"), ("B", "Bob")]:
        words, segments = [], ['<segment transcriber_start="42.2" transcriber_end="42.8"/>']  # a laugh
        for turn in (turn for turn in TURNS if turn.speaker == speaker):
            segments.append(f'<segment transcriber_start="{turn.start}" transcriber_end="{turn.end}"/>')
            for index, word in enumerate(turn.text.replace("lunch", "café").split()):
                start, end = turn.start + 0.5 * index, turn.start + 0.5 * index + 0.4
                words.append(f'<w starttime="{start}" endtime="{end}">{word}</w>')
                words += [f'<w starttime="{end}" endtime="{end}" punc="true">.</w>'] * (index == 2)
        files[f"words/{meeting}.{agent}.words.xml"] = f"<root>{''.join(words)}</root>"
        files[f"segments/{meeting}.{agent}.segments.xml"] = f"<root>{''.join(segments)}</root>"
    return {
        name: f'<?xml version="1.0" encoding="ISO-8859-1"?>\n{xml}'.encode("latin-1") for name, xml in files.items()
    }

"""The tables and label files of a part, from its recordings' records."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..annotations import timeline
from ..data import layout
from ..data.layout import Part
from ..io.tables import write_table, write_text
from .cutting import Record


def write_part(corpus: Path, part: Part, records: Sequence[Record]) -> None:
    rows = [row for record in records for row in _rows(part, record)]
    columns = list(layout.COLUMNS)
    if any(row[layout.MODEL_LABELLED] for row in rows):
        columns.append(layout.MODEL_LABELLED)
    write_table(corpus / part.table, columns, ({name: row[name] for name in columns} for row in rows))
    files = sorted(file for record in records for file in record["files"])
    write_table(corpus / part.mapping, ["utterance", "path"], ({"utterance": Path(f).stem, "path": f} for f in files))
    lines = (json.dumps(line, ensure_ascii=False) + "\n" for record in records for line in _activity(part, record))
    write_text(corpus / part.activity, "".join(lines))
    for path, describe in [(part.overlaps, _overlaps), (part.solos, _solos), (part.statistics, _statistics)]:
        write_json(corpus / path, {f"{part.subset}_{record['name']}": describe(record) for record in records})


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, ensure_ascii=False, indent=1) + "\n")


def _duration(mixture: Record) -> float:
    return round(mixture["end"] - mixture["start"], 2)


def _ratio(mixture: Record, speaker: str) -> float:
    return round(timeline.length(mixture["activity"][speaker]) / _duration(mixture), 4)


def _rows(part: Part, record: Record) -> Iterator[dict[str, Any]]:
    for mixture in record["mixtures"]:
        for enrollment, speaker, start, end, _ in mixture["enrollments"]:
            yield {
                "mixture_utterance": mixture["id"],
                "enrolment_speakers_utterance": enrollment,
                "source": part.subset,
                "language": record.get("languages", {}).get(speaker, record["language"]),
                "total_number_of_speaker": len(mixture["activity"]),
                "speaker": speaker,
                "gender": record["genders"].get(speaker, "U"),
                "speaker_ratio": _ratio(mixture, speaker),
                "mixture_ratio": round(mixture["overlap"] / _duration(mixture), 4),
                "enrolment_speakers_duration": round(end - start, 2),
                "mixture_overlap_duration": mixture["overlap"],
                "mixture_duration": _duration(mixture),
                "ground_truth_transcript": mixture["targets"][speaker],
                layout.MODEL_LABELLED: record.get("model_labelled", ""),
            }


def _activity(part: Part, record: Record) -> Iterator[dict[str, Any]]:
    for mixture in record["mixtures"]:
        for speaker in dict.fromkeys(speaker for _, speaker, *_ in mixture["enrollments"]):
            segments = [[round(time - mixture["start"], 2) for time in span] for span in mixture["activity"][speaker]]
            yield {
                "mixture_utterance": mixture["id"],
                "speaker": speaker,
                "mixture_start": mixture["start"],
                "mixture_end": mixture["end"],
                "mixture_duration": _duration(mixture),
                "segments": segments,
                "speech_ratio": _ratio(mixture, speaker),
                "num_segments": len(segments),
                "source": part.subset,
            }


def _overlaps(record: Record) -> list[dict[str, Any]]:
    return [
        {
            "overlap_info": {"overlap_start_time": mixture["start"], "overlap_end_time": mixture["end"]},
            "overlap_segments": [
                {"speaker": speaker, "start_time": start, "end_time": end}
                for speaker, spans in mixture["activity"].items()
                for start, end in spans
            ],
        }
        for mixture in record["mixtures"]
    ]


def _solos(record: Record) -> list[dict[str, Any]]:
    enrollments = (enrollment for mixture in record["mixtures"] for enrollment in mixture["enrollments"])
    used = {(start, end, speaker, words) for _, speaker, start, end, words in enrollments}
    keys = ("start_time", "end_time", "speaker", "transcript")
    return [dict(zip(keys, enrollment, strict=True)) for enrollment in sorted(used)]


def _statistics(record: Record) -> dict[str, float]:
    return {
        "duration": record["seconds"],
        "overlap_duration": record["overlap_seconds"],
        "mixtures": len(record["mixtures"]),
        "mixture_duration": round(sum(map(_duration, record["mixtures"])), 2),
        "mixture_overlap_duration": round(sum(mixture["overlap"] for mixture in record["mixtures"]), 2),
    }

"""A sound track that FFmpeg decodes, to blocks of [frames, channels] on the timeline that a player shows."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

import av
import numpy as np
from av.container import InputContainer

SHORTEST_GAP = 0.1  # seconds; a smaller jump in the timestamps is only their rounding or drift
DURATION_TOLERANCE = 0.5  # seconds by which an intact container may overstate its length
TIMED = ("mov", "matroska", "asf", "flv")  # elsewhere timestamps are made up, or jump without meaning
BARE_STREAMS = ("mp3", "aac")  # these have no container, so tags and padding lie between their frames


def decode(container: InputContainer, track: av.AudioStream, size: int) -> Iterator[np.ndarray]:
    """The whole track at its first rate, about `size` frames at a time."""
    rate, filled = track.rate, 0.0
    # A joined file or a broadcast may change its format on the way, and each run needs a converter of its own.
    runs = groupby(_placed(container, track), lambda x: (x[0], x[1].format.name, x[1].layout.name, x[1].rate))
    for (gaps, *_), run in runs:
        for missing in range(round((gaps - filled) * rate), 0, -size):
            yield np.zeros((min(missing, size), 1), np.float32)
        filled = gaps
        queue, to_float = av.AudioFifo(), av.AudioResampler("flt", rate=rate)
        for _, frame in run:
            if queue.samples >= size:
                yield from _arrays(to_float.resample(queue.read()))
            time, frame.pts = frame.time, None  # the queue refuses timestamps that don't count samples exactly
            queue.write(frame)
        kept = queue.samples - _padding(container, track, frame, time)
        yield from _arrays(to_float.resample(queue.read(kept)) + to_float.resample(None))


def decode_near(container: InputContainer, track: av.AudioStream, seconds: float, size: int) -> np.ndarray:
    """About `size` frames from wherever a seek to this time lands. There may be none."""
    container.seek((container.start_time or 0) + round(seconds * av.time_base))
    to_float = av.AudioResampler("flt", layout=track.layout, rate=track.rate)
    blocks: list[np.ndarray] = []
    for packet in container.demux(track):
        with suppress(av.InvalidDataError):  # a seek may land inside a frame
            for frame in track.decode(packet):
                blocks += _arrays(to_float.resample(frame))
        if sum(map(len, blocks)) >= size:
            break
    return np.concatenate(blocks) if blocks else np.zeros((0, 1), np.float32)


def _arrays(frames: list[av.AudioFrame]) -> Iterator[np.ndarray]:
    return (frame.to_ndarray().reshape(frame.samples, -1) for frame in frames)


def _padding(container: InputContainer, track: av.AudioStream, frame: av.AudioFrame, time: float | None) -> int:
    """The samples with which AAC fills its last frame, if this is it and the container says."""
    if _kind(container) != "mov" or time is None or not (track.duration and track.time_base):
        return 0
    end = float(((track.start_time or 0) + track.duration) * track.time_base)
    padding = frame.samples - round((end - time) * frame.rate)
    return padding if 0 < padding < frame.samples else 0


def _placed(container: InputContainer, track: av.AudioStream) -> Iterator[tuple[float, av.AudioFrame]]:
    """Each frame, with all the seconds missing before it: sound may start after the picture, and calls drop out."""
    timed = _kind(container) in TIMED
    gaps, reached = 0.0, (container.start_time or 0) / av.time_base
    for frame in _frames(container, track):
        if timed and frame.time is not None and (gap := frame.time - reached) >= SHORTEST_GAP:
            gaps, reached = gaps + gap, frame.time
        reached += frame.samples / frame.rate
        yield gaps, frame


def _frames(container: InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
    kind, last_packets, skipped = _kind(container), {}, 0
    for count, packet in enumerate(container.demux()):
        if packet.pts is not None:
            last_packets[packet.stream.index] = packet
        if packet.stream.index == track.index:
            try:
                yield from track.decode(packet)
            except av.InvalidDataError:
                skipped += 1
                if kind not in BARE_STREAMS or skipped > 2 + count // 100:  # more than tags can explain
                    raise
    # Elsewhere the length is a guess from the bit rate. An MP3 states it in the header that also sets its start,
    # unless something was appended to it.
    is_stated = kind in ("mov", "matroska", "avi") or (kind == "mp3" and track.start_time and not skipped)
    if container.duration and is_stated:
        ends = [float(((p.pts or 0) + (p.duration or 0)) * p.time_base) for p in last_packets.values()]
        reached, stated = max(ends, default=0.0), container.duration / av.time_base
        if reached < stated - DURATION_TOLERANCE:
            raise ValueError(f"the file is truncated: it holds {reached:.1f} s of the {stated:.1f} s that it states")


def _kind(container: InputContainer) -> str:
    return container.format.name.split(",")[0]

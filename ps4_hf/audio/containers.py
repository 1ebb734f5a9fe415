"""A sound track that FFmpeg decodes, to blocks of [frames, channels] on the timeline that a player shows."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

SHORTEST_GAP = 0.1  # seconds; a smaller jump in the timestamps is only their rounding or drift
DURATION_TOLERANCE = 0.5  # seconds by which an intact container may overstate its length
TIMED = ("mov", "matroska", "asf", "flv")  # elsewhere timestamps are made up, or jump without meaning
BARE_STREAMS = ("mp3", "aac")  # these have no container, so tags and padding lie between their frames


class PlacedFrame(NamedTuple):
    frame: av.AudioFrame
    missing_seconds: float  # all that the gaps before it add up to

    def run(self) -> tuple[float, str, str, int]:
        """The same for successive frames with no gap and no change of format between them."""
        return self.missing_seconds, self.frame.format.name, self.frame.layout.name, self.frame.rate


def decode(container: InputContainer, track: av.AudioStream, size: int) -> Iterator[np.ndarray]:
    """The whole track at its first rate, about `size` frames at a time."""
    rate, filled_seconds = track.rate, 0.0
    # A joined file or a broadcast may change its format on the way, and each run needs a converter of its own.
    for (missing_seconds, *_), run in groupby(_placed(container, track), PlacedFrame.run):
        for missing in range(round((missing_seconds - filled_seconds) * rate), 0, -size):
            yield np.zeros((min(missing, size), 1), np.float32)
        filled_seconds = missing_seconds
        queue, to_float = av.AudioFifo(), av.AudioResampler("flt", rate=rate)
        for frame, _ in run:
            if queue.samples >= size:
                yield from _arrays(to_float.resample(queue.read()))
            time = frame.time
            frame.pts = None  # the queue refuses timestamps that don't count samples exactly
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


def _placed(container: InputContainer, track: av.AudioStream) -> Iterator[PlacedFrame]:
    """Sound may start after the picture, and calls drop out."""
    is_timed = _kind(container) in TIMED
    missing_seconds = 0.0
    reached = (container.start_time or 0) / av.time_base
    for frame in _frames(container, track):
        if is_timed and frame.time is not None and frame.time - reached >= SHORTEST_GAP:
            missing_seconds += frame.time - reached
            reached = frame.time
        reached += frame.samples / frame.rate
        yield PlacedFrame(frame, missing_seconds)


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

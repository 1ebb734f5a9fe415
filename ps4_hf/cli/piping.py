"""`ps4 extract` with `-` as its input, which is extracted live, or as its output."""

import io
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from .. import audio
from ..audio import Samples
from ..audio.pipes import PipedAudio, read_pipe, wav_header
from ..audio.reading import naming_errors
from ..extraction.enrollment import span_of
from ..extraction.latency import check_latency
from ..extraction.options import Options
from ..io.files import check_output
from .errors import USER_ERRORS
from .options import PIPE
from .startup import ExtractionModels
from .targets import Targets

if TYPE_CHECKING:
    from ..extraction.live import VoiceStream

STDIN = "standard input"
SLACK_SECONDS = 1.0  # a backlog may pass the latency by this much, as after a slow first window

Write: TypeAlias = Callable[[Samples], None]


def check(inputs: Sequence[Path], output: Path, targets: Targets, flags: Mapping[str, object]) -> None:
    """Refuse what a pipe can't do. `flags` are the values of those that it doesn't take."""
    is_live = PIPE in inputs
    subject = f"- ({STDIN})" if is_live else "-o - (standard output)"
    remedy = "give a file as the input" if is_live else "name a folder with -o"
    if len(inputs) > 1 or inputs[0].is_dir():
        raise ValueError(f"{subject} is for one recording, so give only one input, and no folder")
    for flag, value in flags.items():
        if value:
            raise ValueError(f"{subject} can't be used with {flag}; leave that out, or {remedy}")
    if not targets.is_one or (is_live and not targets.pieces):
        raise ValueError(f"{subject} is for one person's voice; say whose with --enroll FILE, or {remedy}")
    if output == PIPE and sys.stdout.isatty():
        raise ValueError("the voice would go to the terminal; pipe it to a player (| ffplay -), or name a file with -o")


def extract_to_stdout(
    recording: Path, targets: Targets, options: Options, load: Callable[[], ExtractionModels]
) -> None:
    """Write a file's voice as it is computed. It is the same as in an output file."""
    info, turns = targets.check_recording(recording, options)
    models = load()
    from ..extraction.targets import Request
    from ..extraction.tracks import extract_many
    from .saving import print_notes, summary

    request = Request(recording, targets.enrollment, turns, targets.speaker)
    extraction = next(extract_many(models.extractor, [request], replace(options, verifier=models.verifier)))
    (name,) = extraction.speakers()
    write = _stdout_writer(extraction.sampling_rate)
    for block in extraction.blocks():
        voice, _ = block[name]
        write(voice)
    print(f"{recording}: {summary(info, extraction, name)}", file=sys.stderr)
    print_notes(recording, extraction)


def extract_live(
    output: Path,
    targets: Targets,
    options: Options,
    latency: float,
    overwrite: bool,
    load: Callable[[], ExtractionModels],
) -> None:
    """Extract from standard input as it arrives."""
    check_latency(latency)
    _check_input(targets)
    if output != PIPE:
        _check_file(output, targets, overwrite)
    with read_pipe(cast(io.BufferedReader, sys.stdin.buffer), STDIN) as piped:
        if options.channel and options.channel > piped.channels:
            raise ValueError(f"{STDIN}: there is no channel {options.channel}; it has {piped.channels}")
        model = load().extractor
        from ..extraction.live import VoiceStream

        options = replace(options, sampling_rate=piped.rate)
        stream = VoiceStream(model, targets.pieces, latency, channels_first=False, options=options)
        relay = Relay(piped, stream, latency)
        if output == PIPE:
            relay.run(_stdout_writer(stream.sampling_rate))
        else:
            _record(relay, output, overwrite)


def _check_input(targets: Targets) -> None:
    for piece in targets.pieces:
        if span_of(piece):
            raise ValueError(f"--enroll {piece}: {STDIN} is heard only once, so give a clip in place of a time")
    if sys.stdin is None or sys.stdin.isatty():
        raise ValueError(f"nothing is piped into {STDIN}; give it sound, as in ffmpeg ... -f wav - | ps4 extract - ...")


def _check_file(output: Path, targets: Targets, overwrite: bool) -> None:
    audio.format_for(output)
    inputs = [os.fstat(sys.stdin.fileno()), *(clip.stat() for clip in targets.clips)]
    if output.exists() and any(os.path.samestat(output.stat(), status) for status in inputs):
        raise ValueError(f"{output}: this is one of the inputs; choose another output with -o")
    check_output(output, overwrite)


class Relay:
    """Passes sound from a pipe through a stream, and says once if that can't keep up with a live source."""

    def __init__(self, piped: PipedAudio, stream: "VoiceStream", latency: float) -> None:
        self.piped, self.stream, self.latency = piped, stream, latency
        self.seconds = 0.0  # of sound so far
        self._backlog = 0.0  # seconds that a live source would be ahead; waiting for a pipe doesn't count
        self._has_warned = False

    def run(self, write: Write) -> None:
        print(f"Extracting live, with a latency of {self.latency:g} s", file=sys.stderr)
        for block in self.piped.blocks:
            started = time.perf_counter()
            with naming_errors(f"{STDIN}, after {audio.clock(self.seconds)}"):
                voice = self.stream.push(block)
            self._count(sound=len(block) / self.piped.rate, work=time.perf_counter() - started)
            write(voice)
        if not self.seconds:
            raise ValueError(f"{STDIN}: there is no audio in it")
        write(self.stream.flush())

    def _count(self, sound: float, work: float) -> None:
        self.seconds += sound
        self._backlog = max(0.0, self._backlog + work - sound)
        if self._backlog > self.latency + SLACK_SECONDS and not self._has_warned:
            self._has_warned = True
            advice = "raise --latency, or use a GPU or a smaller --model"
            print(f"Can't keep up with live sound: the voice is {self._backlog:.0f} s late; {advice}", file=sys.stderr)


def _record(relay: Relay, output: Path, overwrite: bool) -> None:
    """The input can't be read again, and Ctrl-C is how a recording is stopped. So the file is kept however it ends."""
    ending = None
    with audio.writer(output, relay.stream.sampling_rate, overwrite=overwrite) as write:
        try:
            relay.run(write)
        except (KeyboardInterrupt, SystemExit, *USER_ERRORS) as error:
            if not relay.seconds:
                raise
            ending = error
            write(relay.stream.flush())
    print(f"{output}: the voice in {relay.seconds:.1f} s")
    if ending:
        raise ending


def _stdout_writer(rate: int) -> Write:
    """Start a WAV stream on standard output, and return a function that appends samples to it."""

    def write(samples: Samples) -> None:
        sys.stdout.buffer.write(samples.astype("<f4").tobytes())
        sys.stdout.buffer.flush()

    sys.stdout.buffer.write(wav_header(rate))
    return write

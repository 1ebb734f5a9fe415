"""Extraction while the sound arrives.

The network reads its input in both directions and has no state to carry over. So it runs again and again on a window
of the last few seconds, and only the newest part of each output is used:

    |----------- context -----------|---- step ----|---- held back ----|   the window
                                    |-- returned --|                   ^ the newest sample

What is held back has too little after it to be trusted. The next window computes it again, and fades over from it.
Windows end at fixed positions and are resampled one by one, so neither the chunks nor a resampler add any delay.
"""

import math

import numpy as np
import soxr

from .. import audio
from ..audio import SAMPLE_RATE, Samples
from ..audio.chunks import Chunk, ChunkConverter
from ..audio.reading import MAX_CHANNELS, check_rate
from ..model.network import PS4Network
from .enrollment import Enrollment
from .inference import Inference
from .latency import check_latency
from .level import at_own_level
from .options import Options
from .people import encode_enrollment
from .spans import without_offset

CONTEXT_SECONDS = 3.0  # with mini, 1 s is 0.6 dB worse; 7 s takes twice as long and is hardly better in overlaps


class VoiceStream:
    """One person's voice out of sound that arrives in chunks. `PS4Extractor.stream` makes one.

    Attributes:
        sampling_rate: That of the voice.
    """

    def __init__(
        self, model: PS4Network, enrollment: Enrollment, latency: float, channels_first: bool | None, options: Options
    ) -> None:
        check_latency(latency)
        if options.rest or options.track or options.num_speakers:
            raise ValueError("a stream gives one person's voice, so it takes no `rest`, `track` or `num_speakers`")
        check_rate(options.sampling_rate)
        self._input_rate = int(options.sampling_rate or SAMPLE_RATE)
        self.sampling_rate = self._input_rate if options.keep_rate else SAMPLE_RATE
        self._converter = ChunkConverter(channels_first, options.channel)
        self._inference = Inference(model, options.precision)
        self._speaker = encode_enrollment(self._inference, enrollment, options)
        self._usual_gain = self._inference.usual_gain

        # Input is counted in frames, and the voice in samples. A frame waits for a step at most, and is then held back.
        self._step_frames = round(latency / 2 * self._input_rate)
        self._window_frames = round((CONTEXT_SECONDS + latency) * self._input_rate)
        held_seconds = latency - self._step_frames / self._input_rate
        self._held_samples = math.floor(held_seconds * self.sampling_rate) - 1  # one less, for the resampler's rounding
        # A window starts at a multiple of this, where a frame and a sample of the voice coincide.
        self._grid_frames = self._input_rate // math.gcd(self._input_rate, self.sampling_rate)
        self._restart()

    def push(self, chunk: Chunk) -> Samples:
        """Add the next chunk, and return the samples of the voice that are ready, which may be none.

        Raises:
            ValueError: The chunk is bad. None of it is taken, and the stream can go on.
        """
        frames = self._converter.convert(chunk)
        if len(frames):
            self._input.append(frames)
            self._received += len(frames)
        self._run_due_windows()
        return self._take_ready()

    def flush(self) -> Samples:
        """Return the remainder, which makes the voice as long as the input. A later `push` starts a new input."""
        self._run_due_windows()
        if self._received:
            self._run_window(self._received, held_samples=0)
        remainder = self._take_ready()
        self._restart()
        return remainder

    def _restart(self) -> None:
        self._input: list[Samples] = []  # [frames, channels] each: from the last window's start to the newest frame
        self._received = 0  # frames
        self._window_end = 0  # the frame at which the last window ended
        self._finished = 0  # samples
        self._held = np.zeros(0, np.float32)  # the last window's samples after those
        self._ready: list[Samples] = []  # finished, but not yet returned

    def _take_ready(self) -> Samples:
        voice = np.concatenate([np.zeros(0, np.float32), *self._ready])
        self._ready = []
        return voice

    def _run_due_windows(self) -> None:
        """One at a time: in a batch they would be rounded differently, and the result would depend on the chunks."""
        while self._received >= self._window_end + self._step_frames:
            self._run_window(self._window_end + self._step_frames, self._held_samples)

    def _run_window(self, end: int, held_samples: int) -> None:
        start = max(0, end - self._window_frames)
        start -= start % self._grid_frames
        stored = self._input[0] if len(self._input) == 1 else np.concatenate(self._input)
        self._input = [stored[start - self._received :]]
        voice = self._voice_in(self._input[0][: end - start])

        new = voice[self._finished - self._samples_in(start) :]
        fading = self._held[: len(self._held) // 2]  # the later half lay too near its window's end
        fade = np.sin(np.linspace(0, np.pi / 2, len(fading), dtype=np.float32)) ** 2
        new[: len(fading)] = fading + fade * (new[: len(fading)] - fading)

        finished, self._held = np.split(new, [max(0, len(new) - held_samples)])
        self._ready.append(finished.copy())  # a view would keep the whole window in memory
        self._finished += len(finished)
        self._window_end = end

    def _voice_in(self, window: Samples) -> Samples:
        """[frames, channels] of input to the voice in it, at its own level and at `sampling_rate`."""
        missing = max(0, MAX_CHANNELS - len(window))  # with fewer frames, the channels could be taken for them
        mixture = audio.read(np.pad(window, ((0, missing), (0, 0))), self._input_rate)
        length = self._samples_in(len(window))
        if not np.ptp(mixture):
            return np.zeros(length, np.float32)
        mixture = without_offset(mixture)
        (output,) = self._inference.separate([mixture], [self._speaker])
        if not np.isfinite(output).all():
            raise ValueError("the model's output is not finite; check its weights, or use float32")
        voice = at_own_level(output, mixture, self._usual_gain)
        if self.sampling_rate != SAMPLE_RATE:
            # The trip through 16 kHz may round the length down, and interpolation can overshoot a peak.
            voice = soxr.resample(np.pad(voice, (0, SAMPLE_RATE // 100)), SAMPLE_RATE, self.sampling_rate).clip(-1, 1)
        return voice[:length]

    def _samples_in(self, frames: int) -> int:
        """Rounded half up, as the resampler does."""
        return (2 * frames * self.sampling_rate + self._input_rate) // (2 * self._input_rate)

"""Times DNSMOS against Microsoft's scorer, and `ps4 evaluate` against a loop that scores one pair at a time.

    python benchmarks/evaluation.py SPEECH [--speaker-model ID] [--vad-model ID]

SPEECH is a folder of single speakers' clips, as for training. Microsoft's scorer needs librosa.
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

import datasets
import numpy as np
import torch
import transformers

from ps4_hf import audio
from ps4_hf.data import layout
from ps4_hf.data.speech import speaker_clips
from ps4_hf.evaluation import scoring_models, text
from ps4_hf.evaluation.pairs import load_benchmark
from ps4_hf.evaluation.run import evaluate
from ps4_hf.evaluation.signals import at_peak
from ps4_hf.evaluation.timing import timing_scores
from ps4_hf.io.extras import require
from ps4_hf.io.tables import write_table
from ps4_hf.teachers import speaker, vad
from ps4_hf.teachers.dnsmos import Dnsmos
from ps4_hf.teachers.recognizers import load_recognizer

RATE = audio.SAMPLE_RATE
QUALITY = ("sig", "bak", "ovrl", "p808")
ENROLLMENTS = 2  # for each of a mixture's two speakers: four pairs a mixture, where REAL-T DEV has 3.8


def write_corpus(speech, folder, outputs, mixtures):
    """Mixtures of 15 to 30 s, and outputs in which the other voice is about 20 dB down."""
    voices = [clips for clips in speaker_clips(speech).values() if len(clips) >= 12]
    if len(voices) < 2:
        raise SystemExit(f"{speech}: two speakers need twelve clips each")
    part, rows, labels, random = layout.built_part("Simulated"), [], [], np.random.default_rng(0)
    for number, seconds in enumerate(np.linspace(15, 30, 2 * mixtures + 1)[1::2].round()):
        mixture = layout.mixture_id(part.subset, f"r{number}", 0, seconds)
        spans, tracks = [(0, 0.7 * seconds), (0.3 * seconds, seconds)], np.zeros((2, int(seconds * RATE)), np.float32)
        chosen = [voices[index] for index in random.choice(len(voices), 2, replace=False)]
        for track, clips, (start, end) in zip(tracks, chosen, spans, strict=True):
            stretch = track[int(start * RATE) : int(end * RATE)]
            spoken = np.concatenate([audio.read(path) for path in clips[ENROLLMENTS:12]])
            stretch[:] = np.resize(spoken / spoken.std(), len(stretch))
        audio.write(folder / part.path(layout.audio_file(layout.MIXTURES, mixture)), at_peak(tracks.sum(0)))
        for who, clips in enumerate(chosen):
            labels.append({"mixture_utterance": mixture, "speaker": who, "segments": [spans[who]]})
            for take in range(ENROLLMENTS):
                enrollment = f"r{number}_{who}_{take}"
                path = folder / part.path(layout.audio_file(layout.ENROLLMENTS, enrollment))
                audio.write(path, audio.read(clips[take]))
                output = at_peak(tracks[who] + np.float32(random.uniform(0.05, 0.15)) * tracks[1 - who])
                audio.write(outputs / f"{mixture}-{enrollment}.wav", output, subtype="PCM_16")
                ids = {"mixture_utterance": mixture, "enrolment_speakers_utterance": enrollment, "speaker": who}
                rows.append({**ids, "language": "en", "ground_truth_transcript": "the time does not depend on these"})
    write_table(folder / part.table, list(layout.COLUMNS), rows)
    (folder / part.activity).write_text("".join(json.dumps(label) + "\n" for label in labels))


def microsofts_scorer():
    """Their class, with as many threads as torch has."""
    onnxruntime, microsoft = require("onnxruntime", "evaluate"), require("speechmos.dnsmos", "evaluate")
    models = Path(microsoft.__file__).with_name("dnsmos_models")
    paths = [str(models / name) for name in ("sig_bak_ovr.onnx", "model_v8.onnx")]
    scorer, options = microsoft.DNSMOS(*paths), onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    scorer.onnx_sess, scorer.p808_onnx_sess = (onnxruntime.InferenceSession(path, options) for path in paths)

    def score(samples):
        scores = scorer(samples, RATE, False)
        return {name: float(scores[f"{name}_mos"]) for name in QUALITY}

    return score


def timed(clock, function, *arguments, **options):
    start = clock()
    result = function(*arguments, **options)
    return clock() - start, result


def compare_dnsmos(sound, clock):
    theirs, model = microsofts_scorer(), Dnsmos()
    theirs(sound[:RATE]), scoring_models.quality(model, sound[:RATE])  # librosa compiles on its first call
    for seconds in (15, 20, 30):
        clip = np.resize(sound, seconds * RATE)
        slow, wanted = min((timed(clock, theirs, clip) for _ in range(2)), key=lambda run: run[0])
        fast, got = min((timed(clock, scoring_models.quality, model, clip) for _ in range(2)), key=lambda run: run[0])
        error = max(abs(got[name] - wanted[name]) for name in QUALITY)
        print(f"DNSMOS, {seconds} s: Microsoft {slow:.2f} s, ours {fast:.2f} s: {slow / fast:.1f}x, within {error:.0e}")


def plain_loop(pairs, outputs, options, clock):
    """Each pair's scores, and the time spent on the mixture's row beyond its SIM, which the official scorer omits."""
    whisper, quality = load_recognizer(options.asr_model), microsofts_scorer()
    encoder = speaker.SpeakerEncoder.from_pretrained(options.speaker_model)
    detector = vad.FireRedVad.from_pretrained(options.vad_model)

    def score(clip, pair):
        inputs = whisper.processor(clip, sampling_rate=RATE, return_attention_mask=True, return_tensors="pt")
        tokens = whisper.model.generate(**inputs, language=pair.language, task="transcribe", return_timestamps=True)
        recognized = whisper.processor.batch_decode(tokens, skip_special_tokens=True)[0]
        rate = text.token_error_rate(recognized, pair.transcript, pair.language)
        timing = timing_scores(scoring_models.speech(detector, clip), pair.segments, pair.seconds)
        return {"ter": rate, **quality(clip), **timing}

    rows, extra = [], 0.0
    for pair in pairs:
        clips = [audio.read(path) for path in (outputs / f"{pair.name}.wav", pair.mixture, pair.enrollment)]
        output, mixture, enrollment = (scoring_models.embedding(encoder, clip) for clip in clips)
        similarities = {
            "sim": scoring_models.cosine(output, enrollment),
            "sim_mixture": scoring_models.cosine(mixture, enrollment),
        }
        rows.append({**score(clips[0], pair), **similarities})
        extra += timed(clock, score, clips[1], pair)[0]
    return rows, extra


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("speech")
    parser.add_argument("--mixtures", type=int, default=2)
    parser.add_argument("--asr-model", default="openai/whisper-base", help="a multilingual Whisper")
    parser.add_argument("--speaker-model", default=speaker.default_source("en"))
    parser.add_argument("--vad-model", default=vad.DEFAULT_SOURCE)
    parser.add_argument("--cpu-time", action="store_true", help="count CPU time, for a machine that is busy")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    transformers.logging.set_verbosity_error(), transformers.logging.disable_progress_bar()
    datasets.disable_progress_bars()
    with tempfile.TemporaryDirectory() as temporary:
        corpus, outputs, results = (Path(temporary, name) for name in ("corpus", "outputs", "results"))
        write_corpus(options.speech, corpus, outputs, options.mixtures)
        pairs = load_benchmark(corpus, (), None, None).pairs
        print(f"{torch.get_num_threads()} threads, {len(pairs)} pairs, {options.asr_model}")
        compare_dnsmos(audio.read(pairs[0].mixture), clock)

        load_recognizer(options.asr_model)  # so that neither side pays for the download
        models = {name: getattr(options, name) for name in ("asr_model", "speaker_model", "vad_model")}
        run = {"outputs": outputs, "metrics": "ter,sim,dnsmos,timing", "device": "cpu", **models}
        fast, _ = timed(clock, evaluate, corpus, results, **run)
        again, _ = timed(clock, evaluate, corpus, results, **run)
        slow, (wanted, extra) = timed(clock, plain_loop, pairs, outputs, options, clock)
        with (results / "scores.csv").open(encoding="utf-8") as file:
            rows = zip(csv.DictReader(file), wanted, strict=True)
            error = max(abs(float(row[name]) - value) for row, scores in rows for name, value in scores.items())
    print(f"Whole run: loop {slow:.1f} s, ours {fast:.1f} s: {slow / fast:.1f}x, within {error:.0e}")
    print(f"Against a loop that skips the mixture's row ({slow - extra:.1f} s): {(slow - extra) / fast:.1f}x")
    print(f"Resuming a finished run: {again:.1f} s")


if __name__ == "__main__":
    main()

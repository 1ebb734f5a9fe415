"""Everything on a GPU, with no download: `make gpu`.

Each test is also rehearsed on the CPU, with the CUDA backend in the place of the CPU's. That checks the logic and the
tests themselves, but none of cuDNN, the streams or float16.
"""

import json
import shutil
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from support import standins
from support.corpora import write_real_ps4
from support.models import KINDS, RATE, agreement, noise, output_and_gradient, tiny_model
from support.training_runs import SMALL, arguments, inputs, no_plot, weights  # noqa: F401
from torch.utils._python_dispatch import TorchDispatchMode

from ps4_hf import PS4Extractor, audio, pipeline
from ps4_hf.backends import choice, cuda
from ps4_hf.backends.precision import resolve_precision
from ps4_hf.cli import app
from ps4_hf.extraction import people
from ps4_hf.extraction.inference import Inference
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.training.batches import Batch
from ps4_hf.training.learner import Learner, load_model
from ps4_hf.training.loop import make_accelerator, train
from ps4_hf.training.objective import Objective
from ps4_hf.training.optimization import Stepper, training_dtype
from ps4_hf.training.parsing import parse_arguments
from ps4_hf.training.rows import read_rows
from ps4_hf.training.supervised.task import SupervisedTask
from ps4_hf.training.tally import Tally
from ps4_hf.training.task import Share

# ruff: noqa: F811

HAS_GPU = torch.cuda.is_available()
LENGTHS = [1777, 5000, 3001]


@pytest.fixture(
    params=[
        pytest.param("cuda", id="gpu", marks=pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA device")),
        pytest.param("cpu", id="rehearsal", marks=pytest.mark.skipif(HAS_GPU, reason="the real thing runs")),
    ]
)
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(choice, "CpuBackend", cuda.CudaBackend)
        monkeypatch.setattr(cuda, "free_bytes", lambda _: 7 << 30)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # so that float32 is float32
    monkeypatch.setattr(people, "_segmentation_on", lambda device: standins.talkative_segmentation().to(device))
    yield torch.device(request.param)
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="module")
def teachers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teachers")
    whisper, resnet = standins.write_whisper(folder / "whisper", "toy"), standins.write_resnet(folder / "avg_model")
    return {"whisper_model": whisper, "speaker_model": resnet, "ce_weight": 1, "sim_weight": 0.5, "dnsmos_weight": 0.3}


@pytest.mark.parametrize("variant", KINDS)
@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_outputs_and_gradients_equal_the_cpus(device, variant, lengths, monkeypatch):
    monkeypatch.setattr(cuda, "BAND_PIECE_STEPS", 100)
    model, mixture, enrollment = tiny_model(**KINDS[variant]), noise(3, 5000), noise(3, 5000, seed=1)
    expected, expected_gradient = output_and_gradient(model, model(mixture, enrollment, lengths, lengths).waveform)
    model, mixture = model.to(device), mixture.to(device)
    speaker = model.encode_speaker(enrollment.to(device), lengths)
    with torch.inference_mode():
        assert agreement(choice.choose_backend(model, torch.float32)(mixture, speaker, lengths).cpu(), expected) > 80
    for mode in ("store", "recompute"):
        waveform = choice.choose_backend(model, torch.float32, mode)(mixture, speaker, lengths)
        assert agreement(output_and_gradient(model, waveform)[1], expected_gradient) > 60


def test_the_default_precision_at_the_released_size(device):
    """Up to four rows take cuDNN's persistent kernel, and more its usual one."""
    seconds = [9, 8.3, 7.7, 7, 6.6, 6] if HAS_GPU else [0.3, 0.2]
    model = standins.seeded_ps4().to(device)
    mixtures, enrollments = zip(*(standins.overlap(one, shift + 9) for shift, one in enumerate(seconds)), strict=True)
    exact = [model.separate(*pair, "float32") for pair in zip(mixtures, enrollments, strict=True)]
    for batch_size in (1, 4, None) if HAS_GPU else [None]:
        inference = Inference(model, batch_size=batch_size)
        assert min(map(agreement, inference.separate(mixtures, inference.enroll(enrollments)), exact)) > 35


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_weights_of_any_dtype(device, dtype):
    inputs = noise(4000).numpy(), noise(3000, seed=1).numpy()
    exact, model = tiny_model().separate(*inputs, "float32"), tiny_model().to(device, dtype)
    for precision in ["auto", "float32", *(["bfloat16"] if HAS_GPU and torch.cuda.is_bf16_supported(False) else [])]:
        assert agreement(model.separate(*inputs, precision), exact) > 20


def test_the_batch_follows_the_free_memory(device, monkeypatch):
    model, windows = standins.seeded_ps4().to(device), []
    for gigabytes in (7, 23, 79):
        monkeypatch.setattr(cuda, "free_bytes", lambda _, free=gigabytes << 30: free)
        windows.append(cuda.CudaBackend(model, torch.float16).batch_samples() // (30 * RATE))
    assert 2 <= windows[0] < windows[1] < windows[2] < 2**31 / (3751 * 32 * 1024)  # cuDNN counts the gates in 32 bits


def test_a_batch_that_does_not_fit_is_halved(device, monkeypatch):
    inference, clips = Inference(tiny_model().to(device), "float32"), list(noise(5, 4000).numpy())
    speakers, call = inference.enroll(clips), cuda.CudaBackend.__call__
    expected = inference.separate(clips, speakers)

    def with_room_for(rows):
        def limited(self, mixture, *rest):
            if len(mixture) > rows:
                raise torch.OutOfMemoryError
            return call(self, mixture, *rest)

        return limited

    monkeypatch.setattr(cuda.CudaBackend, "__call__", with_room_for(2))
    assert agreement(inference.separate(clips, speakers), expected) > 80
    monkeypatch.setattr(cuda.CudaBackend, "__call__", with_room_for(0))
    with pytest.raises(OSError, match="too little free memory"):
        inference.separate(clips, speakers)


@pytest.mark.skipif(not HAS_GPU, reason="needs a CUDA device")
def test_gpu_of_8_gb_is_enough(monkeypatch):
    monkeypatch.setattr(cuda, "free_bytes", lambda _: 7 << 30)
    model = standins.seeded_ps4().cuda()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    assert model.extract(*standins.overlap(300), mute=False).any()
    assert torch.cuda.max_memory_reserved() < 7 << 30


def test_many_recordings_through_the_pipeline(device):
    rows = [dict(zip(("mixture", "enrollment"), standins.overlap(3 + 7 * n, n), strict=True)) for n in range(6)]
    expected = [tiny_model().extract(*row.values(), precision="float32") for row in rows]
    results = pipeline(model=tiny_model(), device=device, precision="float32", batch_size=1)(rows)
    assert min(agreement(result["audio"], voice) for result, voice in zip(results, expected, strict=True)) > 60


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_training_resumes(device, arguments, teachers, no_plot, lora_rank):
    losses = teachers if HAS_GPU else {}  # the rehearsal of the teachers is below
    settings = {**losses, "precision": "auto", "lora_rank": lora_rank, "max_steps": 4, "save_steps": 2}
    whole, resumed = arguments("whole", **settings), arguments("resumed", **settings)
    progress = train(whole)
    shutil.copytree(Path(whole.output_dir, "checkpoint-2"), Path(resumed.output_dir, "checkpoint-2"))
    train(resumed)
    names = (whole.model_name_or_path, whole.output_dir, resumed.output_dir)
    start, first, second = (
        torch.nn.utils.parameters_to_vector(PS4Extractor.from_pretrained(name).parameters()).detach() for name in names
    )
    assert not progress.skipped and (first != start).any()
    assert agreement(second - start, first - start) > 20


def test_the_losses_gradient_in_the_default_precision(device, arguments, teachers):
    args = arguments(**teachers | {"dnsmos_weight": 0.3 * HAS_GPU}, precision="auto")
    every = read_rows(args.dataset_name, [], "train")
    rows, slopes = [every[0], every[1].within(0.4, 0.4), every[-1]], []
    for place, dtype in ((torch.device("cpu"), torch.float32), (device, resolve_precision("auto", device))):
        learner = Learner(load_model(args), args, dtype).to(place).train()
        loss = Objective.load(args, ["en", "zh"], place, dtype).loss(Batch.read(rows, place), learner, Tally())
        found = torch.autograd.grad(1024 * loss, list(learner.model.separator.parameters()))
        slopes.append(torch.cat([slope.flatten() for slope in found]).cpu().double())
    assert torch.cosine_similarity(*slopes, dim=0) > 0.9


@contextmanager
def counting_reads(monkeypatch):
    """Collects each operation that must wait for a device, because the host needs a value or a shape from it."""
    reads = []
    waiting = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "unique", "repeat_interleave.Tensor")

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if str(function).removeprefix("aten.").startswith(waiting):
                reads.append(str(function))
            return function(*args, **kwargs or {})

    tolist = torch.Tensor.tolist
    with monkeypatch.context() as patch, Watching():
        patch.setattr(torch.Tensor, "tolist", lambda tensor: reads.append("tolist") or tolist(tensor))
        yield reads


def test_a_step_waits_for_the_device_once(device, arguments, teachers, monkeypatch):
    args = arguments(**teachers, precision="auto")
    accelerator, every = make_accelerator(args), read_rows(args.dataset_name, [], "train")
    dtype, batch = training_dtype(args, device), Batch.read([every[0].within(0.6, 1), every[-1]], accelerator.device)
    objective = Objective.load(args, ["en", "zh"], accelerator.device, dtype)
    objective.rows_at_once = 2
    stepper = Stepper(accelerator, Learner(load_model(args), args, dtype), args)
    losses = [partial(objective.loss, batch)]
    if HAS_GPU:
        stepper.step(losses, 1e-3)  # cuDNN and the loss scale start up
        with pytest.warns(UserWarning, match="synchronizing") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            stepper.step(losses, 1e-3)
            torch.cuda.set_sync_debug_mode("default")
        assert sum("called a synchronizing" in str(warning.message) for warning in caught) == 1
    with counting_reads(monkeypatch) as reads:
        tally = stepper.step(losses, 1e-3)
    assert reads == ["tolist"] and set(tally.sums) >= {"ce", "sim", "vad", "dnsmos"}


def test_a_supervised_step_simulates_the_cpus_scenes_and_waits_once(device, monkeypatch):
    flags = {"config": "small", "speech_folder": VOICES_FOLDER, "batch_size": 2, "speaker_pretraining_steps": 0}
    flags |= (
        {}
        if HAS_GPU
        else {"mixture_seconds": 0.3, "model_config": json.dumps(SMALL | {"freeze_speaker_encoder": False})}
    )
    args = parse_arguments([f"--{key}={value}" for key, value in flags.items()])
    accelerator, model = make_accelerator(args), load_model(args)
    reference, task = (
        SupervisedTask(args, Share(place), model.config) for place in (torch.device("cpu"), accelerator.device)
    )
    stepper = Stepper(accelerator, Learner(model, args, training_dtype(args, device), task.classifier), args)
    with counting_reads(monkeypatch) as reads:
        (batch,) = task.batches(0)
        tally = stepper.step([partial(task.loss, batch)], 1e-3)
    assert reads == ["tolist"] and set(tally.sums) >= {"snr", "spectrum", "speaker_id"}
    assert agreement(batch.mixture.cpu(), reference.batches(0)[0].mixture) > 40


def test_every_command(device, teachers, tmp_path, monkeypatch):
    def ps4(line):
        assert not app(line.split(), prog_name="ps4", standalone_mode=False)

    monkeypatch.chdir(tmp_path)
    mixture, enrollment = standins.overlap(4)
    audio.write("mix.wav", mixture)
    audio.write("john.wav", enrollment)
    whisper, resnet, on = teachers["whisper_model"], teachers["speaker_model"], f"--model mini --device {device}"
    ps4(f"extract mix.wav --enroll john.wav --no-mute -o john.flac {on}")
    expected = PS4Extractor.from_pretrained("mini").extract(mixture, enrollment, precision="float32", mute=False)
    assert agreement(audio.read("john.flac"), expected) > 30
    ps4(f"extract mix.wav --rest --transcribe --whisper-model {whisper} --verifier {resnet} -o everyone {on}")
    assert np.any(audio.read("everyone/mix.speaker_1.wav")) and Path("everyone/mix.speaker_1.txt").is_file()
    write_real_ps4(tmp_path / "corpus", ["AMI"], {"TRAIN": 1}, seconds=0.6)
    ps4(f"evaluate corpus --metrics sim --speaker-model {resnet} -o results {on}")
    assert Path("results/report.html").is_file()

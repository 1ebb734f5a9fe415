"""What the manual takes its reader to have: small stand-ins for the files, repositories and variables that it names."""

import shutil
import zipfile

import av
import numpy as np
import soundfile
import torch
from huggingface_hub import hf_hub_download
from transformers import GenerationConfig

from ps4_hf.annotations.timeline import Turn
from ps4_hf.teachers import segmentation, speaker, vad
from ps4_hf.teachers.campplus import CamPlusPlus
from ps4_hf.teachers.resnet import ResNet34
from support.corpora import write_real_ps4, write_real_t
from support.meetings import ami_files, write_annotation, write_audio, write_meeting
from support.models import RATE, tiny_model, voice
from support.scoring_models import write_energy_vad, write_transducer
from support.teacher_files import random_whisper

REPOSITORIES = {
    "TaurenMountain/PS4": "model",
    "TaurenMountain/REAL-PS4": "real-ps4",
    "REAL-TSE/REAL-T": "real-t",
    "funasr/campplus": "campplus",
    vad.DEFAULT_SOURCE: "vad",
    segmentation.DEFAULT_SOURCE: "segmentation",
    **dict.fromkeys(speaker.DEFAULT_SOURCES.values(), "resnet34"),
    **{f"openai/whisper-{size}": "whisper" for size in ("tiny", "base", "small", "large-v2", "large-v3")},
}
SMALL = {"seconds": 0.6, "enrollments": 1}


def write_repositories(folder):
    tiny_model().save_pretrained(folder / "model")
    write_real_ps4(folder / "real-ps4", splits={"TRAIN": 1}, **SMALL)
    write_real_t(folder / "real-t", recordings=1, **SMALL)
    write_energy_vad(folder / "vad" / "VAD")
    trained = hf_hub_download(segmentation.DEFAULT_SOURCE, segmentation.WEIGHTS_FILE)  # so that speech is found
    (folder / "segmentation/onnx").mkdir(parents=True)
    shutil.copyfile(trained, folder / "segmentation" / segmentation.WEIGHTS_FILE)
    torch.manual_seed(0)
    for name, network in (("resnet34", ResNet34()), ("campplus", CamPlusPlus())):
        (folder / name).mkdir()
        torch.save(network.state_dict(), folder / name / "avg_model")
    whisper, processor = random_whisper()
    whisper.generation_config = GenerationConfig.from_pretrained("openai/whisper-tiny", max_length=8)
    whisper.save_pretrained(folder / "whisper")
    processor.save_pretrained(folder / "whisper")


def seed(hub, folder):
    for repo, name in REPOSITORIES.items():
        hub.seed(repo, folder / name, "dataset" if name.startswith("real-") else "model")


def write_files(folder):
    """In the meeting, Alice talks for 5 s, and Bob from then on."""
    meeting = np.concatenate([voice("ljspeech")[: 5 * RATE], voice("john")[: 3 * RATE]])
    (folder / "recordings").mkdir(parents=True)
    for name in ("meeting.wav", "mixture.wav", "recordings/monday.wav"):
        soundfile.write(folder / name, meeting, RATE, "PCM_16")
    with av.open(str(folder / "meeting.m4a"), "w") as container:
        track = container.add_stream("aac", rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(meeting[None], "fltp", "mono")
        frame.rate = RATE
        container.mux(track.encode(frame) + track.encode(None))
    write_annotation(folder / "meeting.rttm", [Turn(0, 5, "alice"), Turn(5, 8, "bob")])
    soundfile.write(folder / "alice.wav", voice("ljspeech", "enrollment")[: 2 * RATE], RATE, "PCM_16")

    for name in ("monday", "tuesday"):
        write_meeting(folder / "meetings", name)
    write_audio(folder / "amicorpus/ES2002a/audio/ES2002a.Array1-01.wav")
    with zipfile.ZipFile(folder / "amicorpus/ami_public_manual_1.6.2.zip", "w") as archive:
        for name, content in ami_files("ES2002a").items():
            archive.writestr(name, content)
    (folder / "my-system").mkdir()
    for row in write_real_ps4(folder / "my-corpus", splits={"TRAIN": 1}, **SMALL):
        name = f"{row['mixture_utterance']}-{row['enrolment_speakers_utterance']}.wav"
        shutil.copy(row["mixture"], folder / "my-system" / name)

    for name in (".", "spk_emb_100", "tfmap_context_100"):  # a card's snippet runs in its model's folder
        tiny_model().save_pretrained(folder / name)
    for name in ("gigaspeech-2023-12-12", "multi-zh-hans-2023-9-2"):
        write_transducer(folder / f"sherpa-onnx-zipformer-{name}", "friday")


def variables():
    """Those that fragments use without defining them."""
    mixture, enrollment = voice("john")[:RATE], voice("john", "enrollment")[:RATE]
    return {
        "model": tiny_model(),
        "mixture": torch.tensor(mixture)[None],
        "enrollment": torch.tensor(enrollment)[None],
        "lengths": torch.tensor([RATE]),
        "enrollment_lengths": torch.tensor([RATE]),
        "languages": ["en"],
        "transcripts": ["good morning"],
        "segments": [[(0.2, 0.8)]],
    }

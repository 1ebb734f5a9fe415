"""Fine-tune on clean targets with transformers' own `Trainer`.

    python examples/finetune_trainer.py tuned/ --model mini

Two bundled voices stand in for your data. Any dataset will do whose rows have a `mixture`, an `enrollment` and, as
`labels`, the target's clean voice in that mixture.
"""

import argparse
from pathlib import Path

from transformers import Trainer, TrainingArguments

from ps4_hf import PS4Extractor, PS4FeatureExtractor, audio
from ps4_hf.cli.errors import reporting
from ps4_hf.pretrained import DEFAULT_MODEL, VOICES_FOLDER


def rows_between(start: float, end: float) -> list[dict]:
    """These seconds of both voices, mixed: a row with each as the target."""
    folders = [VOICES_FOLDER / "john", VOICES_FOLDER / "ljspeech"]
    voices = [audio.read(folder / "speech.flac", start=start, end=end) for folder in folders]
    return [
        {"mixture": sum(voices), "enrollment": audio.read(folder / "enrollment.flac", end=3), "labels": voice}
        for folder, voice in zip(folders, voices, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path, help="a new folder")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    if arguments.output.exists():
        raise FileExistsError(f"{arguments.output}: it exists already")

    trainer = Trainer(
        model=PS4Extractor.from_pretrained(arguments.model),
        args=TrainingArguments(str(arguments.output), per_device_train_batch_size=4, learning_rate=1e-4),
        train_dataset=rows_between(0, 1) + rows_between(1, 2.5) + rows_between(2.5, 4),
        eval_dataset=rows_between(4, 5.5),
        processing_class=PS4FeatureExtractor(),  # it scales and pads each batch
    )
    before = -trainer.evaluate()["eval_loss"]
    trainer.train()
    after = -trainer.evaluate()["eval_loss"]
    trainer.save_model()
    print(f"{arguments.output}: SI-SDR went from {before:.1f} dB to {after:.1f} dB")


if __name__ == "__main__":
    with reporting():
        main()

"""`ps4 evaluate`."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import Device
from .startup import importing

BY_LANGUAGE = "[LANGUAGE=]ID"


def evaluate(
    dataset: Annotated[str, Argument(help="A Hub id or a folder, in the layout of REAL-T or REAL-PS4.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="For the results. A second run resumes.")],
    model: Annotated[list[str] | None, Option(metavar="ID", help="A model to run and score. Repeatable.")] = None,
    outputs: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER", help="A system's outputs, named MIXTURE-ENROLLMENT.wav, at any depth. Repeatable."),
    ] = None,
    subset: Annotated[list[str] | None, Option(metavar="NAME", help="A corpus. Repeatable. [default: all]")] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Such as DEV, EVAL1+EVAL2, or 'DEV[:100]' for 100 pairs of each corpus. "
            "[default: the first of dev, validation, test, eval1, eval2, train]",
        ),
    ] = None,
    revision: Annotated[str | None, Option(help="The dataset's branch, tag or commit on the Hub.")] = None,
    metrics: Annotated[str, Option(help="Separated by commas.")] = "ter,sim,dnsmos,timing,si_sdr,sim2,leak",
    asr_model: Annotated[
        list[str] | None,
        Option(
            metavar=BY_LANGUAGE,
            help="For ter: a transformers model or sherpa-onnx folder. Repeatable. [default: openai/whisper-large-v2]",
        ),
    ] = None,
    speaker_model: Annotated[
        list[str] | None,
        Option(
            metavar=BY_LANGUAGE,
            help="For sim: a ResNet34 or CAM++. "
            "[default: Wespeaker/wespeaker-voxceleb-resnet34-LM, or its cnceleb for Chinese]",
        ),
    ] = None,
    second_speaker_model: Annotated[
        list[str] | None, Option(metavar=BY_LANGUAGE, help="For sim2: the same. [default: funasr/campplus]")
    ] = None,
    vad_model: Annotated[
        str | None,
        Option(
            metavar="ID",
            help="For timing: a folder with cmvn.ark, and model.pth.tar or fireredvad_vad.onnx. "
            "[default: FireRedTeam/FireRedVAD]",
        ),
    ] = None,
    text_rule: Annotated[
        str | None,
        Option(
            metavar="RULE",
            help="final (the leaderboard's) and early (the challenge's first) normalize only what was recognized; "
            "both also normalizes the reference. [default: final on REAL-T, else both]",
        ),
    ] = None,
    precision: Annotated[
        str, Option(help="auto, float32, bfloat16 or float16. Scoring is always in float32.")
    ] = "auto",
    device: Device = "auto",
    card: Annotated[
        Path | None, Option(metavar="FILE", help="A model card, or its folder, whose model-index gets the scores.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace another evaluation's results.")] = False,
) -> None:
    """Score models, or anyone's outputs, by the REAL-T protocol, and say which is better.

    Of up to five systems, every two are compared. More are compared with the first, and one with the mixture.
    """
    with importing():
        import datasets

        from ..evaluation import results, run, terminal

    datasets.disable_progress_bars()
    summary = run.evaluate(
        dataset,
        output,
        models=model or (),
        outputs=outputs or (),
        subsets=subset or (),
        split=split,
        revision=revision,
        metrics=metrics,
        asr_model=_by_language(asr_model),
        speaker_model=_by_language(speaker_model),
        second_speaker_model=_by_language(second_speaker_model),
        vad_model=vad_model,
        text_rule=text_rule,
        precision=precision,
        device=device,
        card=card,
        overwrite=overwrite,
        progress=True,
    )
    if os.environ.get("RANK", "0") == "0":
        print(terminal.overview(summary), f"Report: {output / results.REPORT}", sep="\n", flush=True)
        failures = terminal.failures(summary)
        if failures:
            raise ValueError(f"{failures}; {output / results.SCORES} says which")


def _by_language(values: list[str] | None) -> dict[str, str]:
    from ..evaluation.scoring_models import ANY_LANGUAGE

    sources: dict[str, str] = {}
    for value in values or []:
        match = re.fullmatch(r"([A-Za-z]{2,3}(?:[-_][A-Za-z]{2})?)=(.+)", value)
        language, source = (match[1].lower(), match[2]) if match else (ANY_LANGUAGE, value)
        if sources.setdefault(language, source) != source:
            raise ValueError(f"{sources[language]} and {source} have the same job: write en=ONE and zh=OTHER")
    return sources

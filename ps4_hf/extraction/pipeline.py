"""The "target-speaker-extraction" task for transformers' `pipeline`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from transformers import pipelines

from ..loading.sources import HUB_OPTIONS
from ..pretrained import DEFAULT_MODEL
from .extractor import PS4Extractor
from .tracks import Track, extract_tracks

TASK = "target-speaker-extraction"


class TargetSpeakerExtractionPipeline(pipelines.Pipeline):
    """Takes one person's voice out of each recording.

    ```python
    extractor = pipeline("target-speaker-extraction", model="TaurenMountain/PS4")
    extractor("meeting.m4a", enrollment="alice.wav")["audio"]
    ```
    """

    _load_processor = _load_image_processor = _load_video_processor = False  # type: ignore[assignment]
    _load_feature_extractor = _load_tokenizer = False  # type: ignore[assignment]

    def __call__(self, inputs: Any, enrollment: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Extract from one input, a list (to a list), or a generator or dataset (to an iterator).

        Args:
            inputs: Audio as `PS4Extractor.extract` takes it, the value of a `datasets` audio column, or a row that
                has these as `mixture` and `enrollment`.
            enrollment: The person alone, in the same forms or as a span of the recording. It replaces a row's own.
            options: Those of `PS4Extractor.extract`, and `rest=True` for the recording without the voice.

        Returns:
            `audio`, `sampling_rate`, and the spans `speech` and `muted` in seconds. With a `diarization` and no
            `speaker`, a dictionary of these by speaker.
        """
        if hasattr(inputs, "column_names"):  # transformers would take a `datasets` dataset for one input
            inputs = (row for row in inputs)
        if isinstance(inputs, list) and not inputs:
            return []
        return super().__call__(inputs, **options, **({} if enrollment is None else {"enrollment": enrollment}))

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        options.pop("local_files_only", None)  # `transformers.pipeline` uses it, and then passes it on
        return options, {}, {}

    def get_iterator(self, inputs: Iterable[Any], num_workers: int, batch_size: int, *options: Any) -> Iterator[Any]:
        """One input at a time: recordings differ in length, and the work within each is already batched."""
        return (self.run_single(one, *options) for one in inputs)

    def preprocess(self, input_: Any, **options: Any) -> dict[str, Any]:
        if isinstance(input_, Mapping) and "mixture" in input_:
            return {"recording": input_["mixture"], "enrollment": input_.get("enrollment"), **options}
        return {"recording": input_, **options}

    def _forward(self, input_tensors: dict[str, Any], **_: Any) -> Any:
        everyone = input_tensors.get("diarization") is not None and input_tensors.get("speaker") is None
        return extract_tracks(self.model, **input_tensors), everyone  # type: ignore[arg-type]

    def postprocess(self, model_outputs: tuple[dict[str, Track], bool], **_: Any) -> dict[str, Any]:  # type: ignore[override]
        tracks, everyone = model_outputs
        results = {name: {k: v for k, v in vars(track).items() if v is not None} for name, track in tracks.items()}
        return results if everyone else next(iter(results.values()))


def pipeline(
    task: str = TASK, model: str | os.PathLike[str] | PS4Extractor = DEFAULT_MODEL, **options: Any
) -> TargetSpeakerExtractionPipeline:
    """`transformers.pipeline` for this task, which also opens models without a `config.json`, and "mini".

    The options are those of `transformers.pipeline`, and defaults for each call.
    """
    if task != TASK:
        raise ValueError(f"the task must be {TASK!r}, not {task!r}; name a model as `model=`")
    if isinstance(model, str | os.PathLike):
        loading = {key: options.pop(key) for key in (*HUB_OPTIONS, "dtype", "device_map") if key in options}
        loaded = PS4Extractor.from_pretrained(model, **loading, **options.pop("model_kwargs", {}))
        if loading.get("device_map") is not None and not hasattr(loaded, "hf_device_map"):
            options.setdefault("device", loaded.device)  # or the pipeline would move it to the first GPU
        model = loaded
    return pipelines.pipeline(task, model, **options)  # type: ignore[call-overload]


pipelines.PIPELINE_REGISTRY.register_pipeline(
    TASK, TargetSpeakerExtractionPipeline, PS4Extractor, default={"model": (DEFAULT_MODEL, "main")}, type="audio"
)
# With this mark, `save_pretrained` would copy our source into the folder, and loading would need `trust_remote_code`.
del TargetSpeakerExtractionPipeline._registered_impl  # type: ignore[attr-defined]

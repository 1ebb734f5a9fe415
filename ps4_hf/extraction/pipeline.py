"""The "target-speaker-extraction" task for transformers' `pipeline`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from torch.utils.data import Dataset
from transformers import pipelines

from ..loading.sources import HUB_OPTIONS
from ..pretrained import DEFAULT_MODEL
from .extractor import PS4Extractor
from .options import Options
from .targets import Request
from .tracks import extract_many

TASK = "target-speaker-extraction"


class TargetSpeakerExtractionPipeline(pipelines.Pipeline):
    """Takes one person's voice out of each recording.

    ```python
    extractor = pipeline("target-speaker-extraction", model="TaurenMountain/PS4")
    extractor("meeting.m4a", enrollment="alice.wav")["audio"]
    ```
    """

    # transformers reads these to learn what to load beside the model.
    _load_processor: Any = False
    _load_image_processor: Any = False
    _load_video_processor: Any = False
    _load_feature_extractor: Any = False
    _load_tokenizer: Any = False

    def __call__(self, inputs: Any, enrollment: Any = None, **options: Any) -> Any:  # type: ignore[override]
        """Extract from one input, a list (to a list), or a generator or dataset (to an iterator).

        Args:
            inputs: Audio as `PS4Extractor.extract` takes it, the value of a `datasets` audio column, or a row that
                has these as `mixture` and `enrollment`.
            enrollment: The person alone, in the same forms or as a span of the recording. It replaces a row's own.
            options: `diarization`, `speaker`, and the fields of `ps4_hf.Options`.

        Returns:
            The fields of a `Track`. Unless one person was asked for, a dictionary of these by speaker.
        """
        settings = {"batch_size": self._batch_size, **self._preprocess_params, **options}
        settings.pop("num_workers", None)  # decoding overlaps with the network wherever that pays
        if enrollment is not None:
            settings["enrollment"] = enrollment
        whom = {name: settings.pop(name) for name in ("enrollment", "diarization", "speaker") if name in settings}
        is_stream = isinstance(inputs, Iterator | Dataset) or hasattr(inputs, "column_names")
        rows = inputs if is_stream or isinstance(inputs, list) else [inputs]
        results = self._results((self.preprocess(row, **whom) for row in rows), Options(**settings))
        if is_stream:
            return results
        return list(results) if isinstance(inputs, list) else next(results)

    def _results(self, requests: Iterable[Request], options: Options) -> Iterator[dict[str, Any]]:
        for result in self._forward(requests, options=options):
            yield self.postprocess(result)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        options.pop("local_files_only", None)  # `transformers.pipeline` uses it, and then passes it on
        return options, {}, {}

    def preprocess(self, input_: Any, **whom: Any) -> Any:
        if isinstance(input_, Mapping) and "mixture" in input_:
            return Request(input_["mixture"], **{"enrollment": input_.get("enrollment"), **whom})
        return Request(input_, **whom)

    def _forward(self, input_tensors: Any, **parameters: Any) -> Any:
        """All the requests at once, so that they can share batches."""
        return extract_many(cast(PS4Extractor, self.model), input_tensors, parameters["options"])

    def postprocess(self, model_outputs: Any, **_: Any) -> dict[str, Any]:
        results = {}
        for name, track in model_outputs.tracks().items():
            results[name] = {field: value for field, value in vars(track).items() if value is not None}
        return next(iter(results.values())) if model_outputs.request.is_for_one else results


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
    return pipelines.pipeline(cast(Any, task), model, **options)  # its annotations list only transformers' own tasks


pipelines.PIPELINE_REGISTRY.register_pipeline(
    TASK, TargetSpeakerExtractionPipeline, PS4Extractor, default={"model": (DEFAULT_MODEL, "main")}, type="audio"
)
# With this mark, `save_pretrained` would copy our source into the folder, and loading would need `trust_remote_code`.
del cast(Any, TargetSpeakerExtractionPipeline)._registered_impl

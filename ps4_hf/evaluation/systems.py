"""What is evaluated: a model that we run as the challenge does, or a folder of anyone's outputs."""

import os
from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import torch

from .. import audio
from ..audio import Samples
from ..backends.precision import resolve_precision
from ..backends.workers import Workers
from ..extraction.extractor import PS4Extractor
from ..extraction.inference import Inference, similar_lengths
from ..io.names import safe_name
from ..io.provenance import digest, files_digest, location, public_name, weights_digest
from ..io.tables import read_table, write_table
from .journal import Journal, journal_key
from .pairs import Pair
from .signals import PEAK, at_peak

MIXTURE = "mixture"  # the name of the system that leaves the mixture unprocessed
MAPPING = "tse_audio_mapping.csv"


@dataclass
class System:
    name: str
    record: dict[str, Any]  # what the report says of it
    outputs: list[Path | None]  # by pair
    model: PS4Extractor | None = None
    errors: dict[int, str] = field(default_factory=dict)  # why the model gave nothing, by pair


def system_names(sources: Sequence[str | os.PathLike[str]]) -> list[str]:
    """The end of each id or path, with as much before it as tells them apart."""
    places = [Path(location(source)) for source in sources]
    for place, count in Counter(places).items():
        if count > 1:
            raise ValueError(f"{place} is given twice")
    parts = [place.relative_to(place.anchor).parts for place in places]

    def ending(own: tuple[str, ...]) -> str:
        others = [other for other in parts if other is not own]
        for depth in range(1, len(own)):
            name = "_".join(own[-depth:])
            if name.casefold() not in {MIXTURE, *("_".join(other[-depth:]).casefold() for other in others)}:
                return name
        whole = "_".join(own)
        return f"{whole} system" if whole.casefold() == MIXTURE else whole

    return [safe_name(ending(own)) for own in parts]


def unprocessed(pairs: Sequence[Pair]) -> System:
    return System(MIXTURE, {"kind": "unprocessed"}, [pair.mixture for pair in pairs])


def from_model(
    name: str, source: str | os.PathLike[str], pairs: Sequence[Pair], folder: Path, device: torch.device, precision: str
) -> System:
    """A model whose outputs will be in `folder`."""
    dtype = resolve_precision(precision, device)
    model = PS4Extractor.from_pretrained(source).to(device).eval()
    record = {
        "kind": "model",
        "source": public_name(source),
        "weights": weights_digest(model),
        "precision": str(dtype).removeprefix("torch."),
        "device": device.type,
        "inference": f"the whole clip and the whole enrollment, nothing muted or skipped, scaled to peak {PEAK}",
    }
    paths = [folder / safe_name(pair.corpus) / "wav" / f"{pair.file_stem}.wav" for pair in pairs]
    return System(name, record, list(paths), model)


def from_folder(name: str, source: str | os.PathLike[str], pairs: Sequence[Pair]) -> System:
    """Outputs in the challenge's layout, or named as there and lying anywhere below the folder, in any format."""
    folder = Path(source).expanduser()
    if not folder.is_dir():
        raise NotADirectoryError(f"{source}: there is no such folder of outputs")
    children = {child.name.casefold(): child for child in folder.iterdir() if child.is_dir()}
    corpora = {pair.corpus for pair in pairs}
    roots = {corpus: children.get(corpus.casefold(), folder) for corpus in corpora}
    indexes = {root: _index(root) for root in set(roots.values())}
    owners = defaultdict(set)
    outputs: list[Path | None] = []
    for pair in pairs:
        index = indexes[roots[pair.corpus]]
        found = index.get(pair.name) or index.get(pair.file_stem, [])
        if len(found) > 1:
            found = [path for path in found if pair.corpus in path.relative_to(folder).parts] or found
        if len(found) > 1:
            raise ValueError(f"{source}: {found[0]} and {found[1]} are outputs for one pair; give one system's folder")
        if found:
            owners[found[0]].add(pair.corpus)
            if len(owners[found[0]]) > 1:
                raise ValueError(f"{found[0]}: several corpora have a pair of this name; put it in its corpus's folder")
        outputs.append(found[0] if found else None)
    if not any(outputs):
        raise ValueError(f"{source}: it has no output for any pair, such as {pairs[0].corpus}/wav/{pairs[0].name}.wav")
    record = {"kind": "outputs", "source": public_name(source), "inference": "given outputs, scored at their own level"}
    return System(name, record, outputs)


def _index(root: Path) -> dict[str, list[Path]]:
    """Audio files by pair name. A mapping may rename them, but not lead out: a copy's names the originals."""
    files = defaultdict(list)
    for parent, folders, names in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names)):
            if path.suffix.lower() in audio.SUFFIXES:
                files[path.stem].append(path)
    if (root / MAPPING).is_file():
        for _, row in read_table(root / MAPPING, ["utterance", "path"]):
            stated = PureWindowsPath(row["path"])  # which takes either slash
            alike = files.get(stated.stem, [])
            exact = [path for path in alike if stated.parts[-2:] == path.parts[-2:]]
            files.setdefault(row["utterance"], alike if len(stated.parts) == 1 else exact)
    return files


def separate(
    system: System, pairs: Sequence[Pair], digests: Mapping[Path, str], journal: Journal, workers: Workers
) -> None:
    """Write a model's outputs, except those that it has already made from the same audio, and their mapping files."""
    if system.model is None:
        return
    inference = Inference(system.model, system.record["precision"])
    paths = {index: path for index, path in enumerate(system.outputs) if path}
    model_key = _model_key(system.model, system.record)
    keys = [digest(model_key, digests[pair.mixture], digests[pair.enrollment]) for pair in pairs]

    def is_done(index: int) -> bool:
        return paths[index].is_file() and journal.results.get(keys[index]) == files_digest([paths[index]])

    def write_batch(batch: list[int]) -> dict[int, str]:
        """Write a batch's missing outputs, and return the errors by pair."""
        pending = [index for index in batch if not is_done(index)]
        if not pending:
            return {}
        for index in pending:
            paths[index].unlink(missing_ok=True)
        errors: dict[int, str] = {}
        try:
            outputs = _outputs(inference, [pairs[index] for index in batch])  # all, so that a resumed run rounds alike
        except (ValueError, RuntimeError, OSError) as error:  # such as running out of memory on one long clip
            if len(batch) == 1:
                first_line = str(error).strip().partition("\n")[0]
                return {batch[0]: f"the model failed: {first_line}"}
            for index in pending:  # alone, so that only the pair that causes it fails
                errors |= write_batch([index])
            return errors
        for index in pending:
            output = outputs[batch.index(index)]
            if np.isfinite(output).all():
                audio.write(paths[index], at_peak(output), subtype="PCM_16")
                journal.add({keys[index]: files_digest([paths[index]])})
            else:
                errors[index] = "the model failed: its output is NaN or infinite"
        return errors

    # Every process must form the same batches, whatever memory its own card has free.
    lengths = [round(pair.seconds * audio.SAMPLE_RATE) for pair in pairs]
    batches = similar_lengths(lengths, min(workers.gathered(inference.batch_samples)))
    for errors in workers.map(write_batch, batches, f"Running {system.name}"):
        system.errors.update(errors)
    if workers.is_main:
        _write_mappings(paths, pairs, system.errors)


def _model_key(model: PS4Extractor, record: Mapping[str, Any]) -> str:
    """Where a model was loaded from, and which code files its folder carries, don't change its outputs."""
    config = model.config.to_dict()
    settings = {name: value for name, value in config.items() if not name.startswith("_") and name != "auto_map"}
    return journal_key(record["weights"], settings, record["precision"], record["device"])


def _outputs(inference: Inference, pairs: Sequence[Pair]) -> list[Samples]:
    enrollments = list(dict.fromkeys(pair.enrollment for pair in pairs))
    encoded = inference.enroll([audio.read(path) for path in enrollments])
    speakers = dict(zip(enrollments, encoded, strict=True))
    mixtures = [audio.read(pair.mixture) for pair in pairs]
    return inference.separate(mixtures, [speakers[pair.enrollment] for pair in pairs])


def _write_mappings(paths: Mapping[int, Path], pairs: Sequence[Pair], failed: Container[int]) -> None:
    by_corpus: dict[Path, list[dict[str, str]]] = {path.parents[1]: [] for path in paths.values()}
    for index, path in paths.items():
        if index not in failed:
            by_corpus[path.parents[1]].append({"utterance": pairs[index].name, "path": os.path.abspath(path)})
    for folder, entries in by_corpus.items():
        write_table(folder / MAPPING, ["utterance", "path"], entries)

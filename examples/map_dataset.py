"""Add a column `voice` to a dataset: the enrolled speaker, extracted from each row's mixture.

python examples/map_dataset.py TaurenMountain/REAL-PS4 voices --subset AMI --split "train[:100]"
"""

import argparse
from pathlib import Path

from ps4_hf import load_dataset, pipeline
from ps4_hf.cli.errors import reporting
from ps4_hf.io.files import atomic
from ps4_hf.pretrained import DEFAULT_MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", help="a Hub id or a folder")
    parser.add_argument("output", type=Path, help="a new folder, for `datasets.load_from_disk`")
    parser.add_argument("--subset")
    parser.add_argument("--split", default="train")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    if arguments.output.exists():
        raise FileExistsError(f"{arguments.output}: it exists already")

    extractor = pipeline("target-speaker-extraction", model=arguments.model)
    rows = load_dataset(arguments.dataset, arguments.subset, split=arguments.split)

    def add_voice(row: dict) -> dict:
        result = extractor(row)
        return {"voice": {"array": result["audio"], "sampling_rate": result["sampling_rate"]}}

    features = rows.features.copy()
    features["voice"] = features["mixture"]
    rows = rows.map(add_voice, features=features, writer_batch_size=50)

    with atomic(arguments.output) as folder:
        rows.save_to_disk(folder)
    print(f"{arguments.output}: {len(rows)} rows")


if __name__ == "__main__":
    with reporting():
        main()

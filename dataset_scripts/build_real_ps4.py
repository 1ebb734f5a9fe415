"""Rebuild REAL-PS4 from any of its four source corpora, as they are distributed.

    python dataset_scripts/build_real_ps4.py --ami AMI --aishell4 AISHELL-4 --alimeeting Ali --chime6 CHiME6 -o REAL-PS4

Only the corpora's training parts are used, so REAL-T's sessions stay unseen. The authors published no builder: the
rules are inferred from their release, and the result resembles it without being a copy.
"""

import argparse
import shutil
import sys
from pathlib import Path

from ps4_hf.cli.errors import report as print_error
from ps4_hf.cli.errors import reporting
from ps4_hf.corpus import NothingBuilt, Rules, build_corpus
from ps4_hf.data.layout import CARD

SUBSETS = {"aishell4": "AISHELL-4", "alimeeting": "AliMeeting", "ami": "AMI", "chime6": "CHiME6"}
REBUILT_CARD = Path(__file__).resolve().parents[1] / "model_card" / "dataset.md"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for format, subset in SUBSETS.items():
        parser.add_argument(f"--{format}", type=Path, metavar="FOLDER", help=f"where {subset} is")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--split-long-runs", action="store_true", help="keep runs over 30 s, which the release lacks")
    parser.add_argument("--overwrite", action="store_true", help="replace subsets built from other input")
    arguments = parser.parse_args()
    sources = {format: getattr(arguments, format) for format in SUBSETS if getattr(arguments, format)}
    if not sources:
        parser.error("name at least one corpus")

    if not (arguments.output / CARD).exists():
        arguments.output.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(REBUILT_CARD, arguments.output / CARD)
    rules = Rules(max_run=None if arguments.split_long_runs else Rules.max_duration)
    failures = []
    for format, source in sources.items():
        options = {"format": format, "name": SUBSETS[format], "rules": rules, "overwrite": arguments.overwrite}
        try:
            report = build_corpus(source, arguments.output, parts=["train"], **options)
        except NothingBuilt as error:
            report = error.report
            report.failures.append(str(error))
        print(report, end="\n\n")
        failures += report.failures
    for failure in failures:
        print_error(ValueError(failure))
    if failures:
        sys.exit(1)


if __name__ == "__main__":
    with reporting():
        main()

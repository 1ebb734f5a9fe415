"""Make REAL-PS4 loadable with plain `datasets.load_dataset`.

python dataset_scripts/publish_real_ps4.py you/REAL-PS4 --folder REAL-PS4          # check and push a rebuilt copy
python dataset_scripts/publish_real_ps4.py TaurenMountain/REAL-PS4 --pull-request  # offer the authors the metadata
"""

import argparse

from ps4_hf.cli.errors import reporting
from ps4_hf.data.checking import check
from ps4_hf.data.publishing import propose, push


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repo", help="the dataset repository on the Hub")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--folder", help="the corpus to push")
    action.add_argument("--pull-request", action="store_true", help="add only the metadata and the card's YAML")
    parser.add_argument("--public", action="store_true", help="let anyone see the pushed corpus")
    arguments = parser.parse_args()

    findings = check(arguments.folder or arguments.repo)
    print(findings.statistics, *findings.problems, sep="\n")
    if arguments.pull_request:  # the problems are the authors' to mend, and the metadata describes the rows as they are
        print("Opened", propose(arguments.repo))
    elif findings.problems:
        raise ValueError(f"{arguments.folder}: nothing was pushed, because of the problems above")
    else:
        print("Pushed to", push(arguments.folder, arguments.repo, public=arguments.public))


if __name__ == "__main__":
    with reporting():
        main()

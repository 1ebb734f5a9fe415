"""The manual's commands, snippets and links.

A page's fenced blocks run in order, in this process, in one folder of made-up files (`readers_files.py`) and against
the Hub's stand-in. The constants below are the only departures from what is written. Commands in sentences are parsed.
"""

import argparse
import configparser
import re
import runpy
import shlex
import shutil
import sys
from contextlib import suppress
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

import pytest
import typer
from accelerate.commands.launch import launch_command_parser
from accelerate.state import AcceleratorState
from packaging.requirements import Requirement
from support import readers_files
from support.pages import PAGES, ROOT, anchors, links, tokens
from torch.distributed.run import get_args_parser

from ps4_hf.cli import app
from ps4_hf.pretrained import VOICES_FOLDER
from ps4_hf.training.ablation.plan import Study
from ps4_hf.training.parsing import parse_arguments, parse_flags

TRAINER = "examples/train_ps4.py"
# Commands that are parsed and not run: a server, hours of work, or several processes.
ONLY_PARSED = r"^ps4 (serve|ablate)|benchmarks/|dataset_scripts/|^torchrun|--multi_gpu|--num_processes"
# Flags that make a command short.
ADDED = {
    TRAINER: "--max_steps 1 --batch_size 1 --validation_fraction 0",
    "ps4 train": "--max_steps 1 --batch_size 1 --validation_fraction 0",
    "--config small": "--speaker_pretraining_steps 0 --mixture_seconds 0.3 --enrollment_seconds 0.3",
    "ps4 corpus build": "--workers 1",
}
# The made-up meeting lasts 8 s.
TIMES = r"\b\d+:\d\d-\d+:\d\d\b", "0:01-0:04"
# Snippets that are compiled and not run. Stock `datasets` needs torchcodec; test_dataset_publishing.py runs it.
ONLY_COMPILED = r"from datasets import load_dataset"
# A page's YAML, and what reads it.
CONFIGS = {"docs/training.md": lambda path: parse_arguments(["--config", path]), "docs/ablation.md": Study.read}


class Parsed(BaseException):
    """Ends a script once it has its arguments."""


def ps4(words, run, whole):
    if run:
        assert not app(words, prog_name="ps4", standalone_mode=False)
        return
    command, words = typer.main.get_command(app), list(words)
    while words and not words[0].startswith("-") and hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    for parameter in command.params:
        parameter.required &= whole
    if command.name == "train":
        parse_arguments([word for word in words if word != "--help"])
    elif words or whole:
        with suppress(typer.Exit):  # --help
            parse_flags(command.make_context("ps4", words).args)  # those that `ablate` passes on to training


def python(words, run, whole):
    if words[:1] == ["-m"]:
        return PROGRAMS[{"ps4_hf": "ps4"}.get(words[1], words[1])](words[2:], run, whole)
    assert (ROOT / words[0]).is_file()
    if words[0] == TRAINER and not run:
        return parse_arguments(words[1:])
    parse_args = argparse.ArgumentParser.parse_args

    def stopping(*arguments):
        parse_args(*arguments)
        raise Parsed

    with (
        patch.object(sys, "argv", words),
        patch.object(sys, "path", [str((ROOT / words[0]).parent), *sys.path]),
        patch.object(argparse.ArgumentParser, "parse_args", parse_args if run else stopping),
        suppress(Parsed),
    ):
        runpy.run_path(str(ROOT / words[0]), run_name="__main__")


def launcher(parser):
    def launch(words, run, whole):
        if whole or any(word.endswith((".py", "ps4_hf")) for word in words):
            arguments = parser().parse_args(words[words[0] == "launch" :])
            program = [arguments.training_script, *arguments.training_script_args]
            python(["-m", *program] if arguments.module else program, run, whole)

    return launch


def pip(words, *_):
    """Never run. This package is named by its place, with extras that it has."""
    setup = configparser.ConfigParser(interpolation=None)
    setup.read(ROOT / "setup.cfg")
    assert words[0] == "install"
    for word in words[1:]:
        if word.startswith((".", "ps4-hf")):
            requirement = Requirement(re.sub(r"^\.", "ps4-hf", word))
            assert requirement.extras <= set(setup["options.extras_require"]), "no such extra"
            assert word.startswith(".") or requirement.url, "ps4-hf is not on PyPI"


def make(words, *_):
    """Never run."""
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    assert all(word in targets or "=" in word for word in words), "no such target"


PROGRAMS = {
    "ps4": ps4,
    "python": python,
    "accelerate": launcher(launch_command_parser),
    "torchrun": launcher(get_args_parser),
    "pip": pip,
    "make": make,
}


def command(line, whole=True):
    """Run or parse a line of shell. One that isn't `whole` is a mention, which may leave arguments out."""
    words = shlex.split(line, comments=True)
    if whole and words[:1] == ["ffmpeg"]:  # our part of a pipeline is parsed; test_piping.py runs pipes
        return command(line.split(" | ")[1], whole=False)
    while words and re.match(r"[A-Z_]+=", words[0]):
        words.pop(0)
    if not words or not (whole or (words[0] in PROGRAMS and words[1:])):
        return
    assert words[0] in PROGRAMS, "no rule covers this program"
    if "..." in words and not whole:  # with the option whose value it stands for
        cut = words.index("...")
        words = words[: cut - words[cut - 1].startswith("-")]
    if run := whole and not re.search(ONLY_PARSED, line):
        words += [word for start, flags in ADDED.items() if start in line for word in flags.split()]
    PROGRAMS[words[0]](words[1:], run, whole)
    AcceleratorState._reset_state(reset_partial_state=True)  # as the end of a process would


def block(page, language, text, variables):
    text = re.sub(*TIMES, text)
    if language == "sh":
        for line in text.replace("\\\n", " ").splitlines():
            print("$", line)
            command(line)
    elif language == "python":
        code = compile(text, page, "exec")
        if not re.search(ONLY_COMPILED, text):
            variables["__name__"] = "__main__"
            exec(code, variables)
    elif language == "yaml" and page in CONFIGS:
        with open("snippet.yaml", "w", encoding="utf-8") as file:
            file.write(text)
        CONFIGS[page](file.name)
    else:  # folders and output are shown without a language
        assert language in ("", "text"), "no rule covers this block"
        assert not re.search(rf"(?m)^(\$ )?({'|'.join(PROGRAMS)}|from|import) ", text), "code needs its language"


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made-up")
    readers_files.write_repositories(folder / "hub")
    readers_files.write_files(folder / "files")
    shutil.copytree(VOICES_FOLDER, folder / "files" / "speech")
    (folder / "files" / "examples").symlink_to(ROOT / "examples")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if tokens(page, "fence")])
def test_the_blocks_run(page, made_up, hub, tmp_path, monkeypatch):
    readers_files.seed(hub, made_up / "hub")
    monkeypatch.chdir(shutil.copytree(made_up / "files", tmp_path / "files", symlinks=True))
    variables = readers_files.variables()
    for token in tokens(page, "fence"):
        print(f"{page}, line {token.map[0] + 1}")
        block(page, token.info, token.content, variables)


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_sentences_parse(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for token in tokens(page, "code_inline"):
        if re.match(r"([A-Z_]+=\S+ )*[a-z\d]+ ", token.content):
            print("$", token.content)
            command(token.content, whole=False)


@pytest.mark.parametrize(
    ("language", "text", "cause"),
    [
        ("sh", "ls", "no rule"),
        ("sh", "ps4 serve --colour red", "--colour"),
        ("sh", "ps4 extract absent.wav --enroll 0:01-0:02 --model mini", "absent.wav"),
        ("sh", "accelerate launch --multi_gpu examples/train_ps4.py --epochs 3", "--epochs"),
        ("sh", "python benchmarks/dataset.py --colour red", "--colour"),
        ("sh", 'pip install ".[everything]"', "no such extra"),
        ("sh", "pip install ps4-hf", "not on PyPI"),
        ("sh", "make coffee", "no such target"),
        ("python", "if __name__ == '__main__': from ps4_hf import Extractor", "Extractor"),
        ("bash", "ps4 demo", "no rule"),
        ("", "ps4 demo", "needs its language"),
    ],
)
def test_a_wrong_or_unknown_block_fails(language, text, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((Exception, SystemExit)) as failure:
        block("README.md", language, text, {})
    assert cause in str(failure.value) + capsys.readouterr().err


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in map(urlsplit, links(page)):
        if not link.scheme:
            target = (ROOT / page).parent / unquote(link.path) if link.path else ROOT / page
            assert target.exists(), link.path
            assert not link.fragment or link.fragment in anchors(target), link.geturl()


def test_the_readme_lists_every_page():
    assert {page for page in PAGES if "/" in page} <= {link.partition("#")[0] for link in links("README.md")}

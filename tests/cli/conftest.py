import signal
import sys

import pytest

from ps4_hf import audio
from ps4_hf.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsysbinary, pair):
    """Run a command in this process, in a folder that holds `mix.wav`. With `binary`, its output stays bytes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    audio.write("mix.wav", sum(pair[0]))

    def run(command, *arguments, binary=False):
        model = ["--model", "mini"] if command == "extract" else []
        monkeypatch.setattr(sys, "argv", ["ps4", command, *model, *map(str, arguments)])
        with pytest.raises(SystemExit) as end:
            main()
        printed = capsysbinary.readouterr()
        return end.value.code, printed.out if binary else printed.out.decode(), printed.err.decode().splitlines()

    return run

"""Outputs under kills and rivals, with real processes."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

from ps4_hf.io.files import atomic, check_output, claim, clean, together

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and flock")

START = """
import os, signal, sys
from pathlib import Path
from ps4_hf.io.files import *
folder = Path(sys.argv[1])
def pause():
    print(flush=True)
    sys.stdin.readline()
"""
WRITER = """
with claim(folder / "a"), atomic(folder / "a") as file, together(folder, False) as group:
    file.write_text("theirs")
    (group / "b").write_text("theirs")
    pause()
"""


@contextmanager
def paused(script, folder):
    """A process that has reached `pause()`. It goes on when the block ends."""
    command = [sys.executable, "-c", START + script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "\n"
        yield process


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def write(path, text, overwrite=True):
    with atomic(path, overwrite) as partial:
        partial.write_text(text)


def test_a_rerun_clears_away_what_a_killed_run_left(tmp_path):
    with paused(WRITER, tmp_path) as process:
        process.kill()
    assert len(list(tmp_path.glob(".????????????.partial"))) == 2
    with claim(tmp_path / "a"):
        write(tmp_path / "a", "ours")
    assert contents(tmp_path) == {"a": "ours"}


def test_a_live_run_is_left_alone(tmp_path):
    with paused(WRITER, tmp_path) as process:
        clean(tmp_path)
        with claim(tmp_path / "c"):
            write(tmp_path / "c", "ours")
        with pytest.raises(BlockingIOError, match="A: another run is writing it"), claim(tmp_path / "A"):
            pass
    assert process.returncode == 0
    assert contents(tmp_path) == {"a": "theirs", "b": "theirs", "c": "ours"}


def test_other_hidden_work_is_left_alone(tmp_path):
    (tmp_path / ".202401011200.partial").mkdir()  # as a corpus of that name keeps for its next build
    (tmp_path / ".lock").touch()
    clean(tmp_path)
    assert len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize("links", [True, False])
def test_a_file_that_appears_late_is_not_replaced(links, tmp_path, monkeypatch):
    if not links:
        monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError(errno.EPERM, "not permitted")))
    check_output(tmp_path / "b", overwrite=False)
    with pytest.raises(FileExistsError, match="b: it exists already"), together(tmp_path, False) as group:
        write(group / "a", "ours")
        write(group / "b", "ours")
        write(tmp_path / "b", "theirs", overwrite=False)
    with pytest.raises(FileExistsError, match="b: it exists already"):
        write(tmp_path / "b", "ours", overwrite=False)
    assert contents(tmp_path) == {"b": "theirs"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_group_killed_at_any_step_is_never_mixed(overwrite, tmp_path):
    script = """
steps = int(sys.argv[2])
def step(event, _):
    global steps
    if event in ("os.link", "os.rename", "os.remove", "os.rmdir", "fcntl.flock") and (steps := steps - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(step)
with claim(folder / "a"), together(folder, sys.argv[3] == "True") as group:
    for name in "abc":
        (group / name).write_text("new")
"""
    new, old, outcomes = dict.fromkeys("abc", "new"), dict.fromkeys("abc" if overwrite else "", "old"), []
    for steps in range(50):
        (folder := tmp_path / str(steps)).mkdir()
        for name in old:
            (folder / name).write_text("old")
        command = [sys.executable, "-c", START + script, folder, str(steps), str(overwrite)]
        code = subprocess.run(command, check=False).returncode
        if code == 0:
            break
        assert code == -signal.SIGKILL
        with claim(folder / "a"):
            pass
        outcomes.append(contents(folder))
    assert contents(folder) == new and old in outcomes and new in outcomes
    assert all(found == new or found.items() <= old.items() for found in outcomes)


@pytest.mark.parametrize("guard", ["claim(path), atomic(path)", "atomic(path, overwrite=False)"])
def test_rivals_write_each_file_once(guard, tmp_path):
    script = f"""
pause()
for path in (folder / str(number) for number in range(200)):
    try:
        with {guard} as partial:
            if path.exists():
                raise FileExistsError
            partial.write_text(str(os.getpid()))
        print(path.name)
    except (BlockingIOError, FileExistsError):
        pass
"""
    with paused(script, tmp_path) as one, paused(script, tmp_path) as two, paused(script, tmp_path) as three:
        for process in (one, two, three):
            process.stdin.close()
        written = [(name, str(process.pid)) for process in (one, two, three) for name in process.stdout.read().split()]
    assert (one.returncode, two.returncode, three.returncode) == (0, 0, 0)
    assert len(written) == 200 and contents(tmp_path) == dict(written)


def test_filling_a_folder_lists_it_rarely(tmp_path, monkeypatch):
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listed.append(names := listdir(folder)) or names)
    for number in range(2000):
        write(tmp_path / str(number), "")
    assert 0 < sum(map(len, listed)) < 40 * 2000


def test_a_disk_without_locks_is_written_but_not_cleaned(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "no locks")))
    with claim(tmp_path / "a"), atomic(tmp_path / "a") as partial:
        partial.write_text("first")
        write(tmp_path / "b", "second")
    assert contents(tmp_path) == {"a": "first", "b": "second"}


def test_errors_name_the_output_and_not_its_hiding_place(tmp_path):
    with pytest.raises(ValueError) as caught, together(tmp_path, False) as group:
        raise ValueError(f"{group / 'a'}: too long")
    assert str(caught.value) == f"{tmp_path / 'a'}: too long"
    with pytest.raises(FileNotFoundError) as caught, together(tmp_path, False) as group:
        (group / "a").read_text()
    assert caught.value.filename == str(tmp_path / "a") and not contents(tmp_path)

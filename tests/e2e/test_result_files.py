"""A result is no more readable than its inputs, and never takes the place of another's work."""

import os
import signal
import subprocess
from contextlib import contextmanager

import pytest
from export_support import kernel, write
from harness import GPUTAPE, gputape, report
from scripted import running

pytestmark = pytest.mark.usefixtures("usual_umask")
LAST_EVENT = b'{"ph": "X", "name": "last", "ts": 1, "dur": 1}]'


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def source(tmp_path, usual_umask):
    (tmp_path / "in").mkdir()
    return write(tmp_path / "in" / "in.json", [kernel("k", 10, 5)])


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def make(source, result, *options, **how):
    words = ["report", source, "--html"] if result.suffix == ".html" else ["export", source, "-o"]
    gputape(*words, result, *options, **how)
    return result.stat().st_mode & 0o777


@pytest.mark.parametrize("name", ["x.json", "x.sqlite", "x.csv.gz", "x.html"])
@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "expected"),
    [(0o644, 0o755, 0o644), (0o600, 0o755, 0o600), (0o644, 0o700, 0o600), (0o640, 0o755, 0o640), (0o604, 0o755, 0o600)],
)
def test_a_result_is_no_more_readable_than_its_input(source, out, name, file_mode, folder_mode, expected):
    source.chmod(file_mode)
    source.parent.chmod(folder_mode)
    assert make(source, out / name) == expected


def test_the_least_readable_input_decides(source, out):
    secret = write(source.parent / "secret.json", [kernel("k", 10, 5)])
    secret.chmod(0o600)
    assert make(source.parent, out / "folder.html") == 0o600
    assert make(source, out / "two.html", secret) == 0o600
    assert make("-", out / "pipe.csv", input=source.read_text()) == 0o600
    assert make(source, out / "always.tape") == 0o600


def test_an_older_result_does_not_lend_its_mode(source, out):
    assert make(source, out / "x.json") == 0o644
    source.chmod(0o600)
    assert make(source, out / "x.json", "--force") == 0o600


@contextmanager
def unfinished(result, *options):
    command = [GPUTAPE, "export", "-", "-o", result, *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        # More than a pipe holds, so the export has begun to read when this returns.
        child.stdin.write(b"[" + b"{}," * (1 << 18))
        child.stdin.flush()
        yield child


@pytest.mark.parametrize("name", ["x.json", "x.tape", "x.sqlite"])
def test_a_second_command_leaves_an_unfinished_result_alone(source, out, name):
    with unfinished(out / name) as first:
        assert "another process is writing" in gputape("export", source, "-f", "-o", out / name, status=1).stderr
        first.communicate(LAST_EVENT)
    assert first.returncode == 0 and os.listdir(out) == [name] and (out / name).stat().st_size


@pytest.mark.parametrize("older", [None, "older"])
@pytest.mark.parametrize("name", ["x.json", "x.sqlite"])
def test_a_file_that_appears_meanwhile_stays(out, name, older):
    if older:
        (out / name).write_text(older)
    with unfinished(out / name, "--force") as child:
        (out / name).write_text("another's work")
        assert b"made or changed it meanwhile" in child.communicate(LAST_EVENT)[1]
    assert child.returncode == 1 and os.listdir(out) == [name] and (out / name).read_text() == "another's work"


def test_force_spares_a_file_that_is_open_for_writing(source, out):
    with (out / "x.csv").open("w") as file:
        print("so far", file=file, flush=True)
        assert "another process is writing" in gputape("export", source, "-f", "-o", file.name, status=1).stderr
    assert os.listdir(out) == ["x.csv"] and (out / "x.csv").read_text() == "so far\n"


def test_a_tape_that_is_being_written_is_neither_replaced_nor_repaired(source, out):
    tape = out / "run.tape"
    with running(out, [], "calls=1 wait"):
        (file,) = tape.glob("*.gtape")
        for words in (["merge", source, "-f", "-o", file], ["repair", tape], ["repair", tape, "-o", out / "copy.tape"]):
            assert "still" in gputape(*words, status=1).stderr
    assert report(tape)["complete"] and os.listdir(out) == ["run.tape"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGALRM, signal.SIGRTMIN])
def test_a_signal_leaves_nothing(out, number):
    with unfinished(out / "x.json") as child:
        for _ in range(100):
            os.kill(child.pid, number)
        assert child.wait() == -number
    assert os.listdir(out) == []


def test_what_sigkill_leaves_is_in_sight_and_goes_with_the_next_result(source, out):
    with unfinished(out / "x.json") as child:
        child.kill()
    assert [(path.name, path.stat().st_size) for path in out.iterdir()] == [("x.json.gputape-part", 0)]
    make(source, out / "x.json")
    assert os.listdir(out) == ["x.json"]


def test_the_longest_name_can_be_written(source, out):
    assert make(source, out / ("x" * 250 + ".json")) and len(os.listdir(out)) == 1


@pytest.mark.parametrize(
    ("words", "known"),
    [
        (["merge", "-o", "x.tap"], ".tape"),
        (["repair", "-o", "x.json"], ".tape"),
        (["extract", "--launch", "0", "-o", "x.tape.gz"], ".tape"),
        (["report", "--html", "x.pdf"], ".html"),
    ],
)
def test_an_unknown_extension_is_refused_with_the_known_ones(source, out, words, known):
    assert known in gputape(*words, source, status=1, cwd=out).stderr.partition("extension")[2]
    assert os.listdir(out) == []

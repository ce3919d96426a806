"""Where an export goes: names, compression, pipes, failures, and the progress bar."""

import gzip
import os
import pty
import resource
import subprocess
import time

import pytest
from export_support import exported, kernel, write
from harness import GPUTAPE, gputape, names_in, report

FORMATS = ["pftrace", "json", "csv", "sqlite", "atp", "tape"]


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.json", [kernel(f"kernel {i}", 10 * i, 5) for i in range(2000)])


def test_the_extension_tells_the_format_and_the_compression(source, tmp_path):
    plain = exported(source, tmp_path / "out.json").read_bytes()
    assert exported(source, tmp_path / "OUT.JSON").read_bytes() == plain
    assert exported(source, tmp_path / "out.pftrace", "--format", "json").read_bytes() == plain
    assert gzip.decompress(exported(source, tmp_path / "out.json.gz").read_bytes()) == plain
    assert exported(source, tmp_path / "out.json.zst").read_bytes()[:4] == b"\x28\xb5\x2f\xfd"
    assert report(tmp_path / "out.json.zst")["kernels"] == report(source)["kernels"]
    assert gputape("export", "-", "--format=json", "-o", "-", input=source.read_text()).stdout == plain.decode()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "name the file to write with -o"),
        (["-o", "out", "--format", "xml"], "choose one of perfetto, json"),
        (["-o", "out.xml"], "one of .pftrace, "),
        (["-o", "out.jsn.gz"], ".json, .csv, "),
        (["-o", "-", "--format", "sqlite"], "can only be written to a file"),
        (["-o", "out.sqlite.gz"], "cannot be written compressed"),
        (["-o", "out.json", "--crlf"], "--crlf is for atp and csv"),
        (["-o", "missing/out.json"], "missing/out.json: cannot create: No such file"),
        (["-o", "..", "--format", "json"], "is a folder"),
        (["-o", "./in.json"], "is also an input"),
        (["-o", "in.json", "--force"], "is also an input"),
        (["absent.json", "-o", "out.json"], "absent.json: cannot open"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(source, tmp_path, options, message):
    before = source.read_bytes()
    assert message in gputape("export", source, *options, status=1, cwd=tmp_path).stderr
    assert names_in(tmp_path) == ["in.json"] and source.read_bytes() == before


@pytest.mark.parametrize(("command", "written"), [("export", "Perfetto protobuf"), ("merge", "tape")])
def test_a_name_that_tells_no_format_gets_the_usual_one(source, tmp_path, command, written):
    assert "does not tell the format" in gputape(command, source, "-o", tmp_path / "out").stderr
    assert written in gputape("info", tmp_path / "out").stdout


def test_an_input_is_known_under_any_name(source, tmp_path):
    (tmp_path / "soft.json").symlink_to(source)
    os.link(source, tmp_path / "hard.json")
    for name in ["soft.json", "hard.json"]:
        assert "is also an input" in gputape("export", source, "-o", tmp_path / name, status=1).stderr
    with source.open() as stdin:
        assert "is also an input" in gputape("export", "-", "-o", source, status=1, stdin=stdin).stderr


def test_a_replaced_file_keeps_its_mode_and_its_links(source, tmp_path):
    target = tmp_path / "target.csv"
    target.touch(0o640)
    source.chmod(0o644)
    (tmp_path / "link.csv").symlink_to(target)
    assert exported(source, tmp_path / "link.csv").is_symlink()
    assert target.read_text().startswith("kind,") and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("extension", ["tape", "json"])
def test_a_tape_is_replaced_only_with_force(source, tmp_path, extension):
    tape = exported(write(tmp_path / "old.json", [kernel("old", 1, 1)]), tmp_path / "old.tape")
    before = tape.read_bytes()
    assert "--force" in gputape("export", source, "-o", tape, "--format", extension, status=1).stderr
    assert tape.read_bytes() == before
    assert report(exported(source, tape, "--format", extension, "--force"))["kernels"]["count"] == 2000


@pytest.mark.parametrize("extension", FORMATS)
def test_a_failed_write_leaves_the_older_result(source, tmp_path, extension):
    older = tmp_path / f"out.{extension}"
    older.write_text("older")
    words = ["export", "--force", source, "-o", older]
    result = gputape(*words, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    assert f"{older}: cannot write" in result.stderr
    assert older.read_text() == "older" and names_in(tmp_path) == ["in.json", older.name]


def test_a_full_device_is_an_error(source):
    assert "No space left" in gputape("export", source, "--format", "json", "-o", "/dev/full", status=1).stderr


@pytest.mark.parametrize("extension", FORMATS)
def test_a_trace_with_no_events_gives_an_empty_result(tmp_path, extension):
    result = exported(write(tmp_path / "in.json", []), tmp_path / f"out.{extension}")
    assert result.stat().st_size
    if extension not in ("csv", "sqlite"):
        assert report(result)["kernels"]["count"] == 0


def stderr_of_export(folder, wait, on_terminal=True):
    """Holds the input back for `wait` seconds."""
    reader, writer = pty.openpty() if on_terminal else os.pipe()
    command = [GPUTAPE, "export", "-", "-o", folder / "out.pftrace"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=writer, env=environment) as child:
        child.stdin.write(b"[" + b"{}," * (1 << 18))
        child.stdin.flush()
        time.sleep(wait)
        child.communicate(b'{"ph": "X", "name": "last", "ts": 1, "dur": 1}]')
    assert child.returncode == 0
    os.write(writer, b"end")
    text = b""
    while not text.endswith(b"end"):
        text += os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    return text.decode().removesuffix("end")


def test_progress_shows_on_a_terminal_after_a_second_and_is_erased(tmp_path):
    text = stderr_of_export(tmp_path, 1.1)
    assert "standard input" in text and "\n" not in text
    assert text.endswith("\r\x1b[K")


def test_progress_never_reaches_a_pipe(tmp_path):
    assert stderr_of_export(tmp_path, 1.1, on_terminal=False) == ""


def test_protobuf_is_not_poured_on_a_terminal(source):
    reader, writer = pty.openpty()
    result = subprocess.run(
        [GPUTAPE, "export", source, "--format=perfetto", "-o", "-"], stdout=writer, stderr=subprocess.PIPE, timeout=60
    )
    os.close(reader)
    os.close(writer)
    assert result.returncode == 1 and b"not for a terminal" in result.stderr

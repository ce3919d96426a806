"""info and repair as users run them, and the format against its document."""

import gzip
import json
import resource
import shutil
import signal
import subprocess

import pytest
import tape_reader
from harness import GPUTAPE, ROOT, gputape, info, names_in, need_mounts, program, report, run, shared

KEPT = ROOT / "tests/data/version-1.tape"
STATUS = {"kill": -signal.SIGKILL}


def sample(folder, ending="clean", name="host-100.gtape"):
    folder.mkdir(exist_ok=True)
    run(program("tape_sample"), folder / name, ending, status=STATUS.get(ending, 0))
    return folder


def assert_readers_agree(path):
    listed = [event for event in info(path, "--events")["events"] if event["kind"] != "operation"]
    keys = ("kind", "name", "start_ns", "duration_ns", "thread", "args", "correlation", "stream", "bytes", "count")

    def summary(events):
        return sorted(json.dumps([event.get(key) or 0 for key in keys], sort_keys=True) for event in events)

    for index, process in enumerate(tape_reader.read(path).values()):
        ours = [event for event in listed if event["process"] == index]
        unfinished = [event for event in ours if "unfinished" in event.get("flags", "")]
        theirs = [event for event in map(process.event, process.records) if event["kind"] != "operation"]
        assert theirs
        assert summary(theirs) == summary(event for event in ours if event not in unfinished)
        assert process.unfinished_names() == sorted(event["name"] for event in unfinished)


@pytest.mark.parametrize("ending", ["clean", "kill"])
def test_the_document_is_enough_to_write_a_reader(tmp_path, ending):
    path = sample(tmp_path, ending) / "host-100.gtape"
    assert_readers_agree(path)
    process = tape_reader.read(path)[1]
    assert process.ending == {"clean": 1, "kill": 3}[ending]
    assert process.properties == {"pid": "100", "name": "sample"}
    (upload,) = [event for event in map(process.event, process.records) if event["kind"] == "operation"]
    assert process.blobs[upload["args"]["low"], upload["args"]["high"]] == b"some data".ljust(200, b"\0")


def test_the_document_covers_compressed_and_converted_tapes(tmp_path):
    run(program("tape_load"), "launches", tmp_path / "load.tape", 5000)
    assert_readers_agree(tmp_path / "load.tape")
    arguments = {"signed": -1, "text": "é", "list": [1.5, None], "long": "x" * 200000}
    events = [{"ph": "X", "name": "f", "pid": pid, "tid": 1, "ts": 5, "dur": 1, "args": arguments} for pid in (1, 2)]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    gputape("export", tmp_path / "trace.json", "-o", tmp_path / "converted.tape")
    assert_readers_agree(tmp_path / "converted.tape")
    assert [event["args"] for event in info(tmp_path / "converted.tape", "--events")["events"]] == [arguments] * 2


def test_a_tape_of_version_1_stays_readable(tmp_path):
    """Never make these files again: they stand for the tapes that users have."""
    expected = json.loads(KEPT.with_suffix(".json").read_text())
    folder = shutil.copytree(KEPT, tmp_path / "kept.tape")
    (folder / "host-2.gtape.pool").write_bytes(gzip.decompress((folder / "host-2.gtape.pool.gz").read_bytes()))
    found = info(folder, "--events")
    assert len(expected["events"]) > 100
    for key, value in expected.items():
        assert found[key] == value, key


@pytest.mark.parametrize(
    ("ending", "shown", "warning"),
    [
        ("clean", "clean", None),
        ("exec", "clean", None),
        ("abrupt", "abrupt", "without running its exit handlers; calls in progress: wait (thread 101)"),
        ("kill", "killed", "it was killed, or it crashed; calls in progress: wait (thread 101)"),
    ],
)
def test_repair_changes_nothing_that_a_tape_says(tmp_path, ending, shown, warning):
    tape = sample(tmp_path / "t.tape", ending)
    before = info(tape, "--events")
    assert before["complete"] == (warning is None)
    assert before["needs_repair"] == (ending != "clean")
    assert before["processes"][0]["ending"] == shown
    assert before["by_kind"]["kernel"] == 6
    assert [warning in text for text in before["warnings"]] == ([True] if warning else [])

    gputape("repair", tape, "-o", tmp_path / "one.tape")
    assert info(tape, "--events") == before
    assert ("needs no repair" if ending == "clean" else "repaired 1 of 1") in gputape("repair", tape).stdout
    assert names_in(tape) == ["host-100.gtape"]
    for path in (tape, tmp_path / "one.tape"):
        after = info(path, "--events")
        assert not after["needs_repair"]
        assert [after[key] for key in ("events", "processes")] == [before[key] for key in ("events", "processes")]
        assert len(after["warnings"]) == len(before["warnings"])
    assert (tmp_path / "one.tape").stat().st_mode & 0o777 == 0o600


def test_info_shows_what_a_recording_holds(tmp_path):
    result = gputape("info", "--events", sample(tmp_path / "t.tape"))
    text = " ".join(result.stdout.split())
    assert result.stderr == ""
    for part in (
        "Format: tape, version 1",
        "Complete: yes",
        "kernel: 6",
        "cannot replay: memory is shared with another process",
        "operations: 1",
        "code and data: 200 B in 1 blob",
        "launch(result=SUCCESS, queue=0x7f0000001000, offset=0, kernel=saxpy, scale=0.5, options=-O2)",
        "operation upload(low=",
    ):
        assert part in text


def test_a_tape_that_is_being_written_is_read_but_not_repaired(tmp_path):
    command = [program("tape_sample"), tmp_path / "p.gtape", "wait"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        live = info(tmp_path)
        refusal = gputape("repair", tmp_path, status=1).stderr
        writer.communicate(b"\n")
    assert live["live"] and live["processes"][0]["ending"] == "running" and live["by_kind"]["kernel"] == 6
    assert "still writing" in refusal
    assert info(tmp_path)["complete"]


def test_a_repair_that_cannot_finish_loses_nothing(tmp_path):
    tape = sample(tmp_path / "t.tape", "kill")
    before = {path: path.read_bytes() for path in tape.iterdir()}
    result = gputape("repair", tape, status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
    assert "File too large" in result.stderr
    assert {path: path.read_bytes() for path in tape.iterdir()} == before
    assert "is an input" in gputape("repair", tape, "-o", tape / "host-100.gtape", status=1).stderr


@pytest.mark.parametrize(
    ("lines", "complete", "warning"),
    [
        (b"command=true\nended=exit 0\n", True, None),
        (b"command=true\nwarning=it is \x1b[1mstatic\n", True, "it is \\x1b[1mstatic"),
        (b"\xef\xbb\xbfcommand=true\r\n\r\nended=signal 9\r\nended=exit 0", False, "ended by signal 9\n"),
        (b"command=true\nincomplete=no room\n", False, "no room"),
    ],
)
def test_the_run_file_speaks_for_a_tape_with_no_process(tmp_path, lines, complete, warning):
    tape = tmp_path / "t.tape"
    tape.mkdir()
    (tape / "run").write_bytes(lines)
    gputape("repair", tape, "-o", tmp_path / "one.tape")
    for path in (tape, tmp_path / "one.tape"):
        assert report(path)["complete"] == complete
        assert info(path)["properties"]["command"] == "true"
        stderr = gputape("info", path).stderr
        assert warning in stderr if warning else not stderr


def test_one_bad_file_does_not_cost_a_folder_of_many(tmp_path):
    tape = sample(tmp_path / "t.tape")
    for pid in range(101, 300):
        shutil.copy(tape / "host-100.gtape", tape / f"host-{pid}.gtape")
    (tape / "host-7.gtape").touch()
    (tape / "._host-100.gtape").write_bytes(b"a file manager's companion")
    result = gputape("info", "--json", tape, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99)))
    found = json.loads(result.stdout)
    assert found["by_kind"]["kernel"] == 200 * 6 and not found["complete"]
    assert ["host-7.gtape" in text for text in found["warnings"]] == [True]
    assert "repaired 1 of 201 files" in gputape("repair", tape).stdout
    repaired = info(tape)
    assert not repaired["needs_repair"] and not repaired["complete"]


def test_a_full_disk_costs_records_and_not_the_program(tmp_path):
    need_mounts(tmp_path)
    script = 'mount -t tmpfs -o size=3m small "$0"; "$1" launches "$0/p.gtape" 1000000; "$2" info --json "$0"'
    result = run("unshare", "-rm", "sh", "-c", script, tmp_path, program("tape_load"), GPUTAPE)
    found = json.loads(result.stdout)
    assert "No space left on device; the program goes on" in result.stderr
    assert found["lost"] and found["event_count"] and found["lost"] + found["event_count"] == 1001000


def test_a_tape_is_read_compressed_or_from_a_pipe(tmp_path):
    path = sample(tmp_path) / "host-100.gtape"
    (tmp_path / "t.gz").write_bytes(gzip.compress(path.read_bytes()))
    piped = run("sh", "-c", 'cat "$1" | "$0" info --json --events -', GPUTAPE, path).stdout
    events = info(path, "--events")["events"]
    assert info(tmp_path / "t.gz", "--events")["events"] == json.loads(piped)["events"] == events


@pytest.mark.parametrize("command", ["info", "repair"])
def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path, command):
    (tmp_path / "folder").mkdir()
    (tmp_path / "empty").touch()
    (tmp_path / "stub").write_bytes(b"\x89GTAPE\r\n\1\0")
    (tmp_path / "text").write_text("hello")
    causes = {"missing": "No such file", "folder": "tape", "empty": "empty", "stub": "cut off", "text": "tape"}
    for name, cause in causes.items():
        message = gputape(command, name, status=1, cwd=tmp_path).stderr
        assert cause in message.partition(f"error: {name}: ")[2]


def test_a_real_trace_gives_the_same_report_as_a_tape(tmp_path):
    trace = shared("traces/kineto-2021-resnet50.json.gz")
    gputape("export", trace, "-o", tmp_path / "t.tape")
    before, after = report(trace), report(tmp_path / "t.tape")
    for key in ("complete", "processes", "kernels", "copies", "calls", "markers", "functions"):
        assert before[key] == after[key]
    assert info(trace)["format"] == "Chrome JSON"
    assert info(trace)["by_kind"] == info(tmp_path / "t.tape")["by_kind"]

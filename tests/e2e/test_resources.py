"""The program's descriptors are its own, and a lack of space or descriptors costs only what it must, counted."""

import subprocess

import pytest
from harness import GPUTAPE, counts, gputape, info, need_mounts, program, report, run
from scenes import record, trace

MANY = 100_000
WORK = 2 + MANY + 1000
CAUSES = {"size": "File too large", "descriptors": "Too many open files", "disk": "No space left"}


def resources(*words):
    return [program("guest_resources"), *words]


def run_short_of(what, scene, tape, killed=False):
    """Returns the report, and what it has of events, kept or lost."""
    env = {"KILLED": 1} if killed else {}
    if what == "disk":
        disk = tape.parent / "disk"
        disk.mkdir()
        need_mounts(disk)
        script = 'mount -t tmpfs -o size=8m small disk; "$@"; cp -r disk/run.tape "$0"'
        command = [GPUTAPE, "trace", "-q", "-o", "disk/run.tape", "--", *resources(scene, "disk/filler")]
        result = run("unshare", "-rm", "sh", "-c", script, tape, *command, env=env, cwd=tape.parent)
    else:
        result = trace(tape, resources(scene, what), env=env, status=None, cwd=tape.parent)
    assert not result.stdout and CAUSES[what] in result.stderr
    summary = report(tape)
    assert summary["lost"] and not summary["complete"]
    assert any(CAUSES[what] in warning for warning in info(tape)["warnings"])
    kept = sum(counts(summary["markers"]).values()) + summary["calls"]["count"]
    return summary, kept + summary["lost"]


@pytest.mark.parametrize("what", CAUSES)
@pytest.mark.parametrize(("scene", "killed"), [("midway", True), ("new_thread", False), ("new_process", True)])
def test_tracing_goes_on_after_a_shortage(tape, what, scene, killed):
    summary, events = run_short_of(what, scene, tape, killed)
    assert (events, counts(summary["markers"])["after"]) == (WORK + MANY, MANY)
    assert not list(tape.glob("*-missing"))


@pytest.mark.parametrize("what", CAUSES)
@pytest.mark.parametrize("killed", [False, True])
def test_kept_and_lost_add_up_when_a_shortage_lasts(tape, what, killed):
    assert run_short_of(what, "for_good", tape, killed)[1] == WORK


@pytest.mark.parametrize("what", CAUSES)
def test_a_process_that_never_gets_a_file_is_named(tape, what):
    summary, events = run_short_of(what, "process_for_good", tape)
    assert (events, summary["lost"]) == (WORK, WORK - 2)
    gputape("repair", tape, "-o", tape.with_name("one.gtape"))
    for found in (info(tape), info(tape.with_name("one.gtape"))):
        child = found["processes"][1]
        assert (found["complete"], found["lost"], child["name"]) == (False, WORK - 2, "guest_resources")
        assert any(f"no record of process {child['pid']} (guest_resources)" in line for line in found["warnings"])


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("scene", ["small_uploads", "large_upload"])
def test_a_recording_says_that_it_has_a_hole(tape, scene, killed):
    record(tape, resources(scene, "size"), env={"KILLED": 1} if killed else {}, status=-9 if killed else 0)
    assert any("cannot be replayed past it" in line for line in info(tape)["processes"][0]["unreplayable"])
    assert "cannot be replayed past it" in gputape("replay", tape, status=1).stderr


@pytest.mark.parametrize(("words", "flags"), [([], []), ([], ["--print"]), (["after exec"], [])])
def test_no_message_lands_in_a_file_that_has_descriptor_2(tape, words, flags):
    trace(tape, resources("data_as_stderr", *words), *flags, cwd=tape.parent)
    assert (tape.parent / "data").read_bytes() == b""
    warnings = "\n".join(info(tape)["warnings"])
    assert "File too large" in warnings and ("were not printed" in warnings) == bool(flags)


def test_a_message_that_cannot_be_written_raises_no_signal(tape, tmp_path):
    command = [GPUTAPE, "trace", "-q", "-f", "-o", tape, "--", *resources("no_room_at_all")]
    with (tmp_path / "log").open("w") as log:
        assert subprocess.run(command, stderr=log, check=False).returncode == 0
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert process.wait(60) == 0


def test_another_thread_may_close_and_open_every_descriptor(tape):
    trace(tape, resources("closes_all"), cwd=tape.parent)
    summary = report(tape)
    assert (summary["complete"], counts(summary["markers"])) == (True, {"range": 300_000})
    assert (tape.parent / "data").read_bytes() == b""


def test_the_tape_closes_under_running_threads(tape):
    trace(tape, resources("leaves_threads"))
    summary = report(tape)
    assert (summary["complete"], summary["lost"], counts(summary["markers"])["range"]) == (True, 0, 1000)
    unfinished = {event["name"] for event in summary["unfinished"]["events"]}
    assert unfinished <= {"the longer of two names", "short", "clFlush", "clFinish"}

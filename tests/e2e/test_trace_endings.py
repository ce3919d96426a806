"""However a traced program ends, its tape is kept and its exit status is gputape's."""

import os
import random
import signal
import sys
import time

import pytest
from harness import GPUTAPE, counts, gputape, need_mounts, report, run
from scenes import running, scene, size, trace


def assert_cut_short(tape, in_progress):
    summary = report(tape)
    assert not summary["complete"]
    assert counts(summary["kernels"]) == {"stir": 10}
    assert counts(summary["calls"])["clEnqueueNDRangeKernel"] == 10
    assert [event["name"] for event in summary["unfinished"]["events"]] == in_progress
    assert "incomplete" in gputape("report", tape).stderr


@pytest.mark.parametrize(
    ("number", "whole_group"), [(signal.SIGKILL, False), (signal.SIGKILL, True), (signal.SIGINT, True)]
)
def test_killed_inside_a_call(tape, number, whole_group):
    with running(tape, scene("ends", "wait")) as (tracer, pid):
        time.sleep(1)
        os.kill(-tracer.pid if whole_group else pid, number)
        assert tracer.wait(60) == -number
    assert_cut_short(tape, ["clWaitForEvents"])


def test_crashes(tape):
    trace(tape, scene("ends", "crash"), status=-signal.SIGSEGV, cwd=tape.parent)
    assert_cut_short(tape, [])


def test_ends_without_its_exit_handlers(tape):
    trace(tape, scene("ends", "_exit"), status=5, cwd=tape.parent)
    summary = report(tape)
    assert (counts(summary["kernels"]), summary["complete"]) == ({"stir": 10}, True)


def test_each_signal_arrives_once(tape):
    with running(tape, scene("signals")) as (tracer, _):
        for send, name in ((os.killpg, "INT"), (os.kill, "INT"), (os.kill, "USR1"), (os.killpg, "HUP")):
            send(tracer.pid, signal.Signals[f"SIG{name}"])
            assert tracer.stdout.readline() == f"{name}\n"
            time.sleep(0.2)
        tracer.terminate()
        assert tracer.stdout.read() == ""
        assert tracer.wait(60) == 9


def test_kills_at_random_moments_lose_no_returned_call(tmp_path):
    moments = random.Random(1)
    tally = tmp_path / "tally"
    for number in range(size(15, 1000)):
        tape = tmp_path / f"{number}.tape"
        tally.write_bytes(bytes(8))
        with running(tape, scene("tally", tally)) as (tracer, pid):
            time.sleep(moments.uniform(0, 0.02))
            os.kill(-tracer.pid if number % 2 else pid, signal.SIGKILL)
            tracer.stdout.read()
            tracer.wait(60)
        returned = int.from_bytes(tally.read_bytes(), sys.byteorder)
        summary = report(tape)
        assert summary["calls"]["count"] - returned in (0, 1)
        assert (summary["complete"], summary["lost"]) == (False, 0)
        run("rm", "-r", tape)


def test_a_program_with_no_gpu_keeps_its_streams_and_status(tape):
    script = 'read line; echo "$line"; echo to-stderr >&2; exit 42'
    result = gputape("trace", "-o", tape, "--", "sh", "-c", script, input="hello\n", status=42)
    assert result.stdout == "hello\n"
    assert result.stderr.startswith("to-stderr\n") and "warning" not in result.stderr
    summary = report(tape)
    assert (summary["complete"], summary["calls"]["count"]) == (True, 0)


def test_a_program_that_cannot_run(tape, tmp_path):
    assert "No such file" in trace(tape, ["no-such-program"], status=127).stderr
    assert "Is a directory" in trace(tape, [tmp_path], status=126).stderr
    assert not tape.exists()


def test_a_tape_is_replaced_only_when_asked(tape, tmp_path):
    trace(tape, scene("calls", 1))
    assert "--force" in trace(tape, scene("calls", 2), status=1).stderr
    assert report(tape)["calls"]["count"] == 1
    trace(tape, scene("calls", 3), "--force")
    assert report(tape)["calls"]["count"] == 3
    (tape / "thesis.tex").write_text("mine")
    assert "not a tape" in trace(tape, scene("calls", 4), "--force", status=1).stderr
    assert report(tape)["calls"]["count"] == 3
    for count in (5, 6):
        gputape("trace", "--", *scene("calls", count), cwd=tmp_path)
    assert [report(tmp_path / f"opencl_scenes{n}.tape")["calls"]["count"] for n in ("", "-2")] == [5, 6]


def test_the_ranks_of_one_job_share_a_folder_and_another_job_does_not(tape):
    script = 'for RANK in 0 1 2; do export RANK; "$@" & done; wait'
    job = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
    run("sh", "-c", script, "sh", GPUTAPE, "trace", "-q", "-o", tape, "--", *scene("calls", 10), env=job)
    trace(tape, scene("calls", 10), env={**job, "SLURM_STEP_ID": 1, "RANK": 0}, status=1)
    summary = report(tape)
    assert (summary["complete"], summary["processes"], summary["calls"]["count"]) == (True, 3, 30)


def test_a_folder_that_cannot_be_made_leaves_the_program_unharmed(tmp_path):
    (tmp_path / "file").touch()
    result = trace(tmp_path / "file/run.tape", scene("calls", 10))
    assert result.stdout.startswith("digest")
    assert "runs untraced" in result.stderr and "Not a directory" in result.stderr


@pytest.mark.parametrize(("mount", "cause"), [("ro", "Read-only"), ("size=64k", "No space"), ("size=2m", "No space")])
def test_a_full_or_read_only_disk_leaves_the_program_unharmed(tmp_path, mount, cause):
    need_mounts(tmp_path)
    script = f'mount -t tmpfs -o {mount} small "$0" && "$@"'
    command = [GPUTAPE, "trace", "-o", tmp_path / "run.tape", "--", *scene("calls", 5_000_000)]
    result = run("unshare", "-rm", "sh", "-c", script, tmp_path, *command)
    assert result.stdout.startswith("digest")
    assert cause in result.stderr
    assert mount != "size=2m" or "lost" in result.stderr


def test_a_limit_on_file_sizes_leaves_the_program_unharmed(tape):
    command = [GPUTAPE, "trace", "-o", tape, "--", *scene("calls", 1_000_000)]
    result = run("sh", "-c", 'ulimit -f 200 && "$@"', "sh", *command)
    assert result.stdout.startswith("digest")
    assert "File too large" in result.stderr

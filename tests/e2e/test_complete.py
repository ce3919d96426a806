"""`complete` is true exactly when nothing is missing, and alike warnings are one line."""

import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from harness import gputape, info, report
from scenes import running, trace

# mark() makes one marker.
PRELUDE = """
import ctypes, multiprocessing, os, signal, sys
runtime = ctypes.CDLL(None)
def mark(_=None): runtime.roctxMarkA(b"mark")
def child(body):
    pid = os.fork()
    if not pid:
        mark()
        body()
        os._exit(0)
    return pid
"""


def python(script):
    return [sys.executable, "-S", "-c", PRELUDE + script]


def verdicts(tape):
    """What every way of reading or copying the tape says."""
    copies = [tape.with_name(f"copy{suffix}") for suffix in (".json", ".pftrace", ".tape", ".sqlite")]
    for copy in copies:
        gputape("export", "--force", tape, "-o", copy)
    with closing(sqlite3.connect(copies.pop())) as database:
        rows = database.execute("SELECT complete FROM processes").fetchall()
    copies.append(tape.with_name("repaired.tape"))
    gputape("repair", "--force", tape, "-o", copies[-1])
    return {info(tape)["complete"], all(row[0] for row in rows), *(report(it)["complete"] for it in (tape, *copies))}


def rank(tape, number, command, size=4):
    trace(tape, command, env={"RANK": number, "WORLD_SIZE": size, "GPUTAPE_JOB": "job"})


def test_a_rank_that_never_started_is_missed_and_a_silent_one_is_not(tape):
    rank(tape, 0, python("mark()"))
    rank(tape, 2, ["true"])
    assert verdicts(tape) == {False}
    [warning] = info(tape)["warnings"]
    assert "lacks 2 of the job's 4 ranks (1, 3)" in warning
    rank(tape, 1, ["true"])
    rank(tape, 3, python("mark()"))
    assert verdicts(tape) == {True}
    assert info(tape)["warnings"] == []


@pytest.mark.parametrize(("started", "complete"), [("0 1 2", True), ("0 2", False)])
def test_ranks_that_the_program_starts(tape, started, complete):
    script = f'"$@"; for RANK in {started}; do RANK=$RANK WORLD_SIZE=3 sh -c "env true"; done'
    trace(tape, ["sh", "-c", script, "sh", *python("mark()")])
    assert report(tape)["complete"] == complete
    assert (tape / "run").read_text().count("started=") == len(started.split())


def test_the_tapes_of_two_machines_are_complete_together(tmp_path):
    first, second, packed, merged = (tmp_path / f"{name}.tape" for name in ("first", "second", "packed", "merged"))
    for number, tape in enumerate((first, second)):
        rank(tape, number, python("mark()"), size=2)
        assert not report(tape)["complete"]
    gputape("repair", second, "-o", packed)
    gputape("merge", first, packed, "-o", merged)
    assert report(first, second)["complete"] and report(merged)["complete"]


@pytest.mark.parametrize("gone", ["child", "before exec", "after exec", "run"])
def test_a_file_that_is_gone_is_missed(tape, gone):
    trace(tape, python(f"os.waitpid(child(int), 0); mark(); os.execv(sys.executable, {python('mark()')!r})"))
    assert verdicts(tape) == {True}
    [after_exec] = tape.glob("*-*-2.gtape")
    before_exec = tape / after_exec.name.replace("-2.gtape", ".gtape")
    [child] = set(tape.glob("*.gtape")) - {before_exec, after_exec}
    path = {"child": child, "before exec": before_exec, "after exec": after_exec, "run": tape / "run"}[gone]
    path.unlink()
    assert verdicts(tape) == {False}
    [warning] = info(tape)["warnings"]
    assert path.name in warning.partition("incomplete")[2]


@pytest.mark.parametrize(
    ("after_exec", "spoil", "cause"),
    [
        (False, lambda _: b"", "cut off"),
        (True, lambda content: content[:100], "cut off"),
        (True, lambda content: bytes(len(content)), "damaged"),
    ],
)
def test_a_file_that_has_lost_its_start_is_not_called_gone(tape, after_exec, spoil, cause):
    trace(tape, python(f"mark(); os.execv(sys.executable, {python('mark()')!r})"))
    path = sorted(tape.glob("*.gtape"), key=lambda path: len(path.name))[after_exec]
    path.write_bytes(spoil(path.read_bytes()))
    gputape("repair", tape, "-o", copy := tape.with_name("copy.gtape"))
    for command, read in (("info", tape), ("report", tape), ("info", copy)):
        said = gputape(command, read).stderr
        assert f"are missing: {path.name} is {cause} near its start" in said and "is gone" not in said


def test_each_file_of_a_process_is_missed_for_its_own_reason(tape):
    trace(tape, python(f"mark(); os.execv(sys.executable, {python('mark()')!r})"))
    first, second = sorted(tape.glob("*.gtape"), key=lambda path: len(path.name))
    first.unlink()
    second.write_bytes(b"")
    said = gputape("info", tape).stderr
    assert f"{first.name} is gone" in said and f"{second.name} is cut off near its start" in said


def test_a_renamed_file_is_not_missed_and_one_alone_speaks_for_itself(tape):
    for number in range(2):
        rank(tape, number, python("mark()"), size=2)
    renamed = shutil.move(next(tape.glob("*.gtape")), tape / "mine.gtape")
    assert report(tape)["complete"] and report(renamed)["complete"]


def test_a_pool_of_workers_that_ends_well(tape):
    script = """
with multiprocessing.get_context("fork").Pool(3) as pool: pool.map(mark, range(30), 1)
for _ in range(3): os.waitpid(child(int), 0)
"""
    trace(tape, python(script))
    summary = info(tape)
    assert (summary["event_count"], summary["warnings"]) == (33, [])
    assert verdicts(tape) == {True}


@pytest.mark.parametrize(
    ("before", "name", "complete"),
    [("pass", "SIGTERM", True), ("runtime.roctxRangePushA(b'open')", "SIGTERM", False), ("pass", "SIGKILL", False)],
)
def test_a_worker_is_whole_only_if_it_was_terminated_while_idle(tape, before, name, complete):
    script = f"""
ready, tell = os.pipe()
def work(): {before}; os.write(tell, b"."); signal.pause()
pid = child(work)
os.read(ready, 1); os.kill(pid, signal.{name}); os.waitpid(pid, 0)
"""
    trace(tape, python(script))
    assert verdicts(tape) == {complete}


def test_a_worker_may_be_terminated_as_a_group(tape):
    script = """
ready, tell = os.pipe()
def work(): os.setsid(); os.write(tell, b"."); signal.pause()
pid = child(work)
os.read(ready, 1); os.killpg(pid, signal.SIGTERM); os.waitpid(pid, 0)
"""
    trace(tape, python(script))
    assert (info(tape)["event_count"], verdicts(tape)) == (1, {True})


def test_a_job_is_incomplete_while_it_runs_even_between_its_processes(tape):
    script = '"$@"; echo ready $$; exec sleep 60'
    with running(tape, ["sh", "-c", script, "sh", *python("mark()")]):
        summary = info(tape)
    assert (summary["complete"], summary["live"], summary["event_count"]) == (False, True, 1)


def test_a_pool_file_that_is_gone_is_missed(tape):
    # The launcher would move the pool into the file, so the copy is made before that.
    script = "import shutil; os.waitpid(child(int), 0); shutil.copytree(os.environ['GPUTAPE_OUTPUT'], sys.argv[1])"
    trace(tape.with_name("original.tape"), [*python(script), tape])
    assert verdicts(tape) == {True}
    next(tape.glob("*.pool")).unlink()
    assert verdicts(tape) == {False}


def test_alike_warnings_are_one_line_everywhere(tape, tmp_path):
    trace(tape, python("for _ in range(20): os.waitpid(child(lambda: os.kill(os.getpid(), 9)), 0)"))
    summary = info(tape)
    pids = [str(process["pid"]) for process in summary["processes"]]
    [warning] = summary["warnings"]
    assert warning.startswith(f"{tape}: process {pids[0]}: ")
    assert warning.endswith(f" (20 like this: also {', '.join(pids[1:8])} and more)")
    page = tmp_path / "page.html"
    for flags in ([], ["--html", page]):
        assert gputape("report", tape, *flags).stderr == f"warning: {warning}\n"
    assert page.read_text().count("it was killed") == 1

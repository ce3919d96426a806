"""--ring is a bound, however threads, processes and names come and go."""

import json
import os
import shutil
import stat
import subprocess
import time
from contextlib import contextmanager

import pytest
from harness import BUILD, GPUTAPE, compile_c, gputape, info, run

RING = 1 << 20
SOURCE = r"""
#define _GNU_SOURCE
#include <gputape/markers.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
void *clCreateKernel(void *, const char *, int *);

/* Marks "NUMBER NOISE": the noise fills a ring with few events. */
static void count(long marks) {
    unsigned long noise = getpid();
    for (long i = 1; i <= marks; i++) {
        char name[256];
        int size = sprintf(name, "%ld ", i);
        while (size < 200) name[size++] = 'A' + ((noise = noise * 6364136223846793005 + 1) >> 60);
        name[size] = 0;
        gputape_mark(name);
    }
}
static void *marks(void *n) { for (long i = (long)n; i--;) gputape_mark("m"); return 0; }
static void *named(void *n) {
    char name[16];
    sprintf(name, "thread %ld", (long)n);
    pthread_setname_np(pthread_self(), name);
    gputape_mark(name);
    count(1);
    return 0;
}
static void await_input(void) { puts("ready"); fflush(stdout); getchar(); }

int main(int argc, char **argv) {
    for (char **word = argv + 1; *word; word += 3) {
        long n = atol(word[1]), each = atol(word[2]);
        pthread_t threads[64];
        char name[64];
#define IS(what) !strcmp(*word, what)
        if (IS("count")) count(n);
        if (IS("wait")) await_input();
        if (IS("die")) raise(SIGKILL);
        for (long i = 0; IS("threads") && i < n; i++) pthread_create(threads + i, 0, marks, (void *)each);
        for (long i = 0; IS("threads") && i < n; i++) pthread_join(threads[i], 0);
        for (long i = 1; IS("named") && i <= n; i++)
            pthread_create(threads, 0, named, (void *)i), pthread_join(*threads, 0);
        for (long i = 1; IS("kernels") && i <= n; i++)
            sprintf(name, "%ld %lx", i, i * 0x9e3779b97f4a7c15), clCreateKernel(0, name, 0);
        for (long i = 0; (IS("exit") || IS("_exit") || IS("crash") || IS("together")) && i < n; i++) {
            if (!fork()) {
                count(each);
                if (IS("crash")) raise(SIGKILL);
                if (IS("together")) await_input();
                if (IS("exit")) exit(0);
                _exit(0);
            }
            if (!IS("together")) wait(0);
        }
        while (wait(0) > 0);
    }
}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("ring") / "app", SOURCE, "-pthread", "-lOpenCL")


def command(app, tape, *steps):
    """Each step is a word and up to two numbers."""
    words = [word for step in steps for word in (step + " 0 0").split()[:3]]
    return ["trace", "-q", "--ring", "1M", "-o", tape, "--", app, *words]


@contextmanager
def running(app, tape, *steps, ready=1):
    with subprocess.Popen([GPUTAPE, *command(app, tape, *steps)], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        try:
            for _ in range(ready):
                assert job.stdout.readline() == b"ready\n"
            yield job
        finally:
            job.stdin.close()


def size_of(tape, pools=True):
    while True:
        try:
            return sum(file.stat().st_size for file in tape.iterdir() if pools or file.suffix != ".pool")
        except FileNotFoundError:
            continue


def await_size(tape, limit, **options):
    deadline = time.monotonic() + 20
    while size_of(tape, **options) > limit:
        assert time.monotonic() < deadline, sorted(os.listdir(tape))
        time.sleep(0.02)


def latest_by_thread(found):
    """Checks that each thread's marks are unbroken, and gives their last numbers."""
    numbers = {}
    for event in found["events"]:
        numbers.setdefault((event["process"], event["thread"]), []).append(int(event["name"].split()[0]))
    for kept in numbers.values():
        assert sorted(kept) == list(range(min(kept), max(kept) + 1))
    return [max(kept) for kept in numbers.values()]


def test_it_keeps_the_latest_events_and_every_copy_agrees(app, tape):
    gputape(*command(app, tape, "count 50000"))
    found = info("--events", tape)
    assert RING * 2 / 3 < size_of(tape) < RING * 1.3
    assert (found["complete"], found["lost"], latest_by_thread(found)) == (True, 0, [50000])
    assert 5000 < found["event_count"] < 20000
    assert "dropped by request" in found["warnings"][0]
    gputape("repair", tape, "-o", tape.with_name("one.tape"))
    assert info("--events", tape.with_name("one.tape"))["events"] == found["events"]


def test_a_ring_that_is_not_full_drops_nothing(app, tape):
    gputape(*command(app, tape, "count 3000", "exit 3 500"))
    found = info(tape)
    assert (found["event_count"], found["warnings"], found["complete"]) == (4500, [], True)


def test_segments_that_are_missing_or_damaged_are_noticed(app, tape):
    gputape(*command(app, tape, "count 20000"))
    [file] = tape.glob("*.gtape")
    alone = info(shutil.copy(file, tape.parent))
    assert not alone["complete"] and "copy the whole folder" in alone["warnings"][0]
    segment = max(tape.glob("*.ring-*"), key=lambda path: path.stat().st_size)
    os.truncate(segment, 1000)
    assert not info(tape)["complete"]


def test_many_threads_leave_it_full(app, tape):
    gputape(*command(app, tape.with_name("one.tape"), "threads 1 1600000"))
    gputape(*command(app, tape, "threads 16 100000"))
    assert info(tape.with_name("one.tape"))["event_count"] / 10 < info(tape)["event_count"] < 1600000
    assert size_of(tape) < 2 * RING


@pytest.mark.parametrize("ending", ["count 0", "die"])
def test_threads_that_come_and_go_keep_their_names_and_leave_nothing_behind(app, tape, ending):
    gputape(*command(app, tape, "named 5000", ending), status=None)
    assert size_of(tape, pools=False) < RING * 1.1
    gputape("export", tape, "-o", tape.with_name("t.json"))
    events = json.loads(tape.with_name("t.json").read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    marks = {event["tid"]: event["name"] for event in events if event["name"].startswith("thread ")}
    assert "thread 5000" in marks.values() and "thread 1" not in marks.values()
    assert {thread: names[thread] for thread in marks} == marks


def test_ever_new_names_are_dropped_with_their_calls(app, tape):
    gputape(*command(app, tape, "kernels 150000"))
    assert size_of(tape) < RING * 1.2
    names = [event["args"]["kernel_name"] for event in info("--events", tape)["events"]]
    first = 150001 - len(names)
    assert 1 < first < 140000
    assert names == [f"{i} {i * 0x9E3779B97F4A7C15 % 2**64:x}" for i in range(first, 150001)]


@pytest.mark.parametrize("how", ["exit", "_exit"])
def test_ended_processes_are_dropped_while_the_job_runs(app, tape, how):
    with running(app, tape, "count 1", f"{how} 100 500", "wait"):
        await_size(tape, 2 * RING)
    found = info("--events", tape)
    kept = len(found["processes"]) - 1
    assert 10 < kept < 30 and size_of(tape) < 1.2 * RING
    assert (found["complete"], found["lost"], found["event_count"]) == (True, 0, 1 + kept * 500)
    [warning] = found["warnings"]
    assert f"{100 - kept} ended processes were dropped by request" in warning
    assert (tape / "run").read_text().count("process=") == kept + 1


def test_a_worker_that_leaves_by_exit_frees_its_pool_without_a_supervisor(app, tape):
    settings = {"LD_PRELOAD": BUILD / "lib/gputape/libgputape-runtime.so", "GPUTAPE_OUTPUT": tape}
    run(app, "_exit", 3, 10, env=settings | {"GPUTAPE_RING": "1M", "ASAN_OPTIONS": "verify_asan_link_order=0"})
    assert not list(tape.glob("*.pool"))
    found = info(tape)
    assert (found["complete"], found["event_count"]) == (True, 30)
    assert [process["ending"] for process in found["processes"]] == ["abrupt"] * 3


def test_a_dropped_process_that_crashed_is_remembered(app, tape):
    gputape(*command(app, tape, "crash 1 1", "exit 60 500"))
    gputape("repair", tape, "-o", tape.with_name("one.tape"))
    for found in (info(tape), info(tape.with_name("one.tape"))):
        assert {process["ending"] for process in found["processes"]} == {"clean"}
        assert not found["complete"]
        assert any("1 of the dropped processes had ended uncleanly" in warning for warning in found["warnings"])


def test_running_processes_share_the_ring(app, tape):
    with running(app, tape, "together 3 20000", ready=3):
        await_size(tape, 1.7 * RING, pools=False)
        assert latest_by_thread(info("--events", tape)) == [20000] * 3


def test_a_kill_keeps_the_latest_and_repair_makes_one_file(app, tape):
    gputape(*command(app, tape, "exit 30 500", "count 30000", "die"), status=-9)
    before = info("--events", tape)
    assert 30000 in latest_by_thread(before)
    assert not any("missing" in warning for warning in before["warnings"])
    gputape("repair", tape)
    assert info("--events", tape)["events"] == before["events"]
    assert not list(tape.glob("*.ring-*"))


def test_save_keeps_a_private_copy_and_replaces_nothing(app, tape):
    with running(app, tape, "count 30000", "wait", "count 40000"):
        copies = [gputape("control", tape, "save").stdout.strip() for _ in range(2)]
        assert copies == [str(tape.resolve().with_name(f"run-saved-{n}.gtape")) for n in (1, 2)]
        assert "replaces nothing" in gputape("control", tape, "save", "-o", copies[0], status=1).stderr
        assert "a part of" in gputape("control", tape, "save", "-o", tape / "x.gtape", status=1).stderr
    assert stat.S_IMODE(os.stat(copies[0]).st_mode) == 0o600
    assert latest_by_thread(info("--events", copies[0])) == [30000]
    assert latest_by_thread(info("--events", tape)) == [40000]


@pytest.mark.parametrize("work", ["count 9000000000", "_exit 9000000000 2000"])
def test_a_ring_is_saved_whole_while_it_turns(app, tape, work):
    with running(app, tape, "count 20000", "wait", work) as job:
        job.stdin.close()
        try:
            copies = [gputape("control", tape, "save").stdout.strip() for _ in range(4)]
        finally:
            job.kill()
    for copy in copies:
        found = info(copy)
        assert found["lost"] == 0 and found["event_count"] > 0
        assert not any("missing" in warning or "damaged" in warning for warning in found["warnings"])


def test_a_rank_finishes_its_own_pools_and_the_last_rank_all(app, tape):
    def rank(number, *words, **options):
        env = {"RANK": number, "WORLD_SIZE": 3, "GPUTAPE_JOB": "job"}
        gputape("trace", "-q", "-o", tape, "--", app, *words, env=env, **options)
        info(tape)
        return len(list(tape.glob("*.pool")))

    assert rank(0, "count", 1, 0, "die", 0, 0, status=-9) == 1
    assert rank(1, "_exit", 2, 1) == 1
    assert rank(2, "count", 1, 0) == 0
    assert info(tape)["event_count"] == 4


def test_a_block_that_a_kill_has_torn_is_no_damage_once_the_pool_is_moved(app, tape):
    job = {"WORLD_SIZE": 2, "GPUTAPE_JOB": "job"}
    gputape(*command(app, tape, "count 20000", "die"), env=job | {"RANK": 0}, status=-9)
    before = info(tape)["event_count"]
    whole = [path for path in tape.glob("*.ring-*") if path.stat().st_size >= 144]
    with max(whole, key=lambda path: int(path.name.rpartition("-")[2])).open("ab") as newest:
        newest.write(b"GTBK")
    gputape(*command(app, tape), env=job | {"RANK": 1})
    found = info(tape)
    assert (found["event_count"], found["needs_repair"]) == (before, False)

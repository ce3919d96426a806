"""Programs that end in rare ways, lose their right to the tape, or bring tools of their own."""

import pytest
from harness import GPUTAPE, SANITIZED, compile_c, gputape, info, need_mounts, run
from scenes import trace
from skips import Skip

SOURCE = r"""
#define _GNU_SOURCE
#include <gputape/markers.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void mark(int count) { while (count--) gputape_mark("mark"); }
static void *work(void *unused) { mark(20000); return unused; }

#define CROWD 300
static pthread_barrier_t marked;
static void *stay(void *unused) { mark(1); pthread_barrier_wait(&marked); pause(); return unused; }

int main(int count, char **words)
{
	for (char **word = words + 1; *word; word++) {
		pthread_t thread;

#define ON(name) if (!strcmp(*word, name))
		ON("mark") mark(1);
		ON("fork") if (fork()) { while (wait(NULL) > 0); return 0; }
		ON("daemon") if (daemon(1, 1)) return 1;
		ON("quick_exit") quick_exit(0);
		ON("system_call") syscall(SYS_exit_group, 0);
		ON("chroot") if (chroot("empty")) return 1;
		ON("thread") { pthread_create(&thread, NULL, work, NULL); pthread_join(thread, NULL); }
		ON("no_memory") setrlimit(RLIMIT_AS, &(struct rlimit){4096, 4096});
		ON("no_stack") setrlimit(RLIMIT_STACK, &(struct rlimit){4096, 4096});
		ON("crowd") {
			pthread_barrier_init(&marked, NULL, CROWD + 1);
			for (int i = 0; i < CROWD; i++) pthread_create(&thread, NULL, stay, NULL);
			pthread_barrier_wait(&marked);
			_exit(0);
		}
		ON("workers") for (int i = 0; i < 16; i++) { if (!fork()) { mark(1); _exit(0); } wait(NULL); }
		ON("await_no_pool") while (!glob("*.tape/*.pool", 0, NULL, &(glob_t){0})) usleep(50000);
		ON("small_stack") {
			/* What the kernel's frame takes depends on the processor. */
			size_t size = sysconf(_SC_MINSIGSTKSZ) + 5000;
			char *stack = mmap(NULL, 4096 + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

			mprotect(stack, 4096, PROT_NONE);
			sigaltstack(&(stack_t){stack + 4096, 0, size}, NULL);
			sigaction(SIGHUP, &(struct sigaction){.sa_handler = mark, .sa_flags = SA_ONSTACK}, NULL);
			raise(SIGHUP);
		}
	}
}
"""


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("unusual") / "app", SOURCE, "-pthread", "-ldl")


def outcome(tape):
    summary = info(tape)
    return summary["event_count"], summary["complete"]


@pytest.mark.parametrize("words", ["system_call", "quick_exit", "fork mark quick_exit", "daemon", "fork mark daemon"])
def test_an_exit_that_bypasses_the_handlers_is_no_crash(app, tape, words):
    trace(tape, [app, "mark", *words.split()])
    assert outcome(tape) == (1 + words.count("mark"), True)
    gputape("repair", tape, "-o", tape.with_name("one.tape"))
    assert info(tape.with_name("one.tape"))["warnings"] == []


@pytest.mark.parametrize("as_first_process", [False, True])
def test_a_child_that_cannot_reach_the_tape_is_missed(app, tape, as_first_process):
    (tape.parent / "empty").mkdir()
    need_mounts(tape.parent / "empty")
    command = [GPUTAPE, "trace", "-q", "-o", tape, "--", app, "fork", "chroot", "mark"]
    run("unshare", "-rpf" if as_first_process else "-r", *command, cwd=tape.parent)
    assert outcome(tape) == (0, False)
    assert "are missing" in info(tape)["warnings"][0]


def on_a_full_disk(tape, options, script):
    """In `script`, "$@" begins a traced command, and removing disk/filler makes room."""
    (tape.parent / "disk").mkdir()
    need_mounts(tape.parent / "disk")
    fill = f"mount -t tmpfs -o {options} small disk; cat /dev/zero >disk/filler"
    command = [GPUTAPE, "trace", "-q", "-o", "disk/run.tape"]
    script = f'{fill}; {script}; cp -r disk/run.tape "$0"'
    run("unshare", "-rm", "sh", "-c", script, tape, *command, cwd=tape.parent)


def test_a_disk_that_is_full_at_the_start(app, tape):
    on_a_full_disk(tape, "size=4m", f'"$@" -- sh -c "{app} mark mark; rm disk/filler; {app} mark"')
    summary = info(tape)
    assert (summary["event_count"], summary["lost"], summary["complete"]) == (1, 2, False)
    assert summary["properties"]["ended"] == "exit 0"
    trace(tape, ["true"], "--force")


def test_a_disk_that_stays_full(tape):
    on_a_full_disk(tape, "size=4m", '"$@" -- true')
    assert outcome(tape) == (0, False)


def test_a_disk_with_no_room_for_the_folder(app, tape):
    script = f"{app} mark; rm disk/filler; mount -o remount,nr_inodes=99 disk; {app} mark"
    on_a_full_disk(tape, "size=4m,nr_inodes=2", f'"$@" -- sh -c "{script}"')
    assert outcome(tape) == (1, False)


def test_a_rank_joins_one_that_found_the_disk_full(app, tape):
    script = f"""export GPUTAPE_JOB=job WORLD_SIZE=2; mkfifo ready finished
RANK=0 "$@" -- sh -c "rm disk/filler; {app} mark; echo >ready; cat finished" &
cat ready; RANK=1 "$@" -- {app} mark; echo >finished; wait"""
    on_a_full_disk(tape, "size=4m", script)
    assert outcome(tape) == (2, True)


def test_the_first_marker_on_a_small_signal_stack(app, tape):
    Skip.SANITIZED.when(SANITIZED, "its frames are larger")
    trace(tape, [app, "small_stack"])
    assert outcome(tape) == (1, True)


def test_a_program_that_was_built_with_thread_sanitizer(tape, tmp_path):
    Skip.SANITIZED.when(SANITIZED, "two sanitizers exclude each other")
    app = compile_c(tmp_path / "app", SOURCE, "-pthread", "-ldl", "-fsanitize=thread")
    at_once = {"TSAN_OPTIONS": "atexit_sleep_ms=0"}  # So that a thread of ours has no time to be joined late.
    assert trace(tape, ["setarch", "-R", app, "mark", "thread", "thread"], env=at_once).stderr == ""
    assert outcome(tape) == (40001, True)


@pytest.mark.parametrize("limit", range(4, 14))
def test_the_program_runs_under_any_limit_on_descriptors(app, tape, limit):
    result = run("prlimit", f"--nofile={limit}", GPUTAPE, "trace", "-o", tape, "--", app, "mark")
    assert "runs untraced" in result.stderr if limit < 5 else outcome(tape) == (1, True)


@Skip.SANITIZED.mark(SANITIZED, "it needs memory of its own at the exit")
@pytest.mark.parametrize("word", ["no_memory", "no_stack"])
def test_limits_that_allow_no_exec_leave_the_exit_status_alone(app, tape, word):
    trace(tape, [app, "mark", word])
    assert outcome(tape) == (1, True)


def test_a_pool_too_large_to_move_at_the_exit_stays_and_is_read(app, tape):
    trace(tape, [app, "crowd"])
    assert len(list(tape.glob("*.pool"))) == 1
    assert outcome(tape) == (300, True)


@pytest.mark.parametrize("as_first_process", [False, True])
def test_the_pools_of_workers_are_moved_while_the_program_runs(app, tape, as_first_process):
    need_mounts(tape.parent)
    command = [GPUTAPE, "trace", "-q", "-o", tape, "--", app, "workers", "await_no_pool"]
    run("unshare", "-rpf" if as_first_process else "-r", *command, cwd=tape.parent)
    assert outcome(tape) == (16, True)

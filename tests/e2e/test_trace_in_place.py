"""A traced program has the place among processes that it has alone."""

import contextlib
import json
import os
import pty
import select
import shlex
import signal
import subprocess
import sys
import time

import pytest
from harness import BUILD, GPUTAPE, compile_c, gputape, report, run
from scenes import running, scene, trace
from skips import Skip

HEADERS = "".join(f"#include <{name}.h>\n" for name in "gputape/markers fcntl stdio stdlib unistd".split())
STAND_IN = [BUILD / "compat/rocprofv3", "--kernel-trace", "--"]


def python(code):
    return [sys.executable, "-u", "-c", f"import os, signal, sys, time\n{code}"]


@contextlib.contextmanager
def started(*command, **options):
    pipe = subprocess.PIPE
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True, process_group=0, **options) as job:
        try:
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


@pytest.fixture(params=["in place", "as a child"])
def prefix(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [GPUTAPE, "trace", "--"] if request.param == "in place" else STAND_IN


def test_it_is_the_process_that_was_started_and_inherits_nothing_of_ours(tape):
    probe = python("""
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
children = open(f"/proc/self/task/{os.getpid()}/children").read()
print(os.getpid(), os.getppid(), os.getpgrp() == os.getpid(), [children], os.listdir("/proc/self/fd"),
      [status[key] for key in ("SigBlk", "SigIgn", "SigPnd", "ShdPnd")])""")

    def block():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    seen = []
    for tracer in [], [GPUTAPE, "trace", "-o", tape, "--"]:
        with started(*tracer, *probe, preexec_fn=block) as job:
            pid, rest = job.stdout.read().split(" ", 1)
            assert (int(pid), job.wait(60)) == (job.pid, 0)
        seen.append(rest)
    assert seen[0] == seen[1]


def test_every_queued_signal_arrives(prefix):
    counter = python("""
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN, signal.SIGRTMAX])
print("ready")
signal.sigwait([signal.SIGRTMAX])
print(len(list(iter(lambda: signal.sigtimedwait([signal.SIGRTMIN], 0), None))))""")
    with started(*prefix, *counter) as job:
        job.stdout.readline()
        for number in [signal.SIGRTMIN] * 50 + [signal.SIGRTMAX]:
            job.send_signal(number)
        assert job.stdout.readline() == "50\n"


def test_it_stops_and_goes_on(prefix):
    with started(*prefix, *python("print(os.getpid()); print(input())")) as job:
        pid = int(job.stdout.readline())
        job.send_signal(signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(job.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert "T (stopped)" in open(f"/proc/{pid}/status").read()
        job.send_signal(signal.SIGCONT)
        assert job.communicate("on\n", 60)[0] == "on\n"


def test_a_pipe_that_it_closes_ends(prefix):
    reader, writer = os.pipe()
    closer = python(f"os.close(1); os.close({writer}); sys.exit(int(sys.stdin.read()))")
    with started(*prefix, *closer, pass_fds=[writer]) as job, open(reader) as extra:
        os.close(writer)
        for stream in job.stdout, extra:
            assert select.select([stream], [], [], 60)[0] and stream.read() == ""
        job.stdin.write("7")
        job.stdin.close()
        assert job.wait(60) == 7


def test_it_keeps_the_terminal_after_setpgrp(prefix):
    shell, terminal = pty.fork()
    if not shell:
        os.execvpe("bash", ["bash", "--norc", "-i"], {**os.environ, "HISTFILE": ""})

    def expect(word):
        text = b""
        while word not in text:
            assert select.select([terminal], [], [], 60)[0], text
            text += os.read(terminal, 4096)

    asker = [sys.executable, "-c", "import os; os.setpgrp(); print('ask' + 'ing'); print('got', input())"]
    try:
        os.write(terminal, shlex.join(map(str, prefix + asker)).encode() + b"\n")
        expect(b"asking")
        os.write(terminal, b"yes\n")
        expect(b"got yes")
    finally:
        os.close(terminal)
        os.kill(shell, signal.SIGKILL)
        os.waitpid(shell, 0)


def test_as_a_containers_first_process_it_reaps_orphans_and_outlives_a_crash(tape):
    container = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    Skip.DENIED.when(run(*container, "true", status=None).returncode, "making a namespace")
    script = 'orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done; exec "$@"'
    command = [GPUTAPE, "trace", "-o", tape, "--", "sh", "-c", script, "sh", *scene("ends", "crash")]
    result = run(*container, *command, status=128 + signal.SIGSEGV, cwd=tape.parent)
    assert "signal 11" in result.stderr and "stir" in result.stderr


@pytest.mark.parametrize("ending", ["sys.exit(3)", "os._exit(3)"])
def test_the_summary_is_printed_before_the_caller_goes_on(tape, tmp_path, ending):
    with open(tmp_path / "log", "w") as log:
        assert subprocess.run([GPUTAPE, "trace", "-o", tape, "--", *python(ending)], stderr=log).returncode == 3
        assert "no CUDA, HIP or OpenCL call" in (tmp_path / "log").read_text()
    assert "ended=exit 3\n" in (tape / "run").read_text()


def test_a_signal_during_the_summary_leaves_the_exit_status(tape):
    reader, writer = os.pipe()
    filler = python("import fcntl; os.write(2, bytes(fcntl.fcntl(2, fcntl.F_GETPIPE_SZ))); print(); sys.exit(3)")
    with started(GPUTAPE, "trace", "-o", tape, "--", *filler, stderr=writer) as job:
        job.stdout.readline()
        while "ended=" not in (tape / "run").read_text():
            time.sleep(0.01)
        for number in signal.SIGUSR1, signal.SIGALRM, signal.SIGTERM:
            os.killpg(job.pid, number)
        assert job.wait(60) == 3
    os.close(reader)
    os.close(writer)


def test_every_exit_handler_runs_and_every_stream_is_flushed(tape, tmp_path):
    early = """static FILE *file;
    static void late(int status, void *unused) { printf("late %d", status); fputs("kept", file); }
    __attribute__((constructor)) static void start(void) { file = fopen("file", "w"); on_exit(late, 0); }"""
    library = compile_c(tmp_path / "early.so", HEADERS + early, "-shared", "-fPIC")
    greedy = 'int main(void) { while (open("/", O_RDONLY) >= 0); printf("main "); return 4; }'
    program = compile_c(tmp_path / "program", HEADERS + greedy, "-Wl,--no-as-needed", library)
    result = trace(tape, ["sh", "-c", 'ulimit -n 64; exec "$0"', program], status=4, cwd=tmp_path)
    assert (result.stdout, (tmp_path / "file").read_text()) == ("main late 4", "kept")


def test_the_supervisor_outlives_a_kill_of_the_group_and_readers_wait_for_it(tmp_path):
    for number in range(5):
        tape = tmp_path / f"{number}.tape"
        with running(tape, scene("ends", "wait")) as (job, _):
            os.killpg(job.pid, signal.SIGKILL)
            job.wait(60)
        ended = json.loads(gputape("info", "--json", tape).stdout)["properties"]["ended"]
        kernel = tuple(map(int, os.uname().release.split(".")[:2]))
        assert ended == "signal 9" or (ended == "unknown" and kernel < (6, 15))


def test_a_pool_on_another_disk_is_moved_into_the_tape_before_a_batch_job_goes_on(tape, tmp_path):
    pools = tmp_path / "pools"
    pools.mkdir()
    command = [GPUTAPE, "trace", "-q", "-o", tape, "--pool-dir", pools, "--", *scene("ends", "crash")]
    assert subprocess.run(command, cwd=tmp_path, start_new_session=True).returncode == -signal.SIGSEGV
    assert not list(pools.iterdir())
    assert report(tape)["kernels"]["count"] == 10


def test_the_summary_gives_way_before_it_outgrows_the_job(tape, tmp_path):
    source = """int main(void) { char name[200];
        for (int i = 0; i < 3000000; i++) { sprintf(name, "%0100d", i); gputape_mark(name); } }"""
    result = gputape("trace", "-o", tape, "--", compile_c(tmp_path / "program", HEADERS + source))
    assert "too large" in result.stderr and f"gputape report {tape}" in result.stderr

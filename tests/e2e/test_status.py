"""`status` on real Open MPI and MPICH jobs that go wrong, and on NCCL's test double."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from harness import BUILD, GPUTAPE, ROOT, compile_c, gputape, program, run
from hip_device import SANITIZER, Hip
from hip_ranks import HipJob
from launchers import mpi_scene, trace_job
from live_jobs import functions, kinds, ranks_running, running, status, until, watch
from scenes import events
from skips import optional

NCCL_HANG = [sys.executable, ROOT / "tests/programs/mpi/nccl_hang.py"]


def mpi_job(folder, family, scene, *flags):
    place = ["-hosts", "localhost"] if family == "mpich" else []
    traced = [GPUTAPE, "trace", "-q", "-o", "job.tape", *flags, "--", program(f"mpi_hangs_{family}"), scene]
    return running(folder, f"mpirun.{family}", *place, "-n", 3, *traced)


def nccl_job(folder, scene):
    return ranks_running(folder, 3, "--", *NCCL_HANG, program("libsimulated_nccl.so"), scene)


def nccl_program(path, source, *flags):
    declared = "struct id { char bytes[128]; }; int ncclCommInitRank(void **, int, struct id, int);"
    return compile_c(path, declared + source, *flags, program("libsimulated_nccl.so"), f"-Wl,-rpath,{BUILD}/tests")


def has_reached(count):
    """Whether a job is stalled, and some rank has got that far: a busy machine can stall its start."""
    return lambda seen: seen["stalled"] and any(row["entered"] >= count for row in seen["communicators"])


def positions(seen, name):
    rows = [row for row in seen["communicators"] if row["name"] == name]
    return [(row["ranks"], row["entered"], row["finished"]) for row in rows]


def test_a_rank_that_sleeps_is_named_live_by_the_job_itself_and_afterwards(tmp_path):
    tape, output = tmp_path / "job.tape", tmp_path / "output"
    with mpi_job(tmp_path, "openmpi", "sleep", "--light", "--stall", 0.5):
        live = watch(tape, has_reached(6))
        text = gputape("status", "--stall", 0.5, tape).stdout
        metrics = gputape("status", "--prometheus", "--stall", 0.5, tape).stdout
        patient = status(tape, "--stall", 600)
        said = until(output.read_text, lambda said: "load_batch" in said)
        watch(tape, lambda seen: all(rank["quiet_ns"] > 1e9 and rank["stack"] for rank in seen["ranks"]))
    after = until(lambda: status(tape), lambda seen: not seen["running"])

    for seen in (live, after):
        assert (seen["stalled"], seen["waiting_for"], kinds(seen)) == (True, [2], [("never_arrived", [2])])
        assert [rank["call"] or None for rank in seen["ranks"]] == ["MPI_Allreduce", "MPI_Allreduce", None]
        assert positions(seen, "world") == [([2], 5, 5), ([0, 1], 6, 5)]
        assert re.search("load_batch,main,.*_start", ",".join(functions(seen["ranks"][2])))
    assert (patient["stalled"], patient["waiting_for"], patient["running"]) == (False, [], True)
    assert re.search(r"ranks 0-1 waited .* in MPI_Allreduce\nrank 2 never arrived", text)
    assert said.count("rank 2 never arrived at MPI_Allreduce (collective 6 of world)") == 1
    kept = [row for row in events(tape, "other") if row["name"] == "stall" and row["args"].get("stacks")]
    assert {row["rank"] for row in kept} == {0, 1, 2}
    assert f'gputape_stalled{{tape="{tape}"}} 1\n' in metrics
    assert re.findall(r"^gputape_rank_at_fault\S+ (\d)", metrics, re.M) == ["0", "0", "1"]
    assert float(re.search(r'^gputape_waiting_seconds_total\S+"0"} (.*)', metrics, re.M)[1]) >= 0.4


@pytest.mark.parametrize(
    ("family", "scene", "verdict", "words", "function"),
    [
        ("mpich", "spin", "never_arrived", "rank 2 never arrived at MPI_Allreduce", "converge"),
        ("openmpi", "chain", "never_arrived", "MPI_Bcast (collective 1 of ranks 1-2 #1)", "load_batch"),
        ("mpich", "requests", "never_arrived", "rank 2 never arrived at MPI_Iallreduce", "load_batch"),
        ("openmpi", "any", "never_arrived", "rank 2 stayed outside any communication", "load_batch"),
        ("openmpi", "other", "mismatch", "rank 2 called MPI_Barrier, ranks 0-1 called MPI_Allreduce", "main"),
        ("mpich", "size", "mismatch", "with 512 bytes, ranks 0-1 called MPI_Allreduce with 8 bytes", None),
        ("openmpi", "skip", "mismatch", "rank 2 called MPI_Finalize", "main"),
        ("openmpi", "crash", "died", "rank 2 died: killed by signal 11", None),
    ],
)
def test_the_last_rank_is_blamed(tmp_path, family, scene, verdict, words, function):
    def is_explained(seen):
        return any(words in row["text"] for row in seen["verdicts"]) and (not function or seen["ranks"][2]["stack"])

    with mpi_job(tmp_path, family, scene):
        seen = watch(tmp_path / "job.tape", is_explained)

    assert (seen["stalled"], seen["waiting_for"], kinds(seen)) == (True, [2], [(verdict, [2])])
    assert seen["verdicts"][0]["inferred"] == (scene == "any")
    assert not function or function in functions(seen["ranks"][2])


def test_a_rank_whose_state_cannot_be_read_is_not_blamed(tmp_path):
    tape = tmp_path / "job.tape"
    with mpi_job(tmp_path, "openmpi", "sleep", "--light"):
        watch(tape, lambda seen: positions(seen, "world") == [([2], 5, 5), ([0, 1], 6, 5)])
        watch(tape, lambda seen: all(rank["quiet_ns"] > 1e9 for rank in seen["ranks"]))
    until(lambda: status(tape), lambda seen: not seen["running"])
    whole = status(tape, "--stall", 0.5)
    (tape / "run").write_bytes((tape / "run").read_bytes().replace(b"\n", b"\r"))
    assert status(tape, "--stall", 0.5) == whole
    for rank, verdict in ((0, ("never_arrived", [2])), (2, ("unknown", []))):
        (path,) = tape.glob(f"*-{whole['ranks'][rank]['pid']}.gtape.status")
        state = path.read_bytes()
        for spoiled, cause in ((b"", "cut off"), (state[:2000], "cut off"), (bytes(len(state)), "damaged")):
            path.write_bytes(spoiled)
            assert kinds(status(tape, "--stall", 0.5)) == [verdict]
            assert f"{path.name}: the file is {cause}" in gputape("status", tape).stderr
        # Its state says all, without its records.
        path.write_bytes(state)
        path.with_suffix("").unlink()
        assert status(tape, "--stall", 0.5) == whole
        path.unlink()
        assert kinds(status(tape, "--stall", 0.5)) == [verdict]
        assert f"{path.name}: the file is gone" in gputape("status", tape).stderr
        path.write_bytes(state)


def test_ranks_give_their_own_exit_codes_when_the_launcher_s_are_lost(tmp_path):
    source = """
        #include <stdlib.h>
        #include <unistd.h>
        int main(void) {
            void *own;
            int rank = atoi(getenv("RANK"));
            ncclCommInitRank(&own, 1, (struct id){{'a' + rank}}, 0);
            if (rank == 2) _exit(255);
            return 3 * rank;
        }
    """
    built = nccl_program(tmp_path / "exits", source)
    with ranks_running(tmp_path, 3, "--", built) as ranks:
        assert [rank.wait(60) for rank in ranks] == [0, 3, 255]
    tape, endings = tmp_path / "job.tape", [f"exited with status {code}" for code in (0, 3, 255)]
    assert [rank["ending"] for rank in status(tape)["ranks"]] == endings
    (tape / "run").write_text("")
    assert [rank["ending"] for rank in status(tape)["ranks"]] == endings
    assert "'run' is missing or empty" in gputape("status", tape).stderr


def test_ranks_that_wait_for_each_other_are_a_deadlock(tmp_path):
    with mpi_job(tmp_path, "openmpi", "deadlock"):
        seen = watch(tmp_path / "job.tape", has_reached(6))

    assert kinds(seen) == [("deadlock", [1, 2])]
    assert "rank 1 waits for rank 2 in MPI_Recv" in seen["verdicts"][0]["text"]


def test_a_collective_that_all_have_entered_blames_the_network(tmp_path):
    with mpi_job(tmp_path, "openmpi", "network"):
        seen = watch(tmp_path / "job.tape", has_reached(6))

    assert (kinds(seen), seen["waiting_for"]) == ([("network", [])], [])


def test_a_suspended_rank_is_frozen_and_then_killed(tmp_path):
    tape = tmp_path / "job.tape"
    with mpi_job(tmp_path, "openmpi", "stop") as job:
        seen = watch(tape, lambda seen: kinds(seen) == [("frozen", [2])] and has_reached(6)(seen))
        os.kill(seen["ranks"][2]["pid"], signal.SIGKILL)
        job.wait(60)

    assert status(tape)["verdicts"][0]["text"] == "rank 2 died: killed by signal 9 (Killed)"


def test_a_rank_that_saves_a_checkpoint_is_no_stall(tmp_path):
    tape = tmp_path / "job.tape"
    with mpi_job(tmp_path, "openmpi", "checkpoint", "--stall", 1.5) as job:
        # A busy machine can keep the ranks as long in MPI_Init.
        watch(tape, lambda seen: any(row["entered"] >= 6 for row in seen["communicators"]), stall=1.5)
        seen = watch(tape, lambda seen: (seen["ranks"][0]["quiet_ns"] or 0) > 2e9, stall=1.5)
        (tmp_path / "go").touch()
        assert job.wait(60) == 0

    assert (seen["stalled"], seen["waiting_for"], kinds(seen)) == (False, [], [("busy", [2])])
    assert "writing files" in seen["verdicts"][0]["text"] and "MPI_Allreduce" not in (tmp_path / "output").read_text()
    after = status(tape)
    assert (after["stalled"], after["running"], positions(after, "world")) == (False, False, [([0, 1, 2], 9, 9)])


def test_a_slow_rank_is_no_stall_even_if_the_job_is_cancelled(tmp_path):
    tape = tmp_path / "job.tape"
    with mpi_job(tmp_path, "openmpi", "slow"):
        seen = watch(tape, lambda seen: any(row["entered"] > 10 for row in seen["communicators"]), stall=5)

    assert (seen["stalled"], seen["verdicts"]) == (False, [])
    # Only the sleeper's own calls are sure to be that far apart.
    assert seen["ranks"][2]["step_estimated"] and seen["ranks"][2]["step_ns"] >= 200_000_000
    assert status(tape, "--stall", 5)["verdicts"] == []


def test_the_first_rank_that_a_cancellation_reaches_is_blamed_only_by_a_wait(tmp_path):
    tape = tmp_path / "job.tape"
    with nccl_job(tmp_path, "thread") as ranks:
        watch(tape, has_reached(4))
        ranks[2].terminate()
        patient = watch(tape, lambda seen: "signal 15" in str(seen["ranks"][2]["ending"]), stall=600)
        waited = status(tape, "--stall", 0.5)

    assert (kinds(patient), kinds(waited)) == ([], [("died", [2])])


def test_a_late_rank_that_its_owner_ends_first_is_still_the_one_that_never_arrived(tmp_path):
    tape = tmp_path / "job.tape"
    with nccl_job(tmp_path, "sleep") as ranks:
        watch(tape, lambda seen: has_reached(4)(seen) and all(rank["quiet_ns"] > 1e9 for rank in seen["ranks"]))
        ranks[2].terminate()
        ranks[2].wait()
        waited = status(tape)["ranks"][0]["quiet_ns"]
        watch(tape, lambda seen: seen["ranks"][0]["quiet_ns"] > waited + 1e9)
    after = until(lambda: status(tape, "--stall", 0.5), lambda seen: not seen["running"])

    assert kinds(after) == [("never_arrived", [2])]


def test_taking_stacks_wakes_nobody_and_the_job_says_that_it_went_on(tmp_path):
    output = tmp_path / "output"
    with mpi_job(tmp_path, "mpich", "sleep", "--stall", 0.5) as job:
        until(output.read_text, lambda said: "load_batch" in said)
        (tmp_path / "go").touch()
        assert job.wait(60) == 0

    assert "gputape: the job went on, after" in output.read_text()
    assert re.search(
        r"^gputape_stalls_total\S+ [1-9]", gputape("status", "--prometheus", tmp_path / "job.tape").stdout, re.M
    )


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ("thread", "rank 2 never arrived at ncclAllReduce (collective 5 of"),
        ("message", "rank 2 never answered nccl"),
        ("size", "rank 2 called ncclAllReduce with 80 bytes, ranks 0-1 called ncclAllReduce with 40 bytes"),
    ],
)
def test_nccl_ranks_are_compared_with_their_python_stacks(tmp_path, scene, words):
    with nccl_job(tmp_path, scene):
        seen = watch(tmp_path / "job.tape", lambda seen: has_reached(4)(seen) and words in str(seen["verdicts"]))
        seen = watch(tmp_path / "job.tape", lambda seen: all(rank["stack"] for rank in seen["ranks"]))

    assert seen["waiting_for"] == [2]
    place = "2[67] in wait_for_gpu" if scene == "size" else "2[12] in load_batch"
    assert re.search(f"nccl_hang.py:{place}$", seen["ranks"][2]["stack"][0])
    assert "Py_BytesMain" in functions(seen["ranks"][2])
    assert ("backward" in functions(seen["ranks"][0])) == (scene == "thread")


def test_a_rank_that_never_joins_is_named(tmp_path):
    with nccl_job(tmp_path, "join"):
        seen = watch(tmp_path / "job.tape", lambda seen: seen["waiting_for"] == [2] and seen["ranks"][1]["pid"])

    assert "made no call of MPI or NCCL" in seen["verdicts"][0]["text"]


@pytest.mark.parametrize(
    ("scene", "verdict", "flags"),
    [
        ("stuck_kernel", ("gpu_stuck", [1]), []),
        ("stuck_collective", ("network", []), []),
        ("stuck_collective", ("network", []), ["--light"]),
    ],
)
def test_the_gpu_s_progress_tells_a_stuck_kernel_from_the_network(tmp_path, scene, verdict, flags):
    hip = Hip("system")
    env = {**hip.options()["env"], "SIMULATED_NCCL": program("libsimulated_nccl.so")}
    with ranks_running(tmp_path, 2, *flags, "--", hip.scenes, scene, env=env):
        seen = watch(tmp_path / "job.tape", lambda seen: kinds(seen) == [verdict] and len(seen["communicators"]) == 1)

    assert positions(seen, seen["communicators"][0]["name"]) == [([0, 1], 7, 4)]
    assert ("rank 1 never finished spin(unsigned int) on the GPU" in str(seen)) == (scene == "stuck_kernel")
    assert seen["ranks"][0]["call"] == "ncclAllReduce"


def test_a_rank_that_exits_right_after_its_last_collective_has_finished_it(tmp_path):
    tape = tmp_path / "job.tape"
    HipJob(tmp_path).run("train", prefix=[GPUTAPE, "trace", "--quiet", "-o", tape, "--"], env={"STEPS": 3})
    seen = status(tape)

    assert positions(seen, seen["communicators"][0]["name"]) == [([0, 1], 13, 13)]
    assert [rank["call"] for rank in seen["ranks"]] == ["", ""]


def test_a_job_on_a_network_file_system_copies_its_states_out(tmp_path):
    source = "#include <sys/vfs.h>\nint statfs(const char *path, struct statfs *it) { return !(it->f_type = 0x6969); }"
    env = {"LD_PRELOAD": compile_c(tmp_path / "nfs.so", source, "-shared", "-fPIC"), "ASAN_OPTIONS": SANITIZER}
    with ranks_running(tmp_path, 3, "--", *NCCL_HANG, program("libsimulated_nccl.so"), "stall", env=env):
        seen = watch(tmp_path / "job.tape", lambda seen: has_reached(5)(seen) and "load_batch" in str(seen))
        sizes = [path.stat().st_size for path in tmp_path.glob("job.tape/*.status")]

    assert kinds(seen) == [("never_arrived", [2])] and max(sizes) < 60_000, "a mapped one has all its 78 kB"


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-fomit-frame-pointer"]])
def test_a_sleeper_s_stack_is_whole_with_and_without_frame_pointers(tmp_path, flags):
    source = """
        #include <stdio.h>
        #include <unistd.h>
        #define OWN __attribute__((noipa))
        OWN int stale(void) { return puts(""); }
        OWN int earlier(void) { return stale() + 1; }
        OWN int inner(int size) { volatile char room[size]; return pause() + room[0]; }
        OWN int outer(void) { return inner(300) + 1; }
        int main(void) { void *world; ncclCommInitRank(&world, 1, (struct id){"a"}, 0); return earlier() + outer(); }
    """
    built = nccl_program(tmp_path / "sleeper", source, *flags)
    with ranks_running(tmp_path, 1, "--", built):
        seen = watch(tmp_path / "job.tape", lambda seen: seen["ranks"] and seen["ranks"][0]["stack"])

    assert functions(seen["ranks"][0])[1:4] == ["inner", "outer", "main"]


def test_promtool_accepts_the_metrics(tmp_path):
    tape, command = tmp_path / 'a "job"\\\n.tape', mpi_scene("openmpi", "calls")
    trace_job("openmpi", 2, tape, command, "--quiet")
    metrics = gputape("status", "--prometheus", tape).stdout

    assert metrics.count("gputape_lost_records_total{") == 2
    run(optional(Path("/usr/bin/promtool")), "check", "metrics", input=metrics)


def test_what_is_no_job_gets_a_clear_answer(tmp_path):
    gputape("trace", "-q", "-o", tmp_path / "plain.tape", "--", "true")

    assert "no process has called MPI" in gputape("status", tmp_path / "plain.tape").stdout
    assert (status(tmp_path / "plain.tape")["stalled"], status(tmp_path / "plain.tape")["ranks"]) == (False, [])
    assert "not the tape of" in gputape("status", tmp_path, status=1).stderr
    assert "not a folder" in gputape("status", tmp_path / "plain.tape/run", status=1).stderr
    assert "not both" in gputape("status", "--json", "--prometheus", tmp_path, status=1).stderr

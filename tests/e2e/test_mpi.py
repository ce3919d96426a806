"""Real Open MPI and MPICH jobs on this machine, and NCCL's calls against a test double."""

import importlib.util
import re
import shutil
import sys

import pytest
from harness import GPUTAPE, ROOT, counts, gputape, program, report, run
from launchers import FAMILIES, mpi_scene, mpirun, trace_job
from scenes import events, trace

LATE_NS = 40_000_000
each_family = pytest.mark.parametrize("family", FAMILIES)


def calls_by_rank(tape):
    """Each rank's timed calls in order, as the name without MPI_ and the arguments."""
    found = {}
    for row in events(tape, "call"):
        if row["name"].startswith("MPI_"):
            found.setdefault(row["rank"], []).append((row["name"][4:], row["args"]))
    return found


def facts(calls, name, *keys):
    return [tuple(arguments[key] for key in keys) for called, arguments in calls if called == name]


@each_family
def test_calls_have_their_peer_and_size(tmp_path, family):
    tape = tmp_path / "run.tape"
    result = trace_job(family, 3, tape, mpi_scene(family, "calls"))
    assert result.stderr.count("in 3 processes") == 1 and "warning" not in result.stderr
    calls, message, reversed_ = calls_by_rank(tape), ("peer", "tag", "bytes", "communicator"), "ranks 2,1,0 #1"
    assert facts(calls[0], "Send", *message)[:2] == [(1, 7, 24, "world"), ("none", 9, 0, "world")]
    assert facts(calls[0], "Isend", *message) == [(1, 8, 20, reversed_)]
    assert facts(calls[1], "Recv", *message) == [(0, 7, 24, "world"), (0, 8, 20, reversed_)]
    assert facts(calls[0], "Sendrecv", "peer", "bytes", "source", "received_bytes") == [(1, 8, 2, 24)]
    for own in calls.values():
        assert facts(own, "Bcast", "root", "bytes", "communicator") == [(2, 24, reversed_)]
        sizes = [facts(own, name, "bytes")[0][0] for name in ("Allreduce", "Allgather", "Gather", "Alltoall")]
        assert sizes == [4, 8, 12, 48]
        assert facts(own, "Barrier", "communicator") == [("ranks 0-2 #1",)]
        assert facts(own, "Send", "status")[-1] != ("MPI_SUCCESS",)
    summary = report(tape)
    assert (counts(summary["calls"])["MPI_Iprobe"], summary["calls"]["failed"]) == (30, 3)
    assert (summary["mpi"]["matched"], summary["mpi"]["unmatched"]) == (4, 0)
    links = [(link["from"], link["to"], link["messages"], link["bytes"]) for link in summary["messages"]]
    assert links == [(0, 1, 3, 52), (2, 0, 1, 24), (1, 2, 1, 16)]


@each_family
def test_the_report_names_the_rank_that_the_others_wait_for(tmp_path, family):
    tape = tmp_path / "run.tape"
    trace_job(family, 2, tape, mpi_scene(family, "straggler", 5), "--quiet")
    section = report(tape)["mpi"]
    early, late = section["by_rank"]
    assert (section["straggler_rank"], early["name"], late["name"]) == (1, "rank 0", "rank 1")
    assert early["wait_ns"] == late["others_waited_ns"] > 2 * LATE_NS > late["wait_ns"]
    assert early["wait_ns"] <= early["total_ns"]
    assert "the others wait most for rank 1" in gputape("report", tape).stdout


@each_family
def test_a_job_runs_when_only_some_ranks_are_traced(tmp_path, family):
    tape, command = tmp_path / "run.tape", mpi_scene(family, "calls")
    mpirun(family, "-n", 1, GPUTAPE, "trace", "-o", tape, "--", *command, ":", "-n", 1, *command)
    assert [rank["rank"] for rank in report(tape)["mpi"]["by_rank"]] == [0]


@each_family
def test_fortran_calls_are_seen_once(tmp_path, family):
    if not shutil.which("gfortran") or not shutil.which(f"mpifort.{family}"):
        pytest.skip(f"mpifort.{family} or gfortran is not installed")
    built, tape = tmp_path / "pair", tmp_path / "run.tape"
    run(f"mpifort.{family}", ROOT / "tests/programs/mpi/pair.f90", "-o", built, cwd=tmp_path)
    trace_job(family, 2, tape, [built], "--quiet")
    calls = calls_by_rank(tape)
    assert facts(calls[0], "Send", "peer", "bytes") == [(1, 12), (1, 8)]
    assert facts(calls[1], "Recv", "peer", "bytes") == [(0, 12), (0, 8)]


def test_mpi4py_which_loads_the_library_privately(tmp_path):
    if not importlib.util.find_spec("mpi4py"):
        pytest.skip("mpi4py is not installed")
    tape, code = tmp_path / "run.tape", "from mpi4py import MPI; MPI.COMM_WORLD.Bcast(bytearray(100), root=1)"
    trace_job("openmpi", 2, tape, [sys.executable, "-c", code], "--quiet")
    assert [facts(calls, "Bcast", "root", "bytes") for calls in calls_by_rank(tape).values()] == [[(1, 100)]] * 2


def test_a_library_of_another_family_is_timed_and_never_questioned(tmp_path):
    library, tape = tmp_path / "libserial.so", tmp_path / "run.tape"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", library, input="int MPI_Barrier(int comm) { return comm - 5; }")
    trace(tape, [sys.executable, "-c", f"import ctypes; assert ctypes.CDLL('{library}').MPI_Barrier(5) == 0"])
    assert "lack their peers and sizes" in gputape("report", tape).stderr
    assert [row["args"]["communicator"] for row in events(tape, "call")] == ["unknown"]


def test_a_program_without_mpi_does_not_find_ours(tmp_path):
    code = "import ctypes; assert not any(hasattr(ctypes.CDLL(None), n) for n in ('MPI_Init', 'ncclGroupEnd'))"
    trace(tmp_path / "run.tape", [sys.executable, "-c", code])


def test_the_list_of_calls_is_sorted_and_agrees_with_the_header():
    rows = re.findall(r"^GT_MPI_CALL\((\w+), (\d+)", (ROOT / "src/host/mpi/calls.def").read_text(), re.M)
    assert rows == sorted(rows) and len(rows) > 100
    if not shutil.which("mpicc.mpich"):
        pytest.skip("mpicc.mpich is not installed")
    header = run("mpicc.mpich", "-E", "-P", "-xc", "-", input="#include <mpi.h>").stdout
    declared = dict(re.findall(r"\bint MPI_(\w+)\(([^)]*)\)", header))
    for name, count in rows:
        assert declared[name].count(",") + (declared[name] != "void") == int(count), name


def test_nccl_calls_have_their_size_and_a_communicator_that_ranks_agree_on(tmp_path):
    command = [sys.executable, ROOT / "tests/programs/mpi/nccl_rank.py", program("libsimulated_nccl.so")]
    tape = tmp_path / "run.tape"
    for rank in range(2):
        trace(tape, [*command, rank], env={"GPUTAPE_JOB": "one", "RANK": rank})
    rows = [(row["name"], row["ranks"], row["count"], row["bytes"]) for row in report(tape)["nccl"]]
    assert rows == [("ncclAllReduce", 2, 4, 16000), ("ncclAllReduce", 2, 2, 40), ("ncclAllReduce", 2, 2, 8)]
    calls = [row["args"] for row in events(tape, "call") if row["name"] == "ncclAllReduce" and row["rank"] == 1]
    assert (calls[0]["rank"], calls[0]["datatype"], calls[0]["op"]) == (1, "ncclFloat32", "ncclSum")
    assert (calls[-2]["status"], calls[-2]["rank"]) == ("ncclInProgress", 1)
    assert calls[-2]["communicator"] not in {"unknown", calls[0]["communicator"], calls[1]["communicator"]}
    assert (calls[-1]["status"], "communicator" in calls[-1]) == ("ncclInvalidArgument", False)

"""Which runs of `gputape trace` share a folder. Slurm and torchrun are stood in for by their variables."""

import re

import pytest
from harness import GPUTAPE, gputape
from launchers import FAMILIES, mpirun
from scenes import running, scene


def ranks_by_tape(folder):
    return {
        run.parent.name: sorted(int(line[7:]) for line in run.read_text().splitlines() if line.startswith("joined="))
        for run in folder.glob("*/run")
    }


def slurm(rank, step=0, **more):
    return {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": step, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": rank, **more}


def torchrun(rank, name="none", **more):
    return {"RANK": rank, "WORLD_SIZE": 2, "TORCHELASTIC_RUN_ID": name, **more}


def open_mpi(rank, **more):
    return {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": "job", **more}


@pytest.mark.parametrize("family", FAMILIES)
def test_ranks_join_and_runs_never_do(tmp_path, family):
    once = f"{GPUTAPE} trace -q -- true"
    mpirun(family, "-n", 3, *once.split(), cwd=tmp_path)
    mpirun(family, "-n", 3, "sh", "-c", f"{once}; {once}; :", cwd=tmp_path)
    assert ranks_by_tape(tmp_path) == {name: [0, 1, 2] for name in ("true.tape", "true-2.tape", "true-3.tape")}
    named = [GPUTAPE, "trace", "-q", "-o", "true.tape"]
    assert "another run's tape" in mpirun(family, "-n", 2, *named, "--", "true", cwd=tmp_path, status=None).stderr
    mpirun(family, "-n", 2, *named, "--force", "--", "true", cwd=tmp_path)
    assert ranks_by_tape(tmp_path)["true.tape"] == [0, 1]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([slurm(0), slurm(1)], [[0, 1]]),
        ([slurm(0), slurm(1, step=1)], [[0], [1]]),
        ([slurm(0), slurm(1, SLURM_RESTART_COUNT=1)], [[0], [1]]),
        ([slurm(0), slurm(0), slurm(1), slurm(1)], [[0, 1], [0, 1]]),
        ([{"SLURM_JOB_ID": 7, "SLURM_PROCID": 0}] * 2, [[], []]),
        ([torchrun(0), torchrun(1)], [[0, 1]]),
        ([torchrun(0, "a"), torchrun(1, "b")], [[0], [1]]),
        ([torchrun(0, "a"), torchrun(1, "a", TORCHELASTIC_RESTART_COUNT=1)], [[0], [1]]),
        ([torchrun(0, **slurm(0)), torchrun(1, **slurm(0))], [[0, 1]]),
        # Under Slurm, mpirun starts ranks itself on its own machine and through srun on the others.
        ([open_mpi(0, SLURM_JOB_ID=7), open_mpi(1, **slurm(0))], [[0, 1]]),
        ([{"RANK": 0}, {"RANK": 1}], [[0], [1]]),
    ],
)
def test_the_variables_of_other_launchers(tmp_path, runs, expected):
    for variables in runs:
        gputape("trace", "-q", "--", "true", env=variables, cwd=tmp_path)
    assert sorted(ranks_by_tape(tmp_path).values()) == expected


def attempt(folder, word, *flags, status=0, **variables):
    """A run of the same command line, which ends as `word` says."""
    (folder / "word").write_text(word)
    script = 'word=$(cat word); echo "attempt=$word" >> "$GPUTAPE_OUTPUT/run"; [ $word != crash ] || kill -9 $$'
    command = ["trace", "-q", *flags, "-o", "run.tape", "--", "sh", "-c", script]
    return gputape(*command, env=variables, cwd=folder, status=-9 if word == "crash" else status)


def attempts_by_tape(folder):
    return {run.parent.name: re.findall("^attempt=(.*)", run.read_text(), re.M) for run in folder.glob("*/run")}


TWO_MACHINES = {"GROUP_WORLD_SIZE": 2, "MASTER_ADDR": "first", "MASTER_PORT": 29500}


@pytest.mark.parametrize("flags", [[], ["--force"]])
@pytest.mark.parametrize(
    ("first", "again"),
    [
        ([torchrun(0), torchrun(1)], [torchrun(rank, TORCHELASTIC_RESTART_COUNT=1) for rank in (1, 0)]),
        ([slurm(0), slurm(1)], [slurm(rank, SLURM_RESTART_COUNT=1) for rank in (0, 1)]),
        # The machine whose ranks were healthy counts no restart.
        (
            [torchrun(rank, **TWO_MACHINES) for rank in (0, 1)],
            [torchrun(rank, **TWO_MACHINES, TORCHELASTIC_RESTART_COUNT=rank) for rank in (0, 1)],
        ),
    ],
)
def test_a_restarted_job_runs_and_the_crash_is_kept(tmp_path, flags, first, again):
    for variables, word in zip(first + again, ["fine", "crash", "again", "again"], strict=True):
        attempt(tmp_path, word, *flags, **variables)
    assert attempts_by_tape(tmp_path) == {"run.tape": ["fine", "crash"], "run-2.tape": ["again", "again"]}


def test_a_command_that_failed_may_be_tried_again(tmp_path):
    attempt(tmp_path, "crash")
    assert "run-2.tape" in attempt(tmp_path, "crash").stderr
    attempt(tmp_path, "fine")
    assert attempts_by_tape(tmp_path) == {"run.tape": ["crash"], "run-2.tape": ["crash"], "run-3.tape": ["fine"]}
    assert "--force" in gputape("trace", "-o", "run.tape", "--", "true", cwd=tmp_path, status=1).stderr
    attempt(tmp_path, "forced", "--force")
    attempt(tmp_path, "refused", status=1)
    assert attempts_by_tape(tmp_path)["run.tape"] == ["forced"]


@pytest.mark.parametrize("program", ["echo ready $$; exec sleep 600", '"$@" &'])
def test_force_leaves_a_tape_that_is_being_written(tape, program):
    with running(tape, ["sh", "-c", program, "sh", *scene("ends", "wait")]):
        before = set(tape.iterdir())
        assert "being written" in gputape("trace", "-f", "-o", tape, "--", "true", status=1).stderr
        assert before <= set(tape.iterdir())

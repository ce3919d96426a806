"""Which runs of `gputape trace` share a folder. Slurm and torchrun are stood in for by their variables."""

import pytest
from harness import GPUTAPE, gputape
from launchers import FAMILIES, mpirun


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

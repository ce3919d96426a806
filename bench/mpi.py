"""What tracing adds to each call of an 8-byte ping-pong, beside two readings of the clock."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import measure

TRIPS = 200_000
ROUNDS = 5
CALLS_IN_A_TRIP = 4
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "HWLOC_COMPONENTS": "-opencl,-gl",
    "UCX_TLS": "self,sm",
}


def ping_pong(family: str, prefix: measure.Command, figure: int) -> float:
    """Figure 0 is the time of a round trip, and 1 that of clock_gettime."""
    program = measure.BUILD / "tests" / f"mpi_scenes_{family}"
    placing = ["-bind-to", "core"] if family == "mpich" else ["--oversubscribe", "--bind-to", "hwthread"]
    command: measure.Command = [f"mpirun.{family}", "-n", "2", *placing, *prefix, program, "ping_pong", str(TRIPS)]
    return float(measure.run(command, ENVIRONMENT).stdout.split()[figure])


def main() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        raise SystemExit("a ping-pong needs two cores")
    for family in filter(lambda name: shutil.which(f"mpirun.{name}"), ("openmpi", "mpich")):
        with tempfile.TemporaryDirectory() as folder:
            tape = Path(folder, "run.tape")
            tracing: measure.Command = [measure.GPUTAPE, "trace", "--quiet", "--force", "-o", tape, "--"]
            cases = {
                "alone": partial(ping_pong, family, [], 0),
                "traced": partial(ping_pong, family, tracing, 0),
                "clock": partial(ping_pong, family, [], 1),
            }
            ns = measure.medians(ROUNDS, cases)
            size = sum(file.stat().st_size for file in tape.iterdir()) / (TRIPS * CALLS_IN_A_TRIP)
        # Each rank makes two of a trip's calls, while the other makes its two.
        added = (ns["traced"] - ns["alone"]) / (CALLS_IN_A_TRIP / 2)
        measure.goal(
            f"time added to an MPI call ({family}), over two clock_gettime",
            added / (2 * ns["clock"]),
            "x",
            at_most=2,
            detail=f"{added:.0f} ns beside {2 * ns['clock']:.0f}; a round trip takes {ns['traced']:.0f} ns, "
            f"and {ns['alone']:.0f} alone; {size:.1f} bytes a call",
        )


if __name__ == "__main__":
    main()

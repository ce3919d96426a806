"""Host functions: the cost of a traced call beside uftrace, the tape's size, and instrumenting CPython.

usage: bench/functions.py    (needs uftrace, and about 1 GB in $TMPDIR)

Both tracers patch the same uninstrumented build of examples/functions/overhead.c in memory. A call's cost is
the difference between a long and a short run, so starting is left out, and writing the trace is in.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import measure
from measure import GPUTAPE, Command, goal, medians, size_of

OVERHEAD = measure.BUILD / "tests" / "functions_overhead"
PYTHON = Path("/usr/bin/python3").resolve()
CALLS = 10_000_000
ROUNDS = 5


def cost(tracer: Command, output: Path, threads: int, cpu: bool) -> float:
    """Nanoseconds a call: of wall time on each thread, or of CPU time in all processes."""

    def seconds(calls: int) -> float:
        shutil.rmtree(output, ignore_errors=True)
        result = measure.run([*tracer, OVERHEAD, str(threads), str(calls)])
        return result.cpu_seconds / threads if cpu else result.seconds

    short = seconds(1)
    return (seconds(CALLS + 1) - short) * 1e9 / CALLS


def calls(folder: Path) -> None:
    output = folder / "output"
    ours: Command = [GPUTAPE, "trace", "-q", "-o", output, "--functions", "^tiny$"]
    tracers: dict[str, Command] = {
        "alone": [],
        "uftrace": ["uftrace", "record", "-d", output, "-P", "^tiny$", "--no-libcall", "--no-event"],
        "profile": [*ours, "--profile", "--"],
        "trace": [*ours, "--"],
    }
    for threads in (1, 2):
        for cpu in (False, True):
            cases: dict[str, Callable[[], float]] = {
                name: partial(cost, tracer, output, threads, cpu) for name, tracer in tracers.items()
            }
            costs = medians(ROUNDS, cases)
            trace, profile, uftrace = (costs[name] - costs["alone"] for name in ("trace", "profile", "uftrace"))
            goal(
                f"{'CPU' if cpu else 'wall'} time added to a call, {threads} thread{'s' * (threads > 1)}",
                trace / uftrace,
                "× uftrace's",
                at_most=0.33,
                detail=f"{trace:.1f} ns beside {uftrace:.1f} ns; {profile:.1f} ns with --profile",
            )
    goal("tape size, one tiny function", size_of(output) / (2 * CALLS), " bytes a call", at_most=6)


def cpython(folder: Path) -> None:
    copy, tape = folder / "python", folder / "python.tape"
    instrument: Command = [GPUTAPE, "instrument", "-f", "--functions", ".", "-o", copy, "--", PYTHON]
    times = medians(
        ROUNDS,
        {
            "instrument": lambda: measure.run(instrument).seconds,
            "objdump": lambda: measure.run(["objdump", "-d", PYTHON], keep_stdout=False).seconds,
        },
    )
    detail = f"{times['instrument']:.2f} s beside {times['objdump']:.2f} s"
    goal("instrumenting CPython", times["instrument"] / times["objdump"], "× objdump -d", at_most=1, detail=detail)
    goal("memory for that", measure.run(instrument).peak_mb, " MB", at_most=256)

    available, patched = (
        measure.run([GPUTAPE, "instrument", "-I", ".", f"--print-{which}", "functions", PYTHON]).stdout.count("\n    ")
        for which in ("available", "instrumented")
    )
    goal("CPython's functions patched", 100 * patched / available, "%", at_least=95, detail=f"{patched} of {available}")

    work = "import ast, inspect; [ast.dump(ast.parse(inspect.getsource(inspect))) for _ in range(5)]"
    measure.run([copy, "-c", work], env={"GPUTAPE_OUTPUT": str(tape)})
    count = json.loads(measure.run([GPUTAPE, "report", "--json", tape]).stdout)["functions"]["count"]
    goal("tape size, all of CPython", size_of(tape) / count, " bytes a call", at_most=6, detail=f"{count:,} calls")


def main() -> None:
    if not shutil.which("uftrace"):
        sys.exit("uftrace is missing: install the package uftrace")
    with tempfile.TemporaryDirectory() as name:
        calls(Path(name))
        cpython(Path(name))


if __name__ == "__main__":
    main()

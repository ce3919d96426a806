"""What tracing costs on the host, and how fast its tape is read. Needs no GPU."""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Command, Run, goal, medians, run

CALL_COST = BUILD / "tests" / "opencl_call_cost"
SCENES = BUILD / "tests" / "opencl_scenes"
CALLS = 5_000_000
LAUNCHES = 200_000


def traced(tape: Path, command: Command) -> Run:
    shutil.rmtree(tape, ignore_errors=True)
    return run([GPUTAPE, "trace", "--quiet", "-o", tape, "--", *command])


def check_count(tape: Path, section: str, expected: int) -> None:
    found = json.loads(run([GPUTAPE, "report", "--json", tape]).stdout)[section]["count"]
    if found != expected:
        raise SystemExit(f"the tape holds {found} {section} instead of {expected}")


def call_cost(tape: Path, threads: int) -> None:
    """CPU time, both in the calling threads and with the tape's packing thread."""

    def nanoseconds(what: str, under_trace: bool, column: int) -> float:
        command: Command = [CALL_COST, what, str(threads), str(CALLS)]
        return float((traced(tape, command) if under_trace else run(command)).stdout.split()[column])

    ns = medians(
        7,
        {
            "clock": partial(nanoseconds, "clock", False, 0),
            "alone": partial(nanoseconds, "call", False, 0),
            "traced": partial(nanoseconds, "call", True, 0),
            "with packing": partial(nanoseconds, "call", True, 1),
        },
    )
    check_count(tape, "calls", threads * CALLS + 1)
    added = ns["traced"] - ns["alone"]
    goal(
        f"time added to a traced call, {threads} thread{'s' * (threads > 1)}, against two clock_gettime calls",
        added / ns["clock"],
        "x",
        at_most=1.0,
        detail=f"{added:.1f} ns ({ns['with packing'] - ns['alone']:.1f} with packing) against {ns['clock']:.1f} ns",
    )


def memory(tape: Path) -> None:
    """The peak resident size, which includes the tape's mapped pool."""
    alone = run([CALL_COST, "call", "1", "1000"]).stdout.split()[2]
    added = []
    for calls in (10_000_000, 100_000_000):
        peak = traced(tape, [CALL_COST, "call", "1", str(calls)]).stdout.split()[2]
        check_count(tape, "calls", calls + 1)
        added.append((float(peak) - float(alone)) / 1024)
    goal(
        "the runtime's memory at 100 million calls",
        added[1],
        " MB",
        at_most=64,
        detail=f"{added[0]:.1f} MB at 10 million",
    )


def reading(tape: Path) -> None:
    exported = tape.with_suffix(".json")
    traced(tape, [SCENES, "launches", str(LAUNCHES)])
    check_count(tape, "kernels", LAUNCHES)
    run([GPUTAPE, "export", "-f", tape, "-o", exported])
    report: Command = [GPUTAPE, "report", tape]
    load: Command = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", exported]
    seconds = medians(3, {"report": lambda: run(report).seconds, "json.load": lambda: run(load).seconds})
    goal(
        f"report on a tape of {LAUNCHES:,} OpenCL launches, against json.load of its export",
        seconds["json.load"] / seconds["report"],
        "x",
        at_least=50,
        detail=f"{seconds['report']:.3f} s against {seconds['json.load']:.2f} s for {exported.stat().st_size >> 20} MB",
    )
    goal("that report's memory", run(report).peak_mb, " MB", at_most=256)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        tape = Path(folder) / "run.tape"
        call_cost(tape, 1)
        call_cost(tape, 2)
        memory(tape)
        reading(tape)


if __name__ == "__main__":
    main()

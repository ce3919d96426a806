"""What a call costs while tracing is off or filtered out, and what a tool's callbacks add.

The program times a call that does nothing (clUnloadCompiler) and two clock_gettime calls, in the
same process, and takes the best of 100 rounds of each.
"""

import tempfile
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, goal, medians, run

PROGRAM = [str(BUILD / "tests" / "control_script"), "time=10000"]
ROUNDS = 9


def main() -> None:
    clocks: list[float] = []
    with tempfile.TemporaryDirectory() as folder:

        def call_ns(options: list[str] | None) -> float:
            tracer = [GPUTAPE, "trace", "-q", "-f", "-o", Path(folder, "run.tape"), *(options or []), "--"]
            call, clock = map(float, run([*([] if options is None else map(str, tracer)), *PROGRAM]).stdout.split())
            clocks.append(clock)
            return call

        cases: dict[str, list[str] | None] = {
            "alone": None,
            "traced": [],
            "while tracing is off": ["--start-disabled"],
            "filtered out": ["--exclude-calls", "clUnloadCompiler"],
            "before a start point": ["--start-at", "1.999999999"],
            "with a tool": ["--tool", str(BUILD / "tests" / "libempty_tool.so")],
        }
        ns = medians(ROUNDS, {name: partial(call_ns, options) for name, options in cases.items()})
    clock = min(clocks)

    def added(what: str, case: str, base: str, at_most: float) -> None:
        detail = f"{ns[case]:.1f} ns against {ns[base]:.1f} ns {base}; two clock_gettime calls take {clock:.1f} ns"
        goal(what, (ns[case] - ns[base]) / clock, "× two clock_gettime", at_most=at_most, detail=detail)

    for case in ("while tracing is off", "filtered out", "before a start point"):
        added(f"a call {case} adds", case, "alone", 0.2)
    added("an empty SDK callback pair adds", "with a tool", "traced", 0.5)


if __name__ == "__main__":
    main()

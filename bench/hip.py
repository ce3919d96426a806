"""What a traced HIP call costs, on the real HIP over the simulated device. Needs no GPU."""

import json
import tempfile
from functools import partial
from pathlib import Path

from measure import BUILD, GPUTAPE, Command, goal, medians, run

CALLS = 3_000_000
SIMULATED = {"LD_PRELOAD": str(BUILD / "tests" / "libsimulated_hsa.so")}


def call_cost(program: Path, title: str, tape: Path) -> None:
    """CPU time of the calling thread, for hipDeviceGetCacheConfig, which is timed and written."""

    def nanoseconds(what: str, under_trace: bool) -> float:
        tracer: Command = [GPUTAPE, "trace", "--quiet", "--force", "-o", tape, "--"] if under_trace else []
        return float(run([*tracer, program, what, "1", str(CALLS)], SIMULATED).stdout.split()[0])

    cases = {"clock": ("clock", False), "alone": ("call", False), "traced": ("call", True)}
    ns = medians(7, {name: partial(nanoseconds, *case) for name, case in cases.items()})
    calls = json.loads(run([GPUTAPE, "report", "--json", tape]).stdout)["calls"]["by_name"]
    if [row["count"] for row in calls if row["name"] == "hipDeviceGetCacheConfig"] != [CALLS + 1]:
        raise SystemExit("the tape does not hold every call")
    added = ns["traced"] - ns["alone"]
    goal(
        f"time added to a traced HIP call ({title}), against two clock_gettime calls",
        added / ns["clock"],
        "x",
        at_most=1.0,
        detail=f"{added:.1f} ns on a call of {ns['alone']:.1f} ns, against {ns['clock']:.1f} ns",
    )


def main() -> None:
    programs = {"the system's HIP": "hip_call_cost_system", "HIP 6.3": "hip_call_cost_6"}
    built = {title: BUILD / "tests" / name for title, name in programs.items() if (BUILD / "tests" / name).exists()}
    if not built:
        raise SystemExit("the HIP programs were not built: install hipcc")
    with tempfile.TemporaryDirectory() as folder:
        for title, program in built.items():
            call_cost(program, title, Path(folder) / "run.tape")


if __name__ == "__main__":
    main()

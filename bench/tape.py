"""The tape by itself: what writing and reading an event costs, its size, and cutting a range.

usage: bench/tape.py [EVENTS]    (100 million by default, which takes about 1.2 GB in $TMPDIR)

The events are made up, with times as noisy as real ones, so no program's own cost is in the figures.
"""

import sys
import tempfile
from pathlib import Path

import measure
from measure import GPUTAPE, goal, medians

LOAD = measure.BUILD / "tests" / "tape_load"
SAMPLE = 10_000_000


def load(mode: str, path: Path, *counts: int) -> tuple[float, measure.Run]:
    """CPU nanoseconds an event, over every thread."""
    if counts:
        path.unlink(missing_ok=True)
    result = measure.run([LOAD, mode, path, *map(str, counts)])
    events, cpu_ns = map(int, result.stdout.split())
    return cpu_ns / events, result


def row(what: str, figure: str, detail: str = "") -> None:
    print(f"| {what} | | {figure} | | {detail} |", flush=True)


def costs(folder: Path) -> None:
    calls, launches, functions = (folder / name for name in ("calls", "launches", "functions"))
    cost = medians(
        5,
        {
            "clock": lambda: load("clock", folder / "unused", SAMPLE)[0],
            "writing a 6-field call, 1 thread": lambda: load("calls", calls, SAMPLE, 1)[0],
            "writing a 6-field call, 2 threads": lambda: load("calls", calls, SAMPLE, 2)[0],
            "writing a launch or a kernel": lambda: load("launches", launches, SAMPLE)[0],
            "writing a host function": lambda: load("functions", functions, SAMPLE)[0],
            "reading a 6-field call": lambda: load("read", calls)[0],
            "reading a launch or a kernel": lambda: load("read", launches)[0],
            "the same with arguments": lambda: load("details", launches)[0],
        },
    )
    clock = cost.pop("clock")
    for what, ns in cost.items():
        row(what, f"{ns / clock:.2f}× clock_gettime", f"{ns:.1f} ns of CPU against {clock:.1f}")
    goal("a launch or a kernel", launches.stat().st_size / SAMPLE, " bytes", at_most=12)
    goal("a host function", functions.stat().st_size / SAMPLE, " bytes", at_most=6)


def blobs(path: Path) -> None:
    count, size = 128, 4 << 20
    ns, result = load("blobs", path, count)
    row("making and storing data, half of it sparse", f"{size / ns:.2f} GB/s", f"in {result.peak_mb:.0f} MB")
    path.unlink()


def large(path: Path, events: int) -> None:
    small_mb = load("launches", path, events // 10)[1].peak_mb
    large_mb = load("launches", path, events)[1].peak_mb
    goal("the writer's memory", large_mb, " MB", at_most=64, detail=f"{small_mb:.0f} MB for a tenth of the events")
    middle = events // 2000
    steps = ["--steps", f"{middle}-{middle + 2}"]
    seconds = medians(
        3,
        {
            "all": lambda: measure.run([GPUTAPE, "report", "--json", path]).seconds,
            "decode": lambda: load("read", path)[1].seconds,
            "cut": lambda: (
                measure.run([GPUTAPE, "export", "-f", *steps, path, "-o", path.with_suffix(".json")]).seconds
            ),
        },
    )
    goal(
        f"cutting 3 steps from {events:,} events, against a report of all",
        100 * seconds["cut"] / seconds["all"],
        "%",
        at_most=2,
        detail=f"{seconds['cut']:.3f} s against {seconds['all']:.2f}; decoding alone takes {seconds['decode']:.2f}",
    )


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="gputape-bench-") as name:
        costs(Path(name))
        blobs(Path(name) / "blobs")
        large(Path(name) / "large.tape", int(sys.argv[1]) if len(sys.argv) > 1 else 100_000_000)


if __name__ == "__main__":
    main()

"""How fast an OpenCL recording replays, how long a search for a fault takes, and in how much memory.

usage: replay.py [GIGABYTES]   (of the large tape; 10 by default)
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BUILD, GPUTAPE, goal, medians, run, size_of

PATIENT = BUILD / "tests" / "replay_patient"
LAUNCHES = 100_000
SEARCHED_LAUNCHES = 10_000
PROGRAM_BUFFER_MB = 64
ROUNDS = 5


def record(tape: Path, *arguments: object) -> Path:
    """The program may die of what ails it."""
    command = [GPUTAPE, "record", "--quiet", "--output", tape, "--", PATIENT, *arguments]
    subprocess.run([str(word) for word in command], capture_output=True, check=False)
    return tape


def seconds_of_replay(tape: Path, verdict: str, *options: str) -> float:
    began = time.perf_counter()
    result = subprocess.run([str(GPUTAPE), "replay", "--json", str(tape), *options], capture_output=True, check=False)
    seconds = time.perf_counter() - began
    if json.loads(result.stdout)["verdict"] != verdict:
        raise SystemExit(f"{tape.name} {' '.join(options)}: the verdict is not {verdict}")
    return seconds


def steps(folder: Path) -> None:
    tape = record(folder / "steps.tape", "none", LAUNCHES)
    first_launches = []

    def replayed() -> float:
        result = json.loads(run([GPUTAPE, "replay", "--json", tape]).stdout)
        first_launches.append(int(result["first_launch_ns"]) / 1e9)
        return int(result["end_ns"]) / 1e9 - first_launches[-1]

    times = medians(
        ROUNDS, {"program": lambda: int(run([PATIENT, "none", str(LAUNCHES)]).stdout) / 1e9, "replay": replayed}
    )
    detail = f"{times['replay']:.2f} s against {times['program']:.2f} s for {LAUNCHES:,} launches"
    goal("a bare loop of launches, replayed", times["replay"] / times["program"], "×", at_most=1, detail=detail)
    goal("first launch of a replay", max(first_launches), " s", at_most=2, detail="the slowest round")


def search(folder: Path, ailment: str, plain: str, found: str) -> None:
    tape = record(folder / f"{ailment}.tape", ailment, SEARCHED_LAUNCHES, SEARCHED_LAUNCHES - 50)
    times = medians(
        ROUNDS,
        {
            "plain": lambda: seconds_of_replay(tape, plain),
            "search": lambda: seconds_of_replay(tape, found, "--find-fault"),
        },
    )
    detail = f"{times['search']:.2f} s against {times['plain']:.2f} s"
    goal(f"--find-fault that ends in '{found}'", times["search"] / times["plain"], "×", at_most=3, detail=detail)


def memory(folder: Path, gigabytes: float) -> None:
    tape = record(folder / "large.tape", "none", 1000, 0, int(gigabytes * 1000))
    size = size_of(tape)
    result = run([GPUTAPE, "replay", tape])
    detail = f"{size / 1e9:.1f} GB replayed in {result.seconds:.1f} s"
    goal("memory of a replay beyond its buffers", result.peak_mb - PROGRAM_BUFFER_MB, " MB", at_most=512, detail=detail)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        steps(folder)
        search(folder, "none", "match", "match")
        search(folder, "wild", "fault", "fault")
        search(folder, "overrun", "match", "overrun")
        memory(folder, float(sys.argv[1]) if len(sys.argv) > 1 else 10)


if __name__ == "__main__":
    main()

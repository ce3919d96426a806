"""cuda.py [PART...]: tracing, recording and replaying train_gpt.py on an NVIDIA GPU, beside the peers.

The parts are launch_bound, gpu_bound, sizes and faults; the default is all.
"""

import contextlib
import glob
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from measure import GPUTAPE, ROOT, Command, goal, medians, run, size_of

TRAIN = [sys.executable, str(ROOT / "tests/gpu/workloads/train_gpt.py")]
# Enough to use up the reserve of time for waits, which a long job has spent in its first second.
WARM_UP_STEPS = 50
Steps = dict[str, list[float]]


def find_nsys() -> str:
    found = shutil.which("nsys") or max(glob.glob("/opt/nvidia/nsight-*/*/host/target-linux-x64/nsys"), default="")
    return found or sys.exit("Nsight Systems (nsys) is the peer, and was not found")


def prefix_of(tool: str, folder: Path) -> Command:
    if tool == "untraced":
        return []
    if tool == "torch.profiler":
        return ["env", "TORCH_PROFILER=1"]
    if tool == "nsys":
        return [find_nsys(), "profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "-o", folder / "out"]
    return [GPUTAPE, *tool.split(), "-q", "-o", folder / "out", "--"]


@contextlib.contextmanager
def trainer(tool: str, width: int, scratch: Path) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for pipe in "orders", "times":
        os.mkfifo(folder / pipe)
    command = [*prefix_of(tool, folder), sys.executable, ROOT / "bench/gpu_steps.py", folder, str(width)]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True)
    try:
        yield folder
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def take_turns(tools: list[str], width: int, copies: int, turns: int, steps: int, scratch: Path) -> Steps:
    """Each tool gets several processes, since a process's speed varies with where its memory lands."""
    times: Steps = {tool: [] for tool in tools}
    with contextlib.ExitStack() as stack:
        folders = [(tool, stack.enter_context(trainer(tool, width, scratch))) for _ in range(copies) for tool in tools]
        pipes = [
            (tool, stack.enter_context((folder / "orders").open("w")), stack.enter_context((folder / "times").open()))
            for tool, folder in folders
        ]
        for turn in range(turns + 1):
            for tool, orders, answers in pipes:
                print(steps + 1 if turn else WARM_UP_STEPS * 256 // width, file=orders, flush=True)
                # The first step of a turn finds the caches cold.
                taken = [float(word) for word in answers.readline().split()][1:]
                times[tool] += taken if turn else []
    return times


def describe(times: Mapping[str, list[float]]) -> None:
    for tool, steps in times.items():
        print(
            f"{tool}: median step {statistics.median(steps) * 1e3:.3f} ms, mean {statistics.mean(steps) * 1e3:.3f} ms"
        )


def launch_bound(scratch: Path) -> None:
    tools = ["untraced", "trace", "trace --duty 10", "trace --calls-only", "record", "nsys", "torch.profiler"]
    times = take_turns(tools, 256, 4, 8, 8, scratch)
    describe(times)
    base = statistics.median(times["untraced"])
    added = {tool: statistics.median(steps) - base for tool, steps in times.items()}
    # Most steps fall outside the windows, so a median would hide what those cost.
    mean_added = {tool: statistics.mean(steps) - statistics.mean(times["untraced"]) for tool, steps in times.items()}
    detail = f"{1 + added['trace'] / base:.3f}x untraced"
    goal("time added to a step, against Nsight Systems", added["trace"] / added["nsys"], "x", at_most=1, detail=detail)
    goal("the same, against torch.profiler", added["trace"] / added["torch.profiler"], "x", at_most=0.6)
    duty = mean_added["trace --duty 10"] / mean_added["nsys"]
    goal("with --duty 10, against Nsight Systems", duty, "x", at_most=0.3, detail="means")
    goal("a step with --calls-only", 1 + added["trace --calls-only"] / base, "x", at_most=1.03)
    goal("a launch-bound step, recorded", 1 + added["record"] / base, "x", at_most=1.3)


def gpu_bound(scratch: Path) -> None:
    times = take_turns(["untraced", "trace", "record"], 2048, 1, 8, 6, scratch)
    describe(times)
    base = statistics.median(times["untraced"])
    goal("a GPU-bound step, traced", statistics.median(times["trace"]) / base, "x", at_most=1.01)
    goal("a GPU-bound step, recorded", statistics.median(times["record"]) / base, "x", at_most=1.05)


def as_json(*arguments: str | Path) -> Any:
    return json.loads(run([GPUTAPE, arguments[0], "--json", *arguments[1:]]).stdout)


def sizes(scratch: Path) -> None:
    few, many = 20, 220
    trace, short, long, profile = (scratch / name for name in ("trace", "short", "long", "profile.json"))
    commands: list[Command] = [
        [GPUTAPE, "trace", "-o", trace, "--", *TRAIN, "100"],
        ["env", f"PROFILE={profile}", *TRAIN, "100"],
        [GPUTAPE, "record", "--calls-only", "-o", short, "--", *TRAIN, str(few)],
        [GPUTAPE, "record", "--calls-only", "-o", long, "--", *TRAIN, str(many)],
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(run, commands))
    events = run([GPUTAPE, "export", trace, "--format", "csv", "-o", "-"]).stdout.count("\n") - 1
    goal("the launch-bound tape", size_of(trace) / events, " bytes an event", at_most=12)
    goal("torch.profiler's JSON against that tape", profile.stat().st_size / size_of(trace), "x", at_least=50)

    first, second = as_json("replay", short), as_json("replay", long)
    per_launch = (size_of(long) - size_of(short)) / (second["launches"] - first["launches"])
    goal("a recording's growth, its uploads and calls included", per_launch, " bytes a launch", at_most=100)
    replayed_ms = (second["wall_ns"] - first["wall_ns"]) / (many - few) / 1e6
    program_ms = float(run([*TRAIN, "100"]).stdout.split()[-2])
    detail = f"{replayed_ms:.2f} ms against {program_ms:.2f} ms"
    goal("a replayed step against the program's", replayed_ms / program_ms, "x", at_most=1, detail=detail)
    goal("a replay's first launch", second["first_launch_ns"] / 1e9, " s", at_most=2)
    goal("a replay's host memory", run([GPUTAPE, "replay", long]).peak_mb, " MB", at_most=512)
    search_against_replay("train_gpt.py, which has no fault", long, long)


def search_against_replay(what: str, healthy: Path, searched: Path) -> None:
    search: Command = ["sh", "-c", '"$@"; true', "sh", GPUTAPE, "replay", "--find-fault", searched]
    taken = medians(
        3, {"plain": lambda: run([GPUTAPE, "replay", healthy]).seconds, "search": lambda: run(search).seconds}
    )
    detail = f"{taken['search']:.2f} s against {taken['plain']:.2f} s"
    goal(f"--find-fault on {what}", taken["search"] / taken["plain"], "x", at_most=3, detail=detail)


def faults(scratch: Path) -> None:
    program = scratch / "faults"
    run(["nvcc", "-O2", "-arch=native", ROOT / "tests/gpu/programs/faults.cu", "-o", program])
    for kind in "none", "wild":
        subprocess.run(
            [GPUTAPE, "record", "-q", "-o", scratch / kind, "--", program, kind, "9000", "10000"], capture_output=True
        )
    search_against_replay("a wild write at launch 9,000 of 10,000", scratch / "none", scratch / "wild")


def main() -> None:
    parts = {part.__name__: part for part in (launch_bound, gpu_bound, sizes, faults)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()

"""gpu_steps.py FOLDER WIDTH: sets up train_gpt.py, then runs steps whenever it is told to.

Several of these take turns on one GPU, each under another tool, so that noise hits them alike.
A line on the pipe FOLDER/orders is a number of steps, whose times go to the pipe FOLDER/times.
"""

import contextlib
import os
import runpy
import sys
from pathlib import Path

WORKLOADS = Path(__file__).resolve().parent.parent / "tests/gpu/workloads"
CORES = sorted(os.sched_getaffinity(0))[-4:]


def main() -> None:
    folder, width = Path(sys.argv[1]), sys.argv[2]
    sys.path.insert(0, str(WORKLOADS))
    os.environ["OMP_NUM_THREADS"] = "1"
    sys.argv[1:] = ["5", width]
    program = runpy.run_path(str(WORKLOADS / "train_gpt.py"))
    # Cores differ, so every process gets the same few.
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), CORES)
    profiler = program["torch"].profiler
    with contextlib.ExitStack() as stack:
        if os.environ.get("TORCH_PROFILER"):
            stack.enter_context(profiler.profile(activities=[profiler.ProfilerActivity.CUDA]))
        with (folder / "orders").open() as orders, (folder / "times").open("w") as times:
            for order in orders:
                print(*(program["step"]() for _ in range(int(order))), file=times, flush=True)
        if os.environ.get("TORCH_PROFILER"):
            os._exit(0)  # Sorting its events would take longer than the benchmark.


if __name__ == "__main__":
    main()

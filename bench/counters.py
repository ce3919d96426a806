"""counters.py [PART...]: counters and PC sampling of train_gpt.py on an NVIDIA GPU, beside ncu.

The parts are one_pass, several_passes and sampling; the default is all. ncu takes minutes in the second.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from measure import GPUTAPE, ROOT, Command, goal, run

TRAIN = [sys.executable, str(ROOT / "tests/gpu/workloads/train_gpt.py")]
LAUNCHES = 1000
ONE_PASS = "gpu__time_duration.sum,dram__bytes_read.sum,dram__bytes_write.sum,smsp__inst_executed.sum"
SEVERAL_PASSES = f"{ONE_PASS},lts__t_sector_hit_rate.pct,l1tex__t_sector_hit_rate.pct"


def ncu_seconds(metrics: str) -> float:
    if not shutil.which("ncu"):
        sys.exit("Nsight Compute (ncu) is the peer, and was not found")
    result = run(["ncu", "--clock-control", "none", "--csv", "-c", str(LAUNCHES), "--metrics", metrics, *TRAIN, "1"])
    if result.stdout.count('"smsp__inst_executed.sum"') != LAUNCHES:
        sys.exit(f"ncu did not measure {LAUNCHES} launches")
    return result.seconds


def own_seconds(command: str, metrics: str, target: Command, tape: Path) -> float:
    seconds = run(
        [GPUTAPE, command, "-f", "-o", tape, "--counters", metrics, "--launches", f"0-{LAUNCHES - 1}", *target]
    ).seconds
    if json.loads(run([GPUTAPE, "report", "--json", tape]).stdout)["counters"]["launches"] != LAUNCHES:
        sys.exit(f"gputape {command} did not measure {LAUNCHES} launches")
    return seconds


def compare(what: str, ours: float, theirs: float) -> None:
    detail = f"{ours:.1f} s against {theirs:.1f} s"
    goal(f"{what} for {LAUNCHES:,} launches, against ncu", ours / theirs, "x", at_most=0.5, detail=detail)


def one_pass(scratch: Path) -> None:
    compare(
        "counters of one pass",
        own_seconds("trace", ONE_PASS, ["--", *TRAIN, "1"], scratch / "out"),
        ncu_seconds(ONE_PASS),
    )


def several_passes(scratch: Path) -> None:
    traced = own_seconds("trace", SEVERAL_PASSES, ["--", *TRAIN, "1"], scratch / "out")
    recorded = run([GPUTAPE, "record", "-o", scratch / "recording", "--", *TRAIN, "1"]).seconds
    replayed = own_seconds("replay", SEVERAL_PASSES, [scratch / "recording"], scratch / "out")
    theirs = ncu_seconds(SEVERAL_PASSES)
    compare("counters of several passes", traced, theirs)
    compare("the same by record and replay", recorded + replayed, theirs)


def sampling(scratch: Path) -> None:
    train = [*TRAIN, "20", "2048"]
    plain = float(run(train).stdout.split()[-2])
    sampled = float(run([GPUTAPE, "trace", "--pc-sampling", "-o", scratch / "out", "--", *train]).stdout.split()[-2])
    found = json.loads(run([GPUTAPE, "report", "--json", scratch / "out"]).stdout)
    samples = sum(row["samples"] for row in found["sampled_kernels"])
    if not samples or not found["complete"]:
        sys.exit("the run was not sampled to its end")
    detail = f"{sampled:.1f} ms against {plain:.1f} ms; {samples:,} samples"
    goal("a GPU-bound step with PC sampling", sampled / plain, "x", at_most=1.2, detail=detail)


def main() -> None:
    parts = {part.__name__: part for part in (sampling, one_pass, several_passes)}
    if not shutil.which("nvidia-smi"):
        sys.exit("this benchmark needs an NVIDIA GPU")
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()

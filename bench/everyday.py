#!/usr/bin/env python3
"""everyday.py [FOLDER]: findings and diff's gate on whole programs without markers, read with no option.

The programs are those of tests/gpu/workloads/everyday.py. It needs an NVIDIA GPU with 80 GB that nothing else uses.
FOLDER keeps the tapes and times; one that has them already is only judged again.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from gpu_turns import prefix_of
from measure import GPUTAPE, ROOT, goal, run

SOURCE = ROOT / "tests/gpu/workloads/everyday.py"
# A run, the flaw that its twin lacks, and the kind of finding that names it.
FLAWED = [
    ("finetune+logits", "logits", "blocking_copy"),
    ("finetune+saves", "saves", "checkpoint"),
    ("classify+no_workers", "no_workers", "data_loading"),
    ("classify+one_worker", "one_worker", "data_loading"),
    ("sentiment+float32+tokenizes", "float32", "tensor_cores"),
    ("sentiment+float32+tokenizes", "tokenizes", "slow_python"),
    ("serve+items", "items", "sync"),
    ("serve+unpadded", "unpadded", "compilation"),
    ("generate+cudnn", "cudnn", "compilation"),
    ("trainer+defaults", "defaults", "sync"),
    ("compiled+shuffles", "shuffles", "slow_python"),
    ("lightning+collects", "collects", "garbage_collection"),
    ("lightning+empties", "empties", "allocator_churn"),
]
HEALTHY = ["finetune", "finetune+again", "classify", "serve", "compiled", "lightning", "trainer"]
# These have no twin, and their first finding is judged by its kind.
KINDS = {"generate": "launch_bound", "serve+quiet": "waiting"}
SLOWER = "finetune+recompute"
GATE_PERCENT = 10
ERROR_PERCENT = 25
UNTIMED_STEPS = 4


def without(name: str, flaw: str) -> str:
    return name.replace(f"+{flaw}", "")


def plan() -> list[tuple[str, list[str]]]:
    """A traced run has a process to itself. A program's untraced runs share one, unless it compiles."""
    untraced: dict[str, list[str]] = {}
    for name in dict.fromkeys(each for flawed, flaw, _ in FLAWED for each in (flawed, without(flawed, flaw))):
        untraced.setdefault(name if name.startswith("compiled") else name.split("+")[0], []).append(name)
    traced = dict.fromkeys([*(name for name, _, _ in FLAWED), *HEALTHY, *KINDS, SLOWER])
    runs = [*(("trace --operators", [name]) for name in traced), *(("untraced", names) for names in untraced.values())]
    # A machine's speed drifts, so the runs that are compared follow each other.
    return sorted(runs, key=lambda each: each[1])


def measure(folder: Path) -> None:
    """All warm up together, and then take turns. None ends before the last, since ending disturbs the others."""
    children = []
    for tool, names in plan():
        command = [*prefix_of(tool, folder / f"{names[0]}.tape"), sys.executable, SOURCE, "--wait", *names]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert child.stdin and child.stdout
        children.append((tool, names, child, child.stdin, child.stdout))
    ready = [child for child in children if "ready\n" in child[-1]]
    with (folder / "steps.json").open("w") as times:
        for tool, names, _, orders, answers in ready:
            print(file=orders, flush=True)
            for _, line in zip(names, (line for line in answers if line.startswith('{"run"')), strict=False):
                print(json.dumps({**json.loads(line), "tool": tool}), file=times, flush=True)
    for _, _, _, orders, _ in children:
        orders.close()
    for _, names, child, _, _ in children:
        if child.wait():
            sys.exit(f"{names[0]} has failed")


def line_of(finding: Any) -> str:
    number = re.search(r"everyday\.py:(\d+)", finding["place"] or "")
    return SOURCE.read_text().splitlines()[int(number[1]) - 1] if number else ""


def judge(folder: Path) -> None:
    rows = [json.loads(line) for line in (folder / "steps.json").read_text().splitlines()]
    step_ns = {row["run"]: row["step_ns"] for row in rows if row["tool"] == "untraced"}

    def read(command: str, name: str) -> list[Any]:
        answer = json.loads(run([GPUTAPE, command, "--json", folder / f"{name}.tape"]).stdout)
        return list(answer["findings" if command == "report" else command])

    def findings(name: str, twin: str) -> list[Any]:
        """On a slow host a healthy twin is launch-bound too. That finding is true, and is set aside, if its gain
        fits in the time for which the twin's GPU waits, untraced."""
        found = read("report", name)
        if twin not in HEALTHY:
            return found
        busy_ns = statistics.mean(step["gpu_ns"] for step in read("steps", twin)[UNTIMED_STEPS:])
        most_ns = (1 + ERROR_PERCENT / 100) * (step_ns[without(twin, "again")] - busy_ns)
        return [each for each in found if each["kind"] != "launch_bound" or each["gain_ns"] > most_ns]

    def was_timed(*names: str) -> bool:
        missing = [name for name in names if name not in step_ns]
        if missing:
            goal(f"missing untraced times of {names[0]}", len(missing), "", at_most=0)
        return not missing

    def gate(before: str, after: str, wanted: int) -> None:
        tapes = [folder / f"{name}.tape" for name in (before, after)]
        status = subprocess.run([GPUTAPE, "diff", f"--fail-above={GATE_PERCENT}", *tapes], capture_output=True)
        goal(f"wrong verdicts of the gate from {before} to {after}", status.returncode != wanted, "", at_most=0)

    for name, flaw, kind in FLAWED:
        twin = without(name, flaw)
        if twin in HEALTHY:
            gate(twin, name, 2)
        if not was_timed(name, twin):
            continue
        found = [each for each in findings(name, twin)[: name.count("+")] if each["kind"] == kind]
        predicted = sum(each["gain_ns"] for each in found if line_of(each).endswith(f"# flaw: {flaw}"))
        measured = step_ns[name] - step_ns[twin]
        detail = f"{predicted / 1e6:.2f} ms against {measured / 1e6:.2f} ms"
        error = 100 * abs(predicted - measured) / max(measured, 1)
        goal(f"error of the leading gain at the line of {flaw}", error, "%", at_most=ERROR_PERCENT, detail=detail)
    for name in [*HEALTHY, *KINDS]:
        if name in HEALTHY and not was_timed(without(name, "again")):
            continue
        kinds = [each["kind"] for each in findings(name, name)]
        is_right = kinds[:1] == [KINDS[name]] if name in KINDS else not kinds
        goal(f"wrong first findings in {name}", not is_right, "", at_most=0, detail=", ".join(kinds))
    gate("finetune", "finetune+again", 0)
    gate("finetune+again", "finetune", 0)
    gate("finetune", SLOWER, 2)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if len(sys.argv) > 1 else scratch)
        folder.mkdir(exist_ok=True)
        if not (folder / "steps.json").exists():
            measure(folder)
        judge(folder)


if __name__ == "__main__":
    main()

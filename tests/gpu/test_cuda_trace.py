"""Tracing real CUDA programs."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
import scenes
from harness import GPUTAPE, counts, gputape, report, run
from skips import SHARES_THE_CARD

WORKLOADS = ["train_gpt", "resnet", "linalg", "graphs", "triton_tma", "jax_mlp", "cupy_stencil"]


def digests(result):
    found = re.findall(r"^digest \w+", result.stdout, re.M)
    assert found
    return found


def events(tape):
    """The exported slices, by category."""
    exported = tape.with_suffix(".json")
    gputape("export", "--force", tape, "-o", exported)
    grouped = {}
    for event in json.loads(exported.read_text())["traceEvents"]:
        if event["ph"] == "X":
            grouped.setdefault(event["cat"].split(",")[0], []).append(event)
    return grouped


def assert_work_follows_its_call(tape):
    grouped = events(tape)
    work = [event for kind in ("kernel", "gpu_memcpy", "gpu_memset") for event in grouped.pop(kind, [])]
    calls = {
        event["args"]["correlation"]: event
        for group in grouped.values()
        for event in group
        if "correlation" in event.get("args", {})
    }
    assert work
    for event in work:
        assert event["ts"] >= calls[event["args"]["correlation"]]["ts"], event


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_is_unchanged_and_every_kernel_is_counted(name, workload, nvcc, tmp_path):
    counter = nvcc("kernel_counter.cpp", "-shared", "-Xcompiler=-fPIC", "-lcupti")
    alone = run(*workload(name), env={"CUDA_INJECTION64_PATH": counter}, timeout=300)
    traced = gputape("trace", "-o", tmp_path / "t", "--", *workload(name), timeout=300)
    count, total = map(int, re.search(r"counted (\d+) kernels in (\d+) ns", alone.stderr).groups())
    summary = report(tmp_path / "t")
    print(name, "kernels", summary["kernels"]["count"], "time ratio", summary["kernels"]["total_ns"] / total)

    assert digests(traced) == digests(alone)
    assert "warning:" not in gputape("report", tmp_path / "t").stderr
    assert summary["complete"]
    assert summary["kernels"]["count"] == count
    assert_work_follows_its_call(tmp_path / "t")
    assert SHARES_THE_CARD or summary["kernels"]["total_ns"] == pytest.approx(total, rel=0.05)


def test_static_runtime_shows_calls_work_and_markers(nvcc, tmp_path):
    gputape("trace", "-o", tmp_path / "t", "--", nvcc("launches.cu", "-lcuda"), "streams")
    summary, grouped = report(tmp_path / "t"), events(tmp_path / "t")

    assert counts(summary["kernels"]) == {"linger": 10, "mix": 10}
    assert counts(summary["markers"]) == {"rounds": 1}
    assert counts(summary["calls"])["cuEventQuery"] >= 5
    assert (summary["copies"]["count"], summary["copies"]["bytes"]) == (2, 2 * 16384)
    mixes = [kernel["args"] for kernel in grouped["kernel"] if kernel["name"] == "mix"]
    assert {(tuple(args["grid"]), tuple(args["block"])) for args in mixes} == {((16, 1, 1), (256, 1, 1))}
    assert len({args["stream"] for args in mixes}) == 2


@pytest.mark.parametrize(("case", "kernels"), [("threads", 4000), ("captured", 24), ("built", 6)])
def test_work_of_threads_and_graphs_leads_back_to_its_call(case, kernels, nvcc, tmp_path):
    gputape("trace", "-o", tmp_path / "t", "--", nvcc("launches.cu", "-lcuda"), case)

    assert report(tmp_path / "t")["kernels"]["count"] == kernels
    assert_work_follows_its_call(tmp_path / "t")


def test_program_that_exits_at_once_keeps_its_kernel(nvcc, tmp_path):
    for attempt in range(int(os.environ.get("GPUTAPE_ATTEMPTS", 10))):
        gputape("trace", "-o", tmp_path / str(attempt), "--", nvcc("launches.cu", "-lcuda"), "exit_at_once")
        assert report(tmp_path / str(attempt))["kernels"]["count"] == 1


def test_million_graph_kernels_all_have_times(nvcc, tmp_path):
    gputape("trace", "--graph-kernels", "all", "-o", tmp_path / "t", "--", nvcc("launches.cu", "-lcuda"), "million")
    result = gputape("report", "--json", tmp_path / "t")

    assert json.loads(result.stdout)["kernels"]["count"] == 1_100_000
    assert "warning:" not in result.stderr


def test_kill_during_a_long_kernel_keeps_the_kernels_before_it(nvcc, tmp_path):
    command = [GPUTAPE, "trace", "-o", tmp_path / "t", "--", nvcc("launches.cu", "-lcuda"), "stall"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as tracer:
        tracer.stdout.readline()
        time.sleep(1)
        os.killpg(tracer.pid, signal.SIGKILL)
    result = gputape("report", "--json", tmp_path / "t")
    summary = json.loads(result.stdout)

    assert not summary["complete"]
    assert "cuCtxSynchronize" in result.stderr
    assert counts(summary["calls"])["cuLaunchKernel"] == 52
    assert counts(summary["kernels"])["mix"] == 50


def test_calls_only_and_duty(nvcc, tmp_path):
    program = nvcc("launches.cu", "-lcuda")
    gputape("trace", "-o", tmp_path / "calls", "--calls-only", "--", program, "streams")
    sampled = gputape("trace", "-o", tmp_path / "duty", "--duty", "20", "--", program, "steady")

    assert report(tmp_path / "calls")["kernels"]["count"] == 0
    assert counts(report(tmp_path / "calls")["calls"])["cuLaunchKernel"] == 20
    assert counts(report(tmp_path / "duty")["calls"])["cuLaunchKernel"] == 3000
    assert 200 < report(tmp_path / "duty")["kernels"]["count"] < 1200
    assert "sample" in sampled.stderr


def test_program_keeps_its_own_profiler(workload, tmp_path):
    profile = tmp_path / "profile.json"
    traced = gputape("trace", "-o", tmp_path / "t", "--", *workload("train_gpt", 3), env={"PROFILE": profile})
    theirs = [event for event in json.loads(profile.read_text())["traceEvents"] if event.get("cat") == "kernel"]

    assert len(theirs) > 500
    assert all(0 < kernel["dur"] < 1e5 for kernel in theirs)
    assert "uses CUPTI itself" in traced.stderr
    assert counts(report(tmp_path / "t")["markers"])["step"] == 8
    assert report(tmp_path / "t")["kernels"]["count"] > len(theirs)


def test_forked_and_spawned_workers_each_have_their_kernels(workload, tmp_path):
    workload("train_gpt")
    script = tmp_path / "workers.py"
    script.write_text(
        "import multiprocessing, torch\n"
        "def work(count):\n"
        "    for _ in range(count): torch.ones(8, device='cuda')\n"
        "    torch.cuda.synchronize()\n"
        "if __name__ == '__main__':\n"
        "    for method, count in ('fork', 3), ('spawn', 5):\n"
        "        worker = multiprocessing.get_context(method).Process(target=work, args=(count,))\n"
        "        worker.start(); worker.join()\n"
        "    work(7)\n"
    )
    gputape("trace", "-o", tmp_path / "t", "--", sys.executable, script)
    pids = [kernel["pid"] for kernel in events(tmp_path / "t")["kernel"]]

    assert sorted(pids.count(pid) for pid in set(pids)) == [3, 5, 7]


def test_every_function_of_the_driver_is_interposed():
    def exported(library):
        return set(re.findall(r" T (cu[A-Z]\w+)", run("nm", "-D", "--defined-only", library).stdout))

    found = run(
        sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1'); print(open('/proc/self/maps').read())"
    )
    driver = exported(re.search(r"/\S*libcuda\.so\S*", found.stdout)[0])

    undeclared = {"cuEGLApiInit", "cuMemGetAttribute", "cuMemGetAttribute_v2"}  # No header has them.

    assert len(driver) > 600
    assert driver - exported(GPUTAPE.parent.parent / "lib/gputape/libgputape-runtime.so") <= undeclared


@pytest.mark.parametrize(("case", "allocations"), [("wrong_free", 3), ("partial_unmap", 1)])
def test_memory_whose_free_is_refused_stays_in_use(case, allocations, nvcc, tmp_path):
    gputape("trace", "-o", tmp_path / "t", "--", nvcc("rules.cu", "-lcuda"), case)

    in_use = [row["count"] for row in scenes.events(tmp_path / "t", "allocation")]
    assert len(in_use) == allocations
    assert all(in_use)

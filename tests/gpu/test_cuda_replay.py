"""Recording real CUDA programs, and replaying them without the program."""

import json
import os
import random
import re
import shutil
import signal
import subprocess

import pytest
from harness import BUILD, GPUTAPE, counts, gputape, report, run
from skips import Skip

WORKLOADS = ["train_gpt", "resnet", "linalg", "graphs", "triton_tma", "jax_mlp", "cupy_stencil", "compiled", "generate"]
MEMORY = "plain pinned registered managed globals virtual_memory pool boxes round_trips textures reset".split()
MEMORY += ["reset_variables"]
LAUNCHES = "streams threads unusual driver callbacks captured graph_with_host built reordered_update".split()
CASES = [("memory.cu", case) for case in MEMORY] + [("launches.cu", case) for case in LAUNCHES]
RULES = """batches parameters wrong_free partial_unmap no_pitch managed_pool cluster_shapes no_context wrong_thread
    early_start detached green_context values_in_graph batch_in_graph""".split()
TAKE_ADDRESS = "../../programs/replay/take_address.c"
MANY = 10_000
CULPRIT = random.Random(1).randrange(MANY)


def record(tape, *command, options=(), status=0):
    return gputape("record", "-q", "-o", tape, *options, "--", *command, status=status, timeout=400)


def replay(tape, *options, status=0):
    result = gputape("replay", "--json", *options, tape, status=status, timeout=300)
    return json.loads(result.stdout), result.stderr


def assert_identical(tape, *options):
    """Some of the programs only copy."""
    outcome, messages = replay(tape, *options, status=None)
    assert outcome["verdict"] == ("match" if outcome["launches"] else "empty"), messages
    assert outcome["readbacks"]["compared"] > 0
    assert outcome["readbacks"]["different"] == 0
    assert outcome["culprit"] is None
    assert "warning:" not in messages
    return outcome


def size_of(tape):
    return sum(file.stat().st_size for file in ([tape] if tape.is_file() else tape.iterdir()))


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_replays_three_times(name, workload, tmp_path):
    recorded = record(tmp_path / "t", *workload(name))
    assert "cannot be replayed" not in recorded.stderr
    for _ in range(3):
        outcome = assert_identical(tmp_path / "t")
    print(name, outcome, size_of(tmp_path / "t"), "bytes")


@pytest.mark.parametrize(("source", "case"), CASES)
def test_feature_replays_whole_and_from_a_snapshot(source, case, nvcc, tmp_path):
    program = nvcc(source, "-lcuda")
    recorded = record(tmp_path / "whole", program, case)
    record(tmp_path / "late", program, case, options=["--from-launch", "1", "--thorough"])

    assert "cannot be replayed" not in recorded.stderr
    if case != "threads":
        assert recorded.stdout == run(program, case).stdout
    assert_identical(tmp_path / "whole")
    assert_identical(tmp_path / "whole", "--multi-thread")
    assert_identical(tmp_path / "whole", "--sync-after-launch", "--timing")
    if case != "boxes":  # It has one launch.
        assert_identical(tmp_path / "late")


@pytest.mark.parametrize("case", ["refused", "reset", "contexts", "lazy", "forked", "two_gpus"])
def test_awkward_program_runs_as_alone_and_replays(case, nvcc, tmp_path):
    program = nvcc("awkward.cu", "-lcuda")
    alone = run(program, case).stdout
    Skip.GPU.when(alone == "one GPU\n", "it has only one")
    recorded = gputape("record", "-q", "--thorough", "-o", tmp_path / "t", "--", program, case, timeout=30)

    assert recorded.stdout == alone
    assert "cannot be replayed" not in recorded.stderr
    assert_identical(tmp_path / "t")


@pytest.mark.parametrize("case", RULES)
def test_program_at_the_edge_of_the_drivers_rules_runs_as_alone_and_replays(case, nvcc, tmp_path):
    program = nvcc("rules.cu", "-lcuda")
    alone = run(program, case).stdout
    for name, options in ("whole", []), ("late", ["--from-launch", "1", "--thorough"]):
        recorded = record(tmp_path / name, program, case, options=options)

        assert recorded.stdout == alone
        assert "cannot be replayed" not in recorded.stderr
        assert_identical(tmp_path / name)


def test_ptx_is_compiled_with_the_programs_options(nvcc, tmp_path):
    digests = record(tmp_path / "t", nvcc("rules.cu", "-lcuda"), "compiler_options").stdout.splitlines()

    assert digests[0] != digests[1] and digests[:2] == digests[2:]
    assert_identical(tmp_path / "t")


def test_the_hosts_writes_into_much_managed_memory_are_seen(nvcc, tmp_path):
    program = nvcc("memory.cu", "-lcuda")
    assert record(tmp_path / "t", program, "much_managed").stdout == run(program, "much_managed").stdout
    outcome, messages = replay(tmp_path / "t")

    assert outcome["verdict"] == "match"
    assert "only a sample" in messages and "other threads" not in messages


def test_free_that_a_capture_forbids_is_named(nvcc, tmp_path):
    recorded = record(tmp_path / "t", nvcc("rules.cu", "-lcuda"), "free_in_capture")

    assert "refused a call of cuMemFree" in recorded.stderr


def test_per_thread_default_stream_replays(nvcc, tmp_path):
    record(tmp_path / "t", nvcc("memory.cu", "-lcuda", "--default-stream=per-thread"), "pinned")

    assert "cuLaunchKernel_ptsz" in counts(report(tmp_path / "t")["calls"])
    assert_identical(tmp_path / "t")


def test_killed_recording_replays_up_to_the_cut(nvcc, tmp_path):
    command = [GPUTAPE, "record", "-o", tmp_path / "t", "--", nvcc("launches.cu", "-lcuda"), "stall"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as recorder:
        recorder.stdout.readline()
        os.killpg(recorder.pid, signal.SIGKILL)
    outcome, _ = replay(tmp_path / "t", "--sync-watchdog-ms", "500", status=124)

    assert not outcome["complete"]
    assert (outcome["culprit"]["launch"], outcome["culprit"]["kernel"]) == (51, "linger")


def test_kernel_that_waits_for_the_host_is_recorded_without_a_deadlock(nvcc, tmp_path):
    program = nvcc("launches.cu", "-lcuda")
    recorded = record(tmp_path / "t", program, "handshake")

    assert recorded.stdout == run(program, "handshake").stdout
    assert "outlasted" in recorded.stderr


def test_memory_shared_with_another_process_is_named(nvcc, tmp_path):
    recorded = record(tmp_path / "t", nvcc("memory.cu", "-lcuda"), "exported")

    assert "cuIpcGetMemHandle" in recorded.stderr
    assert "cuIpcGetMemHandle" in gputape("info", tmp_path / "t").stdout


@pytest.mark.parametrize("form", ["-cubin", "-fatbin", "-ptx"])
def test_replacement_kernel_is_run_and_checked(form, nvcc, tmp_path):
    record(tmp_path / "t", nvcc("memory.cu", "-lcuda"), "plain")
    for name, factor in ("right", 31), ("wrong", 32):
        (tmp_path / f"{name}.cu").write_text(
            'extern "C" __global__ void mix(unsigned *data, unsigned salt) {\n'
            f"int i = blockIdx.x * blockDim.x + threadIdx.x; data[i] = data[i] * {factor} + salt + i; }}\n"
        )
    assert_identical(tmp_path / "t", "--replace-kernel", f"mix={nvcc(tmp_path / 'right.cu', form)}")
    outcome, _ = replay(tmp_path / "t", "--replace-kernel", f"mix={nvcc(tmp_path / 'wrong.cu', form)}", status=2)
    assert outcome["readbacks"]["different"] == 1
    gputape("replay", tmp_path / "t", "--replace-kernel", f"mix={tmp_path / 'wrong.cu'}", status=1)


@pytest.mark.parametrize(("kind", "node"), [("wild", None), ("graph", 5)])
def test_wild_write_is_named(kind, node, nvcc, tmp_path):
    record(tmp_path / "t", nvcc("faults.cu"), kind, CULPRIT, MANY, status=3)
    for options in [], ["--find-fault"]:
        culprit = replay(tmp_path / "t", *options, status=1)[0]["culprit"]
        assert (culprit["launch"], culprit["kernel"], culprit.get("node")) == (CULPRIT, "work", node)
    told = gputape("replay", "--find-fault", tmp_path / "t", status=1)
    print(told.stdout, told.stderr)
    assert f"batch {CULPRIT}" in told.stdout + told.stderr


def test_hang_is_named(nvcc, tmp_path):
    record(tmp_path / "t", nvcc("faults.cu"), "hang", CULPRIT, MANY)
    outcome, _ = replay(tmp_path / "t", "--find-fault", "--sync-watchdog-ms", "1500", status=124)

    assert outcome["culprit"]["launch"] == CULPRIT


def test_race_is_named(nvcc, tmp_path):
    record(tmp_path / "t", nvcc("faults.cu"), "race", CULPRIT, MANY)

    assert replay(tmp_path / "t", "--find-nondeterminism", status=2)[0]["culprit"]["launch"] == CULPRIT


@pytest.mark.parametrize("kind", ["overrun", "crowded"])
def test_write_just_past_the_end_is_named(kind, nvcc, tmp_path):
    record(tmp_path / "t", nvcc("faults.cu"), kind, CULPRIT, MANY)

    assert_identical(tmp_path / "t")
    assert replay(tmp_path / "t", "--find-fault", status=1)[0]["culprit"]["launch"] == CULPRIT


@pytest.mark.parametrize("name", ["train_gpt", "graphs", "cupy_stencil"])
def test_healthy_program_has_no_culprit(name, workload, tmp_path):
    record(tmp_path / "t", *workload(name, *["1"] * (name == "train_gpt")))

    assert replay(tmp_path / "t", "--find-fault")[0]["culprit"] is None
    assert replay(tmp_path / "t", "--find-nondeterminism")[0]["culprit"] is None


def test_end_of_training_replays_and_one_launch_is_extracted(workload, tmp_path):
    gputape("trace", "-q", "-o", tmp_path / "trace", "--", *workload("train_gpt"))
    before = report(tmp_path / "trace", "--marker", "^step$", "--steps", "0-13")["kernels"]["count"]
    record(tmp_path / "t", *workload("train_gpt"), options=["--from-launch", before])
    outcome = assert_identical(tmp_path / "t")
    assert outcome["launches"] == report(tmp_path / "trace")["kernels"]["count"] - before

    gputape("extract", tmp_path / "t", "--launch", before + 100, "-o", tmp_path / "one.tape")
    assert assert_identical(tmp_path / "one.tape", "--timing", "--repeat", "3")
    for name in "t", "one.tape":
        gputape("trace", "-q", "-o", tmp_path / f"{name}.timed", "--", GPUTAPE, "replay", tmp_path / name)
    whole, one = (report(tmp_path / f"{name}.timed")["kernels"] for name in ("t", "one.tape"))
    print(
        "extracted", size_of(tmp_path / "one.tape"), "of", size_of(tmp_path / "t"), one["total_ns"], whole["total_ns"]
    )
    assert one["count"] == 1
    assert one["total_ns"] < whole["total_ns"] / 10


def test_kernel_is_extracted_from_a_graph(nvcc, tmp_path):
    record(tmp_path / "t", nvcc("launches.cu", "-lcuda"), "captured")
    gputape("extract", tmp_path / "t", "--launch", "3", "--node", "2", "-o", tmp_path / "one.tape")

    assert assert_identical(tmp_path / "one.tape")["launches"] == 1


def test_replay_runs_under_other_tools(nvcc, tmp_path):
    record(tmp_path / "t", nvcc("memory.cu", "-lcuda"), "plain")
    command = [GPUTAPE, "replay", tmp_path / "t"]

    gputape("trace", "-o", tmp_path / "traced", "--", *command)
    assert counts(report(tmp_path / "traced")["kernels"]) == {"mix": 1, "combine": 1}
    assert "PASS" in run(BUILD / "compat/hrr-playback", tmp_path / "t", "--timing").stdout


@pytest.mark.parametrize("taken", ["never", "early", "late"])
@pytest.mark.parametrize(
    ("tool", "sign"),
    [("compute-sanitizer", "ERROR SUMMARY: 0 errors"), ("ncu --clock-control none", "(?s)combine.*Duration")],
    ids=["compute-sanitizer", "ncu"],
)
def test_replay_runs_under_the_vendors_tools(tool, sign, taken, nvcc, counters, tmp_path):
    if not shutil.which(tool.split()[0]):
        pytest.skip(f"{tool.split()[0]} is not on the PATH")
    record(tmp_path / "t", nvcc("memory.cu", "-lcuda"), "plain")
    listed = gputape("replay", "--verbose", tmp_path / "t")
    env = {
        "LD_PRELOAD": nvcc(TAKE_ADDRESS, "-shared", "-Xcompiler=-fPIC"),
        "TAKEN_ADDRESS": re.search(r"allocate.*?(0x\w{12})", listed.stdout + listed.stderr)[1],
    }
    env = {"never": {}, "early": env, "late": env | {"TAKEN_LATE": "1"}}[taken]

    result = run(*tool.split(), GPUTAPE, "replay", tmp_path / "t", env=env, timeout=60, status=None)
    output = result.stdout + result.stderr
    # The tape's other addresses may by chance ask for a new start before the page is taken.
    if taken == "late" and "started again" not in output:
        assert result.returncode != 0 and "run the command again" in output
    else:
        assert result.returncode == 0 and re.search(sign, result.stdout), output
        assert taken == "never" or "started again" in output


def test_missing_gpu_names_both_sides(nvcc, tmp_path):
    record(tmp_path / "t", nvcc("memory.cu", "-lcuda"), "plain")
    refused = gputape("replay", tmp_path / "t", env={"CUDA_VISIBLE_DEVICES": ""}, status=1)

    assert re.search(r"recorded on NVIDIA.*sm_\d+.*CUDA_ERROR_NO_DEVICE", refused.stderr)

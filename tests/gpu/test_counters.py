"""Hardware counters and PC sampling on an NVIDIA GPU."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
from harness import BUILD, counts, gputape, report, run
from skips import Skip, takes_the_card

SOURCE = Path(__file__).parent / "programs/measured.cu"
SLOW_LINE = next(number for number, line in enumerate(SOURCE.read_text().split("\n"), 1) if "SLOW" in line)
COPIED, SIDE, TILES = 1 << 30, 1024, 4096
SEVERAL_PASSES = "memory_read,memory_written,instructions,l2_hit_rate,warps"
FP32, FP64 = (f"void product<{kind}>({kind}*, {kind} const*, {kind} const*)" for kind in ("float", "double"))

pytestmark = pytest.mark.usefixtures("counters")


@pytest.fixture(scope="session")
def measured(nvcc):
    checked = gputape("counters", "--counters", "warps", status=None)
    Skip.DENIED.when(checked.returncode and "administrators" in checked.stderr, checked.stderr.strip())
    return nvcc("measured.cu", "-lineinfo")


def trace(tmp_path, measured, case, *options):
    tape = tmp_path / "out.tape"
    result = gputape("trace", "-f", "-o", tape, *options, "--", measured, case)
    return tape, result


def count_known(tmp_path, measured, way, counters):
    if way == "trace":
        return trace(tmp_path, measured, "known", "--counters", counters)
    gputape("record", "-o", tmp_path / "known.tape", "--", measured, "known")
    return tmp_path / "out.tape", gputape(
        "replay", "--counters", counters, "-o", "out.tape", "known.tape", cwd=tmp_path
    )


def means(tape):
    return {(row["name"], row["counter"]): row["mean"] for row in report(tape)["counters"]["by_name"]}


def launches(tape):
    """Each measured launch's arguments, in order, from the exported timeline."""
    events = json.loads(gputape("export", tape, "--format", "json", "-o", "-").stdout)["traceEvents"]
    return [
        {"name": event["name"], **event["args"]}
        for event in events
        if event.get("args", {}).get("gt_category") == "gpu_counters"
    ]


@pytest.fixture(scope="session")
def ncu_counts():
    return {}


def from_ncu(measured, known):
    if not shutil.which("ncu"):
        pytest.skip("ncu is not on the PATH")
    names = {
        "dram__bytes_read.sum": "memory_read",
        "dram__bytes_write.sum": "memory_written",
        "smsp__inst_executed.sum": "instructions",
    }
    if not known:
        metrics = ",".join([*names, "lts__t_sector_hit_rate.pct"])
        text = run("ncu", "--clock-control", "none", "--csv", "--metrics", metrics, measured, "known").stdout
        for row in csv.DictReader(io.StringIO(text[text.index('"ID"') :])):
            if row["Metric Name"] in names:
                kernel = ["copy_bytes", FP32, FP64, "tiles"][int(row["ID"])]
                known[kernel, names[row["Metric Name"]]] = float(row["Metric Value"].replace(",", ""))
    return known


@takes_the_card
@pytest.mark.parametrize("way", ["trace", "replay"])
def test_bytes_and_instructions_agree_with_ncu(tmp_path, measured, ncu_counts, way):
    tape, result = count_known(tmp_path, measured, way, SEVERAL_PASSES)
    ours, theirs = means(tape), from_ncu(measured, ncu_counts)
    print(ours, theirs)

    assert json.loads(gputape("counters", "--json", "--counters", SEVERAL_PASSES).stdout)["passes"] >= 2
    assert "warning" not in result.stderr
    assert ours["copy_bytes", "memory_read"] == pytest.approx(COPIED, rel=0.05)
    assert ours["copy_bytes", "warps"] == COPIED / 16 / 32
    assert ours["copy_bytes", "memory_written"] == pytest.approx(theirs["copy_bytes", "memory_written"], rel=0.05)
    for kernel in "copy_bytes", FP32, FP64:
        assert ours[kernel, "memory_read"] == pytest.approx(theirs[kernel, "memory_read"], rel=0.05)
        assert ours[kernel, "instructions"] == pytest.approx(theirs[kernel, "instructions"], rel=0.001)


def test_one_pass_counts_the_same_instructions(tmp_path, measured, ncu_counts):
    tape, _ = trace(tmp_path, measured, "known", "--counters", "basic")
    ours, theirs = means(tape), from_ncu(measured, ncu_counts)
    events = json.loads(gputape("export", tape, "--format", "json", "-o", "-").stdout)["traceEvents"]

    assert ours[FP32, "instructions"] == pytest.approx(theirs[FP32, "instructions"], rel=0.001)
    assert ours["copy_bytes", "memory_busy"] > 50 > ours[FP32, "memory_busy"]
    assert ours["tiles", "tensor_busy"] > 10 > ours[FP32, "tensor_busy"]
    assert [event["args"]["registers per thread"] > 0 for event in events if event.get("cat") == "kernel"] == [True] * 4


@pytest.mark.parametrize("way", ["trace", "replay"])
def test_roofline_counts_the_operations_of_each_pipe(tmp_path, measured, way):
    tape, _ = count_known(tmp_path, measured, way, "roofline")
    values, roofline = means(tape), {row["name"]: row for row in report(tape)["roofline"]}

    assert values[FP32, "flops_fp32"] == values[FP64, "flops_fp64"] == 2 * SIDE**3
    assert values["tiles", "flops_tensor"] == 2 * 16**3 * SIDE * TILES
    assert {name: row["pipe"] for name, row in roofline.items()} == {FP32: "fp32", FP64: "fp64", "tiles": "tensor"}
    assert all(0.02 < row["share_of_roof"] <= 1 for row in roofline.values())


@pytest.mark.parametrize("counters", ["warps", "warps,l2_hit_rate"])
def test_every_launch_is_measured_and_results_stay_the_same(tmp_path, measured, counters):
    tape, result = trace(tmp_path, measured, "sequence", "--counters", counters)

    assert result.stdout == run(measured, "sequence").stdout
    assert [(row["launch"], row["warps (warps)"]) for row in launches(tape)] == [
        (n, 128) for n in (0, 1, 2, 3, 4, 5, 7)
    ]
    assert counts(report(tape)["kernels"]) == {"mix": 5, "combine": 4}
    assert "the kernels of 1 graph launches have no counters" in result.stderr


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        (["--kernels", "^com", "--launches", "2-"], [3, 5, 7]),
        (["--exclude-kernels", "combine", "--kernel-launches", "0,2"], [0, 4]),
        (["--kernels", "nothing", "--launches", "0-5"], []),
    ],
)
def test_options_choose_the_launches(tmp_path, measured, options, chosen):
    tape, result = trace(tmp_path, measured, "sequence", "--counters", "warps", *options)

    assert [row["launch"] for row in launches(tape)] == chosen
    assert ("none of 8 launches was measured" in result.stderr) == (not chosen)


def test_replay_measures_the_kernels_of_a_graph(tmp_path, measured):
    gputape("record", "-o", tmp_path / "run.tape", "--", measured, "sequence")
    result = gputape("replay", "--counters", "warps,l2_hit_rate", "--launches", "5-6", "run.tape", cwd=tmp_path)
    rows = launches(tmp_path / "run-measured.tape")

    assert [(row["launch"], row.get("node"), row["warps (warps)"]) for row in rows] == [
        (5, None, 128),
        (6, 0, 64),
        (6, 1, 32),
    ]
    assert all(0 < row["l2_hit_rate (%)"] < 200 for row in rows)
    assert "l2_hit_rate" in result.stdout


def test_each_thread_gets_its_own_kernels_counters(tmp_path, measured):
    tape, _ = trace(tmp_path, measured, "few_on_threads", "--counters", "warps")

    assert sorted(row["warps (warps)"] for row in launches(tape)) == [8 * n for n in range(1, 9) for _ in range(3)]


def test_misspelt_counter_stops_the_run(tmp_path, measured):
    result = gputape("trace", "--counters", "dram__bytes_raed.sum", "--", measured, "known", status=1, cwd=tmp_path)

    assert "the nearest is 'dram__bytes_read.sum'" in result.stderr
    assert (result.stdout, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize("case", ["slow_line", "many_on_threads", "reset"])
def test_planted_line_gets_the_most_samples(tmp_path, measured, case):
    tape, result = trace(tmp_path, measured, case, "--pc-sampling")
    found = report(tape)
    line, instruction = found["hot_lines"][0], found["hot_instructions"][0]

    assert result.stdout == run(measured, case).stdout
    assert "warning" not in result.stderr
    assert (line["name"], Path(line["file"]).name, line["line"]) == ("planted", SOURCE.name, SLOW_LINE)
    assert line["share"] > 0.6
    assert line["samples"] > 1000
    assert instruction["line"] == SLOW_LINE
    assert instruction["stall"] in {row["stall"] for row in found["stalls"]}
    assert counts(found["kernels"])["planted"] == {"slow_line": 1, "many_on_threads": 4000, "reset": 2}[case]


@pytest.mark.parametrize(
    ("options", "kernel"),
    [(["--kernels", "mix"], "mix"), (["--launches", "0"], "planted"), (["--launches", "1-"], "mix")],
)
def test_options_choose_the_samples(tmp_path, measured, options, kernel):
    tape, _ = trace(tmp_path, measured, "slow_line", "--pc-sampling", "--pc-sampling-period", "8192", *options)

    assert [row["name"] for row in report(tape)["sampled_kernels"]] == [kernel]


def test_replay_samples_a_recording(tmp_path, measured):
    gputape("record", "-o", tmp_path / "run.tape", "--", measured, "slow_line")
    result = gputape("replay", "--pc-sampling", "run.tape", cwd=tmp_path)

    assert f"{SOURCE.name}:{SLOW_LINE}" in result.stdout


@pytest.mark.parametrize(("option", "case"), [("--counters=warps", "sequence"), ("--pc-sampling", "slow_line")])
def test_tools_get_what_the_tape_has(tmp_path, measured, option, case):
    tool = BUILD / "examples/tools/libgpu_log.so"
    gputape("trace", "-o", "out.tape", option, "--tool", tool, "--", measured, case, cwd=tmp_path)
    rows = list(csv.DictReader(next(tmp_path.glob("gpu_log.*.tsv")).read_text().splitlines(), delimiter="\t"))
    warps = [(int(row["correlation"]), row["name"], float(row["value"])) for row in rows if row["quantity"] == "warps"]
    samples = sum(float(row["value"]) for row in rows if row["kind"] == "samples")
    tape = tmp_path / "out.tape"

    assert warps or samples
    assert sorted(warps) == [(row["correlation"], row["name"], row["warps (warps)"]) for row in launches(tape)]
    assert samples == sum(row["samples"] for row in report(tape)["sampled_kernels"])

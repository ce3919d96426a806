"""The live call log, and the variables and markers of the HCC era's HIP."""

import os
import pty
import re
import subprocess

import pytest
from harness import GPUTAPE, gputape, program
from scripted import THREAD_STRIDE, Kept, command, kept, traced

RED, GREEN, CYAN, PLAIN = "\033[31m", "\033[32m", "\033[36m", "\033[0m"
BOTH = "calls=1 call=clUnloadCompiler"


def log(folder, options, script, **run_options):
    return traced(folder, options, script, **run_options).stderr.splitlines()


def test_a_call_has_a_line_at_each_end(tmp_path):
    entry, exit_ = log(tmp_path, ["--print"], "calls=1")
    assert entry == "1.1 -> clWaitForEvents(num_events=1, event_list=NULL)"
    assert re.fullmatch(r"1\.1 <- clWaitForEvents = CL_INVALID_VALUE \(-30\) \[[\d.]+ [num]?s]", exit_)


def test_outputs_results_and_kernels_are_shown(tmp_path):
    text = "\n".join(log(tmp_path, ["--print"], "open launch=1 read"))
    assert re.search(r"<- clGetPlatformIDs = CL_SUCCESS \*num_platforms=[1-9]", text)
    kernel = re.search(r"<- clCreateKernel = CL_SUCCESS result=(0x\w+)", text)[1]
    assert re.search(f'-> clEnqueueNDRangeKernel.*kernel={kernel},.* kernel "add" grid 4x1x1 block 16x1x1\n', text)


def test_strings_are_escaped_and_cut(tmp_path):
    lines = log(tmp_path, ["--print"], [os.fsdecode(b'kernel=a"\\\n\033[2J\xff\xc3\xa9'), "kernel=" + "x" * 9000])
    assert len(lines) == 4
    assert r'kernel_name="a\"\\\x0a\x1b[2J\xffé"' in lines[0]
    assert f'kernel_name="{"x" * 256}"...,' in lines[2]


def test_the_log_follows_the_switch_and_the_filters_and_keeps_its_numbers(tmp_path):
    options = ["--print", "--start-at", "2", "--stop-at", "5", "--exclude-calls", "clCreateKernel"]
    assert [line.split()[0] for line in log(tmp_path, options, "calls=2 kernel=x calls=2")] == ["1.2"] * 2 + ["1.4"] * 2


def test_lines_of_threads_never_mix(tmp_path):
    seen = {thread: [] for thread in range(1, 9)}
    for line in log(tmp_path, ["--print-color", "cyan"], "threads=8,500"):
        match = re.fullmatch(
            r"\033\[3[16]m(\d)\.(\d+) (?:-> \w+\(num_events=(\d+), \w+=NULL\)|<- [^\033]+])\033\[0m", line
        )
        assert match, line
        thread, sequence = int(match[1]), int(match[2])
        assert match[3] in (None, str(thread * THREAD_STRIDE + sequence))
        seen[thread].append(sequence)
    assert all(sequences == sorted([*range(1, 501)] * 2) for sequences in seen.values())


def test_a_child_is_named_and_counts_afresh(tmp_path):
    lines = log(tmp_path, ["--print"], "calls=2 fork calls=1")
    assert re.match(r"\[pid \d+] 1\.1 -> clWaitForEvents\(num_events=3", lines[4])


def on_terminal(folder, options, **variables):
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | variables
    words = [GPUTAPE, *command(folder / "run.tape", options, BOTH)]
    subprocess.run(words, stderr=theirs, stdout=subprocess.DEVNULL, env=environment, check=True, timeout=60)
    text = ""
    while text.count("\n") < 4:
        text += os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    return text.splitlines()


def colours(lines):
    return [line[:5] if line.endswith(PLAIN) else "\033" in line for line in lines]


def test_colour(tmp_path):
    assert colours(on_terminal(tmp_path, ["--print"])) == [GREEN, RED, GREEN, GREEN]
    assert colours(on_terminal(tmp_path, ["--print"], NO_COLOR="1")) == [False] * 4
    assert colours(on_terminal(tmp_path, ["--print-color", "none"])) == [False] * 4
    assert colours(log(tmp_path, ["--print"], BOTH)) == [False] * 4
    assert colours(log(tmp_path, ["--print-color", "CYAN"], BOTH)) == [CYAN, RED, CYAN, CYAN]


def test_a_reader_that_leaves_does_not_end_the_program(tmp_path):
    gone, pipe = os.pipe()
    os.close(gone)
    subprocess.run([GPUTAPE, *command(tmp_path / "run.tape", ["--print"], "calls=3")], stderr=pipe, check=True)
    os.close(pipe)
    assert Kept(tmp_path).numbers() == [1, 2, 3]


@pytest.mark.parametrize("variable", ["HIP_TRACE_API=1", "HIP_DB=0x1", "HIP_DB=sync+api"])
def test_hip_trace_api(tmp_path, variable):
    hello, entry, exit_ = log(tmp_path, ["--start-disabled"], "calls=1", env=dict([variable.split("=")]))
    assert re.fullmatch(r"  hip-api tid:1:HIP initialized short_tid#1 \(maps to full_tid: 0x\w+\)", hello)
    assert re.fullmatch(r"<<hip-api tid:1\.1 clWaitForEvents \(1, NULL\) @\d+", entry)
    assert re.fullmatch(r"  hip-api tid:1\.1 clWaitForEvents {16}ret=-30 \(CL_INVALID_VALUE\)>> \+\d+ ns", exit_)


def test_hip_trace_api_chooses_by_mask(tmp_path):
    def calls(mask):
        lines = log(tmp_path, [], "open launch=1 read calls=1", env={"HIP_TRACE_API": mask})[1:]
        return [line.split()[2] if line.startswith("<<") else line.split(" stream")[0] for line in lines]

    launch = "1.10 hipLaunchKernel 'add' gridDim:{4,1,1} groupDim:{16,1,1} sharedMem:+0"
    assert calls("0xa") == ["clCreateBuffer", "clEnqueueNDRangeKernel", launch]
    assert calls("20") == ["clEnqueueReadBuffer", "clWaitForEvents"]


def on_simulated_hip(folder, *options, **variables):
    """The real HIP runtime, over the test double for HSA."""
    words = ["trace", "-q", "-f", "-o", folder / "run.tape", *options, "--", program("hip_scenes_6"), "basic"]
    preload = {"LD_PRELOAD": program("libsimulated_hsa.so"), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    return gputape(*words, env=preload | variables, timeout=60).stderr


def test_what_hip_calls_beneath_the_program_gets_no_number(tmp_path):
    lines = on_simulated_hip(tmp_path, "--print", HIP_TRACE_API=1).splitlines()
    assert not [line for line in lines if "hip-api" in line and ("hsa_" in line or "tid:1" not in line)]
    beneath = [line for line in lines if "-> hsa_" in line]
    assert beneath and all(re.match(r"\d+\.\d+   +->", line) for line in beneath)
    launches = [line.split()[0] for line in lines if "-> hipLaunchKernel" in line]
    on_simulated_hip(tmp_path, "--start-at", launches[1], "--stop-at", launches[2])
    assert (len(launches), len(Kept(tmp_path).names("kernel")), Kept(tmp_path).names("copy")) == (3, 1, [])


def test_hip_trace_api_color(tmp_path):
    def lines(colour):
        return log(tmp_path, [], "calls=1", env={"HIP_TRACE_API": 1, "HIP_TRACE_API_COLOR": colour})

    _, entry, exit_ = lines("Cyan")
    assert entry.startswith(f"{CYAN}<<hip-api") and exit_.startswith(f"  {RED}hip-api") and exit_.endswith(PLAIN)
    assert "\033" not in "".join(lines("none"))
    assert "HIP_TRACE_API_COLOR is ignored" in lines("pink")[0]


def test_hip_profile_api_makes_markers(tmp_path):
    tape = kept(tmp_path, [], "open launch=1 read", env={"HIP_PROFILE_API": 1})
    assert tape.rows("name category", "marker")[-2:] == [("hipLaunchKernel:add", "HIP"), ("clEnqueueReadBuffer", "HIP")]
    assert kept(tmp_path, [], "calls=1", env={"HIP_PROFILE_API": 2}).names("marker") == [
        "1.1 clWaitForEvents (1, NULL)"
    ]


def test_hip_db_start_and_stop_api(tmp_path):
    variables = {"HIP_DB_START_API": "1.0xa", "HIP_DB_STOP_API": "12"}
    result = traced(tmp_path, ["--start-disabled"], "calls=15", env=variables)
    assert result.stdout == "info: resume profiling at 10\ninfo: stop profiling at 12\n"
    assert Kept(tmp_path).numbers() == [10, 11]


def test_a_wrong_variable_is_named_and_the_program_runs(tmp_path):
    lines = log(tmp_path, [], "calls=1", env={"HIP_DB_START_API": "x", "HIP_TRACE_API": "yes"})
    assert [line.split()[1] for line in lines] == ["HIP_TRACE_API", "HIP_DB_START_API"]
    assert Kept(tmp_path).numbers() == [1]


def test_the_activity_logger_and_the_marker_macros(tmp_path):
    script = (
        "call=amdtInitializeActivityLogger call=amdtBeginMarker:a:Group push=own call=amdtBeginMarker:b "
        "call=amdtBeginMarker:c:X call=amdtEndMarkerEx:renamed:Y call=amdtEndMarker call=amdtEndMarker pop "
        "call=amdtEndMarker call=amdtBeginMarker:0 macros call=amdtFinalizeActivityLogger"
    )
    assert traced(tmp_path, [], script).stdout.split()[1::2] == ["0"] * 7 + ["-3", "-5", "0"]
    assert Kept(tmp_path).rows("name category", "marker") == [
        ("a", "Group"),
        ("own", None),
        ("b", "Default"),
        ("renamed", "Y"),
        ("scoped", "Outer"),
        ("begun", "Inner"),
    ]

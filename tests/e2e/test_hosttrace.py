"""The stand-in for hosttrace."""

import json
import re

import pytest
from functions import RUNTIME_FOLDER, plain_environment
from harness import BUILD, compile_c, counts, gputape, perfetto, program, report, run

HOSTTRACE = BUILD / "compat" / "hosttrace"
REGIONS = """
void hosttrace_push_trace(const char *name), hosttrace_pop_trace(const char *name);
int main(void)
{
	hosttrace_push_trace("outer");
	for (int i = 0; i < 3; i++) {
		hosttrace_push_trace("in \\"ner\\"");
		hosttrace_pop_trace("in \\"ner\\"");
	}
	hosttrace_pop_trace("outer");
}
"""


@pytest.fixture
def folder(tmp_path):
    """It holds app.inst, made as hosttrace's own instructions say."""
    binary = program("functions_scenes")
    library = RUNTIME_FOLDER / "libhosttrace.so"
    run(
        HOSTTRACE,
        "-L",
        library,
        "-I",
        "^tiny$",
        "^repeat$",
        "leave",
        "-E",
        "leave",
        "-o",
        "app.inst",
        "--",
        binary,
        cwd=tmp_path,
    )
    return tmp_path


def table(path):
    """The label, count and depth of each row of a timemory table."""
    rows = re.findall(r"^\| (\|\d+>>> .*?) +\| +(\d+) \| +(\d+) \|", path.read_text(), re.M)
    return [(label, int(count), int(depth)) for label, count, depth in rows]


def test_the_whole_way_to_a_merged_trace(folder):
    run("./app.inst", "exit", cwd=folder, env=plain_environment())
    (trace,) = (folder / "hosttrace-app.inst-output").glob("perfetto-trace.*.proto")
    assert (folder / "hosttrace.perfetto-trace").resolve() == trace
    assert perfetto(trace, "select name, depth, count(*) from slice group by 1, 2") == [
        ["repeat", "0", "1"],
        ["tiny", "1", "10"],
    ]
    assert "repeat  repeat" in (folder / "hosttrace-module-functions/instrumented.txt").read_text()
    assert "has_two_entries" in (folder / "hosttrace-module-functions/overlapping.txt").read_text()

    start = report(trace)["start_ns"] // 1000
    kernel = {"ph": "X", "cat": "kernel", "name": "saxpy", "pid": 2, "tid": 1, "ts": start, "dur": 5}
    (folder / "results.json").write_text(json.dumps({"traceEvents": [kernel]}))
    gputape("merge", "results.json", "hosttrace.perfetto-trace", "-o", "all.json", cwd=folder)
    merged = report(folder / "all.json")
    assert (counts(merged["functions"]), counts(merged["kernels"])) == ({"repeat": 1, "tiny": 10}, {"saxpy": 1})


def test_timemory_replaces_perfetto_unless_both_are_asked_for(folder):
    output = folder / "hosttrace-app.inst-output"
    variables = plain_environment(HOSTTRACE_USE_TIMEMORY="ON", HOSTTRACE_COMPONENTS="wall_clock cpu_clock")
    run("./app.inst", "exit", cwd=folder, env=variables)
    expected = [("|0>>> repeat", 1, 0), ("|0>>> |_tiny", 10, 1)]
    assert table(output / "wall_clock.txt") == table(output / "cpu_clock.txt") == expected
    graph = json.loads((output / "wall_clock.json").read_text())["timemory"]["wall_clock"]["ranks"][0]["graph"]
    assert [(row["prefix"], row["entry"]["laps"], row["depth"]) for row in graph] == expected
    assert not list(output.glob("*.proto"))

    run("./app.inst", "exit", cwd=folder, env={**variables, "HOSTTRACE_USE_PERFETTO": "1"})
    assert table(output / "wall_clock.txt") == expected
    assert counts(report(folder / "hosttrace.perfetto-trace")["functions"])["tiny"] == 10


def test_variables_keep_their_meaning_with_a_file_s_quotes_and_line_ends(folder):
    variables = plain_environment(
        HOSTTRACE_USE_PERFETTO='"Off"\r', HOSTTRACE_COMPONENTS="WALL_CLOCK;thread_cpu_clock, trip_count\r"
    )
    stderr = run("./app.inst", "exit", cwd=folder, env=variables).stderr
    assert "warning: HOSTTRACE_COMPONENTS: gputape does not measure trip_count\n" in stderr
    output = folder / "hosttrace-app.inst-output"
    assert sorted(path.name for path in output.glob("*.txt")) == ["cpu_clock.txt", "wall_clock.txt"]
    assert not list(output.glob("*.proto"))


def test_file_names_of_ranks_children_and_the_users_choice(folder):
    run("./app.inst", "exit", cwd=folder, env=plain_environment(PMI_RANK=3))
    assert (folder / "hosttrace.perfetto-trace.3").resolve().name == "perfetto-trace.3.proto"
    run("./app.inst", "exit", cwd=folder, env=plain_environment(PMI_RANK=2, HOSTTRACE_OUTPUT_FILE="r%rank%-%pid%.out"))
    assert len(list(folder.glob("r2-[0-9]*.out"))) == 1

    (folder / "hosttrace.perfetto-trace").write_text("the user's own")
    run("./app.inst", "fork", cwd=folder, env=plain_environment())
    assert (folder / "hosttrace.perfetto-trace").read_text() == "the user's own"
    traces = (folder / "hosttrace-app.inst-output").glob("perfetto-trace.*.proto")
    assert sorted(counts(report(trace)["functions"])["tiny"] for trace in traces) == [10, 9000, 10000]


def test_a_small_buffer_keeps_the_latest_calls_and_says_so(tmp_path):
    run(HOSTTRACE, "-I", "tiny", "-o", "app", "--", program("functions_overhead"), cwd=tmp_path)
    variables = plain_environment(HOSTTRACE_BUFFER_SIZE_KB=1024, HOSTTRACE_OUTPUT_FILE="/dev/null")
    assert "warning:" in run("./app", "1", "2000000", cwd=tmp_path, env=variables).stderr
    assert 0 < report(tmp_path / "hosttrace-app-output/app.tape")["functions"]["count"] < 2_000_000


def test_running_a_program_patched_in_memory(tmp_path):
    binary = program("functions_scenes")
    result = run(HOSTTRACE, "-R", "^tiny$", "--env", "HOSTTRACE_USE_PERFETTO=0", "--", binary, "exit", cwd=tmp_path)
    assert "count tiny 10" in result.stdout
    assert table(tmp_path / "hosttrace-functions_scenes-output/wall_clock.txt") == [("|0>>> tiny", 10, 0)]


def test_regions(tmp_path):
    link = (f"-L{RUNTIME_FOLDER}", "-lhosttrace", f"-Wl,-rpath,{RUNTIME_FOLDER}", "-Wl,--allow-shlib-undefined")
    compile_c(tmp_path / "app", REGIONS, *link)
    run("./app", cwd=tmp_path, env=plain_environment(HOSTTRACE_USE_PERFETTO=1, HOSTTRACE_USE_TIMEMORY=1))
    assert counts(report(tmp_path / "hosttrace.perfetto-trace")["markers"]) == {"outer": 1, 'in "ner"': 3}
    assert table(tmp_path / "hosttrace-app-output/wall_clock.txt") == [
        ("|0>>> outer", 1, 0),
        ('|0>>> |_in "ner"', 3, 1),
    ]
    gputape("trace", "-o", tmp_path / "t", tmp_path / "app")
    assert counts(report(tmp_path / "t")["markers"])["outer"] == 1


def test_flags(tmp_path):
    binary = program("functions_exceptions")
    result = run(HOSTTRACE, "-l", "-v", "2", "-I", "catcher", "--print-instrumented", "pair+", binary, cwd=tmp_path)
    assert re.fullmatch(
        r"\nfunctions_exceptions:\n    \[functions_exceptions] --> \[ \d+ ]\[demo::catcher\(long, long\)]\n",
        result.stdout,
    )
    assert "-l has no effect" in result.stderr
    assert "not supported" in run(HOSTTRACE, "-p", "1", status=1).stderr
    assert "unknown option '--nonsense'" in run(HOSTTRACE, "--nonsense", "--", binary, status=1).stderr
    assert "-o needs a value" in run(HOSTTRACE, "-o", "--", binary, status=1).stderr
    assert not list(tmp_path.iterdir())

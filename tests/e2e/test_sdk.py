"""Tools, the reader, and the installed package that both are built against."""

import gzip
import json
import re
import shutil

import pytest
from harness import BUILD, ROOT, SANITIZED, counts, gputape, program, report, run
from scripted import Kept, command, traced

SAMPLES = ROOT / "examples/tools"
VERSION_1 = ROOT / "tests/data/sdk-1"
# A sanitized library needs the sanitizer in the program that links it.
FLAGS = ["-Wall", "-Wextra", "-Werror", *(["-fsanitize=address,undefined"] if SANITIZED else [])]
TRACE = [
    {"ph": "M", "name": "thread_name", "pid": 7, "tid": 8, "args": {"name": "worker"}},
    {"ph": "X", "cat": "kernel", "name": "_Z4slowv", "pid": 0, "tid": 1, "ts": 30, "dur": 9}
    | {"args": {"correlation": 5, "device": 0, "stream": 1, "grid": [3, 1, 1]}},
    {"ph": "X", "cat": "kernel", "name": "quick", "pid": 0, "tid": 1, "ts": 20, "dur": 1, "args": {"device": 0}},
    {"ph": "X", "cat": "cuda_runtime", "name": "launch", "pid": 7, "tid": 8, "ts": 10, "dur": 2}
    | {"args": {"correlation": 5, "note": "text", "number": -4}},
]


def tools(*names):
    return [word for name in names for word in ("--tool", program(f"libprobe_{name}.so"))]


def told(result, what, tool="first"):
    rows = [line.split("\t") for line in result.stdout.splitlines()]
    return [row[2:] for row in rows if row[:2] == [tool, what]]


def test_callbacks_get_arguments_and_ids_that_match_the_tape(tmp_path):
    result = traced(tmp_path, tools("first"), "open push=step launch=2 read pop mark=done calls=1")
    tape = Kept(tmp_path)
    assert [row[0] for row in told(result, "entry")] == [row[0] for row in told(result, "exit")] == tape.names("call")
    assert told(result, "entry")[-1][2:] == ["0", "clWaitForEvents(num_events=1, event_list=NULL)"]
    assert told(result, "exit")[-1][2:] == ["1", "CL_INVALID_VALUE", "1"]
    assert ["clCreateKernel", "kernel_name", "3", "0"] in [row[:4] for row in told(result, "argument")]
    assert ["clGetPlatformIDs", "num_platforms", "1", "1"] in [row[:4] for row in told(result, "argument")]

    launches = [row[1] for row in told(result, "entry") if row[0].startswith("clEnqueue")]
    events = sorted(told(result, "event"), key=lambda row: (row[2], row[1]))
    assert [(*row[:3], *row[4:6]) for row in events] == [
        ("marker", "done", "0", "0", "0"),
        ("marker", "step", "0", "0", "0"),
        ("kernel", "add", launches[0], "0", "4"),
        ("kernel", "add", launches[1], "0", "4"),
        ("copy", "Memcpy DtoH", launches[2], "256", "0"),
    ]
    assert [(int(row[2]), int(row[3])) for row in events[2:4]] == tape.rows("correlation duration_ns", "kernel")
    assert told(result, "start") == [["1", "1"]] and told(result, "finish") == [["5", "0", "1"]]


def test_several_tools_nest(tmp_path):
    lines = traced(tmp_path, tools("first", "second"), "call=clUnloadCompiler mark=a").stdout.splitlines()
    order = [" ".join(line.split("\t")[:2]) for line in lines if "\t" in line]
    assert order[:6] == ["first start", "second start", "first entry", "second entry", "second exit", "first exit"]
    assert order[6:] == ["first event", "second event", "second finish", "first finish"]
    assert [line.split("\t")[4] for line in lines if "\texit" in line] == ["1", "1"]


def test_tools_follow_the_switch_the_filters_and_their_own_choice(tmp_path):
    script = "mark=off calls=1 start calls=1 kernel=x call=clFinish:0 mark=on"
    result = traced(tmp_path, [*tools("first"), "--start-disabled", "--exclude-calls", "clFinish"], script)
    assert [row[0] for row in told(result, "entry")] == ["clWaitForEvents", "clCreateKernel"]
    assert [row[1] for row in told(result, "event")] == ["on"]
    result = traced(tmp_path, [*tools("first"), "--print"], script, env={"PROBE": "only:clFinish"})
    assert [row[0] for row in told(result, "entry")] == ["clFinish"]


def test_a_child_starts_its_own_tool_and_finishes_at_underscore_exit(tmp_path):
    result = traced(tmp_path, tools("first"), "mark=parent fork mark=a mark=b _exit")
    assert len(told(result, "start")) == 2
    assert [row[0] for row in told(result, "finish")] == ["2", "1"]


def test_a_tool_keeps_no_program_alive(tmp_path):
    assert told(traced(tmp_path, tools("first"), "mark=a pthread_exit", timeout=20), "finish") == [["1", "0", "1"]]


def test_a_flood_loses_nothing(tmp_path):
    result = traced(tmp_path, tools("first"), "marks=300000", env={"PROBE_COUNTS": 1})
    assert told(result, "finish") == [["300000", "0", "1"]]


def test_what_a_stalled_tool_misses_is_counted_and_is_in_the_tape(tmp_path):
    script = "mark=often sleep=150 marks=99999"
    result = traced(tmp_path, tools("first"), script, env={"PROBE": "stall", "PROBE_COUNTS": 1})
    ((seen, lost, _),) = told(result, "finish")
    assert int(seen) + int(lost) == 100000
    summary = gputape("report", "--json", tmp_path / "run.tape")
    assert counts(json.loads(summary.stdout)["markers"]) == {"often": 100000}
    assert (f"missed {lost} records" in summary.stderr) == (lost != "0")


def test_a_tool_that_refuses_is_left_out_and_the_program_runs(tmp_path):
    result = traced(tmp_path, tools("first"), "calls=1", env={"PROBE": "refuse"})
    assert "gputape_tool_start returned 7" in result.stderr and result.stdout == ""
    assert Kept(tmp_path).numbers() == [1] and Kept(tmp_path).warned("was left out")


def test_a_wrong_tool_is_refused_before_the_program_runs(tmp_path):
    (tmp_path / "text.so").write_text("no library")
    for options, message in (
        (["--tool", "./absent.so"], "No such file"),
        (["--tool", "text.so"], "text.so cannot be loaded"),
        (["--tool", "libm.so.6"], "must export gputape_tool_start"),
        (tools("first", "first"), "named twice"),
        (tools("first") * 17, "at most 16 tools"),
    ):
        result = traced(tmp_path, options, "ask", status=1, cwd=tmp_path)
        assert message in result.stderr and result.stdout == ""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved afterwards."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def samples(prefix):
    folder = prefix.parent / "samples"
    run("cmake", "-S", SAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_FLAGS={' '.join(FLAGS)}")
    run("cmake", "--build", folder)
    return folder


@pytest.fixture
def chrome_trace(tmp_path):
    path = tmp_path / "trace.json.gz"
    path.write_bytes(gzip.compress(json.dumps({"traceEvents": TRACE}).encode()))
    return path


def test_the_samples_work_with_the_installed_package(tmp_path, prefix, samples):
    options = ["--tool", samples / "libfailed_calls.so", "--tool", samples / "libgpu_log.so"]
    result = run(prefix / "bin/gputape", *command("run.tape", options, "open launch=2 read kernel=typo"), cwd=tmp_path)
    assert re.search(r'clCreateKernel\(.*kernel_name="typo".* returned CL_INVALID_KERNEL_NAME\n', result.stderr)
    assert "1 of 13 calls failed" in result.stderr
    (log,) = tmp_path.glob("gpu_log.*.tsv")
    rows = [line.split("\t") for line in log.read_text().splitlines()[1:]]
    assert sorted(row[2] for row in rows) == ["Memcpy DtoH", "add", "add"]
    slowest = run(samples / "slowest_kernels", tmp_path / "run.tape").stdout.split()[::3]
    assert slowest == sorted((row[4] for row in rows if row[0] == "kernel"), key=int, reverse=True)


def test_the_reader_opens_other_tools_traces_and_explains_failures(tmp_path, samples, chrome_trace):
    assert run(samples / "slowest_kernels", chrome_trace).stdout.split() == "9000 ns slow() 1000 ns quick".split()
    assert "No such file" in run(samples / "slowest_kernels", tmp_path / "absent", status=1).stderr
    assert "at least one file" in run(samples / "slowest_kernels", status=1).stderr


def test_all_that_was_built_is_installed_and_the_stand_ins_are_kept_apart(prefix):
    def names(folder):
        return {path.name for path in folder.iterdir()}

    assert names(prefix / "bin") == {"gputape"}
    assert names(prefix / "lib/gputape") == names(BUILD / "lib/gputape") | {"compat"}
    assert names(prefix / "lib/gputape/compat") == names(BUILD / "compat")


def test_the_library_exports_its_headers_functions_with_versions_and_nothing_else(prefix):
    lines = run("nm", "-D", "--defined-only", prefix / "lib/libgputape.so").stdout.splitlines()
    exported = [line.split()[2].split("@@") for line in lines if " A " not in line]
    text = "".join(path.read_text() for path in (prefix / "include/gputape").glob("*.h"))
    declared = set(re.findall(r"^(?!static|typedef|__attr)\w[\w *]+\b(gputape_\w+)\(", text, re.MULTILINE))
    assert {name for name, _ in exported} == declared
    assert all(version.startswith("GPUTAPE_1.") for _, version in exported)


@pytest.mark.parametrize("language", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_each_header_stands_alone(prefix, language):
    headers = sorted((prefix / "include").rglob("*.h"))
    run(*language, "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Wno-unused-function", "-fsyntax-only", *headers)


def test_a_client_of_version_1_still_works(tmp_path, prefix, chrome_trace):
    search = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    flags = [*FLAGS, f"-I{VERSION_1}", *run("pkg-config", "--cflags", "--libs", "gputape", env=search).stdout.split()]
    client, tool = tmp_path / "client", tmp_path / "tool.so"
    run("cc", VERSION_1 / "client.c", "-o", client, *flags, f"-Wl,-rpath,{prefix}/lib")
    run("cc", VERSION_1 / "client.c", "-o", tool, "-shared", "-fPIC", "-fvisibility=hidden", *flags)

    *events, process = run(client, chrome_trace).stdout.splitlines()
    assert [event.split("|")[:7] for event in events] == [
        ["call", "launch", "10000", "2000", "5", "0", "0"],
        ["kernel", "quick", "20000", "1000", "0", "0", "0"],
        ["kernel", "_Z4slowv", "30000", "9000", "5", "0", "3"],
    ]
    assert events[0].endswith("|worker|note=text|number=-4") and process.endswith("|7|sound")
    assert [line.split("|")[1] for line in run(client, chrome_trace, 22000, 30000).stdout.splitlines()[:-1]] == [
        "slow()"
    ]

    result = traced(tmp_path, ["--tool", tool], "calls=1 mark=_Z1fv")
    assert result.stdout == "v1|clWaitF|46|num_events=1|CL_INVALID_VALUE\nv1|f()\n"
    run(prefix / "bin/gputape", "trace", "-o", tmp_path / "v1.tape", "--start-disabled", "--", client, chrome_trace)
    assert counts(report(tmp_path / "v1.tape")["markers"]) == {"reading": 1}


def test_the_reference_builds_without_warnings(tmp_path):
    run("doxygen", "docs/Doxyfile", cwd=ROOT, env={"GPUTAPE_DOCS": tmp_path})
    assert "gputape_tool_subscribe" in (tmp_path / "html/tool_8h.html").read_text()

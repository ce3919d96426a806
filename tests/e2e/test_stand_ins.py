"""The stand-ins for rocprofv3, rocprof and rocm-profiler, on OpenCL and HIP programs."""

import json
import shlex
import socket
import statistics

import pytest
from amd_tools import PAGES, names_in, page, stand_in, table
from fuzz.make_seeds import save_settings
from harness import counts, perfetto, program, report, run, shared
from hip_device import Hip
from scenes import scene

LAUNCHES = 12


def app():
    return scene("launches", LAUNCHES)


def durations(rows):
    return [row["End_Timestamp"] - row["Start_Timestamp"] for row in rows]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rocprofv3")
    options = ["--sys-trace", "--stats", "-S", "-D", "-f", "csv", "pftrace", "-d", folder / "out", "-o", "run"]
    return folder / "out", stand_in("rocprofv3", *options, "--", *app(), env={"TMPDIR": folder})


def test_rocprofv3_writes_its_files_and_leaves_no_tape(everything):
    folder, _ = everything
    timed = [f"run_{stem}_{kind}.csv" for stem in ("hip_api", "kernel", "memory_copy") for kind in ("stats", "trace")]
    others = ["agent_info.csv", "domain_stats.csv", "memory_allocation_trace.csv", "results.pftrace"]
    assert names_in(folder) == sorted(timed + [f"run_{name}" for name in others])
    assert not list(folder.parent.glob("gputape-*"))


@pytest.mark.parametrize(
    "name",
    "kernel_trace hip_api_trace memory_copy_trace memory_allocation_trace agent_info hip_api_stats".split(),
)
def test_columns_and_their_types_are_those_of_real_files(everything, name):
    def types(path):
        return [(title, type(value)) for title, value in table(path)[0].items()]

    assert types(everything[0] / f"run_{name}.csv") == types(shared(f"samples/rocprofv3/{name}.csv"))


def test_kernels_join_their_calls_and_agents(everything):
    folder, _ = everything
    kernels = table(folder / "run_kernel_trace.csv")
    calls = {row["Correlation_Id"]: row for row in table(folder / "run_hip_api_trace.csv")}
    gpus = {f"Agent {row['Node_Id']:.0f}" for row in table(folder / "run_agent_info.csv") if row["Agent_Type"] == "GPU"}
    assert [row["Dispatch_Id"] for row in kernels] == list(range(1, LAUNCHES + 1))
    for row in kernels:
        call = calls[row["Correlation_Id"]]
        assert (call["Domain"], call["Function"]) == ("OPENCL_API", "clEnqueueNDRangeKernel")
        assert call["Thread_Id"] == row["Thread_Id"]
        assert row["Agent_Id"] in gpus


def test_statistics_agree_with_the_trace(everything):
    folder, result = everything
    times = durations(table(folder / "run_kernel_trace.csv"))
    (row,) = table(folder / "run_kernel_stats.csv")
    assert [row[key] for key in ("Calls", "TotalDurationNs", "MinNs", "MaxNs", "Percentage")] == [
        LAUNCHES,
        sum(times),
        min(times),
        max(times),
        100,
    ]
    assert (row["AverageNs"], row["StdDev"]) == pytest.approx((statistics.mean(times), statistics.stdev(times)))
    assert sum(row["Percentage"] for row in table(folder / "run_domain_stats.csv")) == pytest.approx(100)
    assert "ROCPROFV3 KERNEL_DISPATCH SUMMARY:" in result.stderr
    cells = [[cell.strip() for cell in line.split("|")[1:5]] for line in result.stderr.splitlines()]
    assert cells.count([row["Name"], "KERNEL_DISPATCH", str(LAUNCHES), f"{sum(times):.0f}"]) == 2


def test_our_importer_and_perfetto_read_the_files_back(everything):
    folder, _ = everything
    summary = report(*folder.glob("*_trace.csv"))
    assert summary["kernels"]["total_ns"] == sum(durations(table(folder / "run_kernel_trace.csv")))
    assert summary["copies"]["count"] == len(table(folder / "run_memory_copy_trace.csv"))
    assert counts(summary["calls"]) == {row["Name"]: row["Calls"] for row in table(folder / "run_hip_api_stats.csv")}
    assert perfetto(folder / "run_results.pftrace", "select count(*) from slice where name = 'stir'") == [["12"]]


def test_each_process_has_files_under_the_usual_names(tmp_path):
    twice = " && ".join(shlex.join(map(str, scene("launches", count))) for count in (2, 3))
    stand_in("rocprofv3", "--kernel-trace", "yes", "--hip-trace", "off", "--", "sh", "-c", twice, cwd=tmp_path)
    files = list((tmp_path / socket.gethostname()).glob("[0-9]*_trace.csv"))
    assert sorted(len(table(path)) for path in files) == [2, 3]

    named = ["-d", "named", "-o", "%tag%-%env{KEY}%", "-f", "csv", "pftrace"]
    stand_in("rocprofv3", "--kernel-trace", *named, "--", "sh", "-c", twice, cwd=tmp_path, env={"KEY": "k"})
    assert sorted(len(table(path)) for path in (tmp_path / "named").glob("sh-k_*trace.csv")) == [2, 3]
    assert [report(path)["processes"] for path in (tmp_path / "named").glob("*.pftrace")] == [1, 1]


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_each_job_of_an_input_file_is_a_run(tmp_path, save):
    jobs = [
        {"kernel_trace": True, "hip_trace": False, "pmc": [], "output_file": None},
        {"hip_trace": True, "output_format": ["pftrace"]},
    ]
    (tmp_path / "jobs.json").write_bytes(save(json.dumps({"jobs": jobs}, indent=1)))
    stand_in("rocprofv3", "-i", "jobs.json", "-d", "out", "-o", "a", "--", *app(), cwd=tmp_path)
    assert names_in(tmp_path / "out") == [
        "pass_1/a_agent_info.csv",
        "pass_1/a_kernel_trace.csv",
        "pass_1/a_results.db",
        "pass_2/a_results.pftrace",
    ]


@pytest.mark.parametrize(
    ("tool", "words", "message"),
    [
        ("rocprofv3", "--kernel-trace --pid 1 --", "a program or --attach, not both"),
        ("rocprofv3", "--kernel-trace -f otf --", "not 'otf'"),
        ("rocprofv3", "--kernel-trace -P 1:2 --", "DELAY:LENGTH:REPEAT"),
        ("rocprofv3", "--kernel-trace -A type --", "not 'type'"),
        ("rocprofv3", "--kernel-trace=maybe --", "'maybe'"),
        ("rocprofv3", "--kernel-trace --summary-groups ( --", "--summary-groups"),
        ("rocprofv3", "--kernel-trace --log-levle info --", "did you mean '--log-level'"),
        ("rocprofv3", "--kernel-trace --perfetto-buffer-size big --", "not 'big'"),
        ("rocprofv3", "--kernel-trace -u weeks --", "'weeks'"),
        ("rocprofv3", "--kernal-trace --", "did you mean '--kernel-trace'"),
        ("rocprofv3", "--kernel-trace", "comes after '--'"),
        ("rocprofv3", "--stats --", "choose what to collect"),
        ("rocprofv3", "-i absent.txt --", "absent.txt: cannot open"),
        ("rocprof", "--kdf-trace", "did you mean '--kfd-trace'"),
        ("rocprof", "--trace-period 1s:2s:1s", "DELAY:LENGTH:RATE"),
        ("rocprof", "-o results.txt", "ends in .csv"),
        ("rocm-profiler", "-A --ocupancy", "did you mean '--occupancy'"),
        ("rocm-profiler", "-C -s ab", "not 'ab'"),
        ("rocm-profiler", "-T", "choose -A"),
        ("rocm-profiler", "-A -e NAME", "NAME=VALUE"),
    ],
)
def test_what_cannot_be_done_is_refused_before_the_program_runs(tmp_path, tool, words, message):
    assert message in stand_in(tool, *words.split(), "touch", "ran", cwd=tmp_path, status=1).stderr
    assert not names_in(tmp_path)


@pytest.mark.parametrize(
    ("words", "content", "message"),
    [
        (
            "rocprofv3 -i",
            '{"jobs": [{"kernel_trace": 1}, {"kernal_trace": 1}]}',
            "in: job 2: unknown key 'kernal_trace'; did you mean 'kernel_trace'?",
        ),
        ("rocprofv3 -i", '{"jobs": [{"help": true}]}', "in: job 1: unknown key 'help'"),
        ("rocprofv3 -i", '{"jobs": [{"hip_trace": "maybe"}]}', "in: job 1: 'hip_trace' takes true or false"),
        ("rocprofv3 -i", '{"jobs": [{"pid": 7}]}', "in: job 1: name a program or --attach"),
        ("rocprofv3 -i", '{"jobs": [{"output_file": ["a", "b"]}]}', "in: job 1: 'output_file' takes PREFIX"),
        ("rocprofv3 -i", '{"jobs": [{"sys_trace": 1, "output_format": "otf"}]}', "in: job 1: --output-format takes"),
        ("rocprofv3 -i", '{"jobs": ["pmc"]}', "in: job 1: is not an object"),
        ("rocprofv3 -i", '# a\n{"jobs": [\n\n{"pmc": [warps]}]}', "in:4: is not valid JSON at 'warps]}]}'"),
        ("rocprofv3 -i", "---\njobs:\n  - pmc: [warps]\n   a: 1", "in:4: is not valid YAML"),
        ("rocprofv3 -i", "jobs: &a [*a]", "in: is too deep"),
        ("rocprofv3 -i", "jobs:\n  - hip_tarce: yes", "in: job 1: unknown key 'hip_tarce'"),
        ("rocprofv3 -i", "pmc: warps\n\npmc: wraps", "in:3: there is no counter 'wraps'"),
        ("rocprofv3 -i", '// mine\n{"jobs": []}', "in:1: is not valid JSON at '// mine'"),
        ("rocprofv3 -i", '{"jobs": [{"pmc": "warps", "kernel_iteration_range": "3-"}]}', "such as [3-5], not '3-'"),
        ("rocprof -i", "pmc: warps\nrange: 1:4\nrange: 6:8", "in:3: a second 'range:'"),
        ("rocprof -i", "# a\npmc: wraps", "in:2: there is no counter 'wraps'"),
        ("rocprof -i", "pmc: warps\nrange: :4", "in:2: 'range:' takes"),
        ("rocprof -i", "kernal: a\npmc:", "in:1: 'kernal: a' is ignored"),
        ("rocm-profiler -C -c", "warps\nwraps", "in:2: there is no counter 'wraps'"),
        ("rocm-profiler -C -K", "# none\n", "in: names no kernel"),
        ("rocm-profiler -A -E", "A=1\nexport B=2", "in:2: a variable is given as NAME=VALUE"),
    ],
)
def test_a_mistake_in_an_input_file_is_told_with_its_place(tmp_path, words, content, message):
    (tmp_path / "in").write_text(content)
    assert message in stand_in(*words.split(), "in", "--", "touch", "ran", cwd=tmp_path, status=1).stderr
    assert names_in(tmp_path) == ["in"]


@pytest.mark.parametrize("words", ["rocprof -i", "rocm-profiler -C -c", "rocm-profiler -C -K"])
def test_a_list_is_not_replaced_by_the_result(tmp_path, words):
    (tmp_path / "a.csv").write_text("warps\n")
    assert "also an input" in stand_in(*words.split(), "a.csv", "-o", "a.csv", "true", cwd=tmp_path, status=1).stderr


def test_a_file_of_variables_as_people_type_it(tmp_path):
    (tmp_path / "in").write_text('\u00a0A=1\u00a0\n\n\ufeffB=x y\nC="z"\n')
    result = stand_in("rocm-profiler", "-A", "-E", "in", "-o", "a", "printenv", "A", "B", "C", cwd=tmp_path)

    assert result.stdout == '1\nx y\n"z"\n'
    assert result.stderr.count("with its quotes") == result.stderr.count("in:4: ") == 1


def test_the_fuzzer_s_seeds_for_these_parsers_pass(tmp_path):
    save_settings(tmp_path)
    run(program("fuzz_settings"), *tmp_path.glob("settings/*"), env={"TMPDIR": tmp_path})
    assert [path.name for path in tmp_path.iterdir()] == ["settings"]


def test_the_program_s_status_is_passed_on(tmp_path):
    result = stand_in("rocprofv3", "-r", "--", "sh", "-c", "echo out; exit 7", cwd=tmp_path, status=7)
    assert result.stdout == "out\n"
    assert "there are no files" in result.stderr


def test_the_run_is_kept_when_its_files_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    result = stand_in("rocprofv3", "-r", "-d", tmp_path / "file", "--", *app(), env={"TMPDIR": tmp_path}, status=1)
    (tape,) = tmp_path.glob("gputape-*/run.tape")
    assert str(tape) in result.stderr
    assert report(tape)["kernels"]["count"] == LAUNCHES


def test_rocprof_writes_results_json_and_statistics(tmp_path):
    stand_in("rocprof", "--hip-trace", "--roctx-trace", "--stats", *app(), cwd=tmp_path)
    tables = ["results.copy_stats.csv", "results.csv", "results.hip_stats.csv", "results.stats.csv"]
    assert names_in(tmp_path) == sorted([*tables, "results.json"])
    events = json.loads((tmp_path / "results.json").read_text())["traceEvents"]
    assert events[0] == {}
    assert sum(event.get("ph") == "t" and event["pid"] == 6 for event in events) == LAUNCHES

    summary, (kernel,) = report(tmp_path / "results.json"), table(tmp_path / "results.stats.csv")
    assert (summary["kernels"]["count"], summary["kernels"]["total_ns"]) == (LAUNCHES, kernel["TotalDurationNs"])
    assert report(tmp_path / "results.csv")["kernels"] == summary["kernels"]
    assert counts(summary["calls"]) == {row["Name"]: row["Calls"] for row in table(tmp_path / "results.hip_stats.csv")}
    for name in tables:
        assert list(table(tmp_path / name)[0]) == list(table(shared(f"samples/rocprof/{name}"))[0])


def test_rocm_profiler_writes_a_trace_and_pages_that_it_can_rebuild(tmp_path):
    atp = tmp_path / "app.atp"
    stand_in("rocm-profiler", "-o", atp, "-A", "-T", *app())
    assert report(atp)["kernels"]["count"] == LAUNCHES
    pages = {name: page(atp, name) for name in PAGES}
    times = sorted((float(row["Duration(ms)"]) for row in pages["HSAKernelSummaryList"]), reverse=True)
    assert len(times) == LAUNCHES
    assert [float(row["Duration(ms)"]) for row in pages["HSATop10KernelSummary"]] == times[:10]
    (total,) = pages["HSAKernelSummary"]
    assert float(total["Total Time(ms)"]) == pytest.approx(sum(times), abs=1e-4)
    assert {row["API Name"]: row["# of Calls"] for row in pages["HSAAPISummary"]}["clEnqueueNDRangeKernel"] == "12"
    read = pages["HSADataTransferList"][-1]
    assert (read["Source Agent Name"], read["Destination Agent Name"]) == (total["Device Name"], "Host")

    for path in tmp_path.glob("*.html"):
        path.unlink()
    stand_in("rocm-profiler", "-T", "--atpfile", atp)
    assert {name: page(atp, name) for name in PAGES} == pages


@pytest.mark.parametrize(
    ("options", "shown"), [([], "void a::sum<int>(int*)"), (["--hsanokerneldemangle"], "_ZN1a3sumIiEEvPT_")]
)
def test_pages_demangle_names_and_keep_them_text(tmp_path, options, shown):
    rows = [f"{name} 0x1 1000 {end} gfx900 {{1}} 0 0" for name, end in [("_ZN1a3sumIiEEvPT_", 9000), ("<b>&x", 2000)]]
    atp = tmp_path / "made.atp"
    atp.write_text("\r\n".join(["TraceFileVersion=3.2", "=====hsa Kernel Timestamp Output=====", "2", *rows, ""]))
    stand_in("rocm-profiler", "-T", "-a", atp, *options)
    assert [list(row.values()) for row in page(atp, "HSATop10KernelSummary")] == [
        [shown, "gfx900", "0.00800"],
        ["<b>&x", "gfx900", "0.00100"],
    ]


def test_rocm_profiler_s_filter_file_and_start_disabled(tmp_path):
    (tmp_path / "filter").write_bytes(b"clSetKernelArg\r\nclFinish\r\n")
    (tmp_path / "elsewhere").mkdir()
    stand_in("rocm-profiler", "-A", "-F", "filter", "-w", "elsewhere", "-o", "a", *app(), cwd=tmp_path)
    calls = counts(report(tmp_path / "a.atp")["calls"])
    assert "clSetKernelArg" not in calls
    assert calls["clEnqueueNDRangeKernel"] == LAUNCHES

    stand_in("rocm-profiler", "-A", "--startdisabled", *app(), env={"HOME": tmp_path})
    assert "=====" not in (tmp_path / "apitrace.atp").read_text()


@pytest.mark.parametrize(("option", "name"), [("-T", "saxpy"), ("-M", "_Z5saxpyifPKfPf")])
def test_rocprofv3_on_a_hip_program(tmp_path, option, name):
    hip = Hip("system")
    words = ["-s", option, "-f", "csv", "json", "-d", tmp_path, "-o", "run"]
    stand_in("rocprofv3", *words, "--", hip.scenes, "marked", **hip.options())
    kernels = table(tmp_path / "run_kernel_trace.csv")
    assert [(row["Kernel_Name"], row["Workgroup_Size_X"], row["Grid_Size_X"]) for row in kernels] == [
        (name, 256, 1024)
    ] * 3
    calls = [row for stem in ("hip", "hsa", "marker") for row in table(tmp_path / f"run_{stem}_api_trace.csv")]
    assert {
        ("HIP_COMPILER_API", "__hipRegisterFatBinary"),
        ("HIP_RUNTIME_API", "hipLaunchKernel"),
        ("HSA_CORE_API", "hsa_init"),
        ("HSA_AMD_EXT_API", "hsa_amd_memory_pool_allocate"),
        ("MARKER_CORE_API", "three launches"),
    } <= {(row["Domain"], row["Function"]) for row in calls}
    assert len({row["Correlation_Id"] for row in calls}) == len(calls)

    assert json.loads((tmp_path / "run_results.json").read_text())["rocprofiler-sdk-tool"]
    from_json, from_csv = report(tmp_path / "run_results.json"), report(*tmp_path.glob("*_trace.csv"))
    for section in ("kernels", "calls", "markers"):
        assert from_json[section] == from_csv[section]
    assert from_json["copies"]["bytes"] == 3 * 4000


def test_rocprof_and_rocm_profiler_on_a_hip_program(tmp_path):
    hip = Hip("system")
    options = hip.options(cwd=tmp_path)
    stand_in("rocprof", "--hip-trace", "--roctx-trace", "--stats", hip.scenes, "marked", **options)
    stand_in("rocm-profiler", "-o", "app.atp", "-A", "-T", hip.scenes, "marked", **options)
    for result in ("results.json", "app.atp"):
        summary = report(tmp_path / result)
        assert counts(summary["kernels"]) == {"saxpy(int, float, float const*, float*)": 3}
        assert (counts(summary["markers"]), summary["copies"]["count"]) == ({"three launches": 1}, 3)
    transfers = page(tmp_path / "app.atp", "HSADataTransferSummary")
    from_host = {row["Source Agent Name"] == "Host": row["Number of Transfers"] for row in transfers}
    assert from_host == {True: "2", False: "1"}

"""Traced programs behave as they do alone, and their calls are counted exactly."""

import signal
from pathlib import Path

import pytest
from functions import MODES, RUNTIME_FOLDER, check_counts, listed, plain_environment, spans, split_output, traced
from harness import BUILD, ROOT, SANITIZED, counts, gputape, program, report, run
from skips import Skip, optional

SCENES = """floating_point vectors registers shapes stack_arguments recursion tail_calls longjmp swapcontext signals
signals_that_never_return cancellation backtrace errno fork vfork bare_fork exit threads""".split()


def check_same(mode, folder, binary, *arguments, **how):
    alone, _ = split_output(run(binary, *arguments).stdout)
    result, tape = traced(mode, folder, binary, *arguments, **how)
    output, own_counts = split_output(result.stdout)
    assert output == alone
    assert check_counts(tape, own_counts)["complete"]
    return tape


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("mode, name", [("memory", "functions_scenes"), ("rewritten", "functions_scenes_fixed")])
def test_scene(tmp_path, mode, name, scene):
    check_same(mode, tmp_path, program(name), scene)


@pytest.mark.parametrize("scene", ["shapes", "backtrace"])
@pytest.mark.parametrize("mode, name", [("memory", "functions_scenes_fixed"), ("rewritten", "functions_scenes")])
def test_the_other_kind_of_executable(tmp_path, mode, name, scene):
    check_same(mode, tmp_path, program(name), scene)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name, arguments", [("functions_exceptions", ["cancel"]), ("functions_exceptions_static", [])])
def test_exceptions(tmp_path, mode, name, arguments):
    found = counts(report(check_same(mode, tmp_path, program(name), *arguments))["functions"])
    if name.endswith("static"):
        assert found["__cxa_throw"] == 100, "the C++ library inside the program is traced too"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "name, arguments, left",
    [
        ("functions_scenes", ["rest_after_longjmp"], "^fall$"),
        ("functions_scenes_fixed", ["rest_after_longjmp"], "^fall$"),
        ("functions_exceptions", ["catch", "and rest"], "thrower"),
        ("functions_exceptions_static", ["catch", "and rest"], "thrower"),
    ],
)
def test_a_call_that_was_left_does_not_get_the_time_after_it(tmp_path, mode, name, arguments, left):
    _, tape = traced(mode, tmp_path, program(name), *arguments, options=("-I", left, "-I", "^main$"))
    (main,), calls = spans(tape, "^main$", left)
    assert main.end - max(call.end for call in calls) >= 60_000


def unwinder(name):
    Skip.SANITIZED.when(SANITIZED, "the sanitizer must come first")
    return optional(Path("/usr/lib/x86_64-linux-gnu") / name)


def test_exceptions_with_llvms_unwinder(tmp_path):
    check_same("memory", tmp_path, program("functions_exceptions"), env={"LD_PRELOAD": unwinder("libunwind.so.1")})


def test_the_unwinder_that_cannot_pass_a_traced_call_is_named_with_the_remedy(tmp_path):
    binary, library = program("functions_exceptions"), unwinder("libunwind.so.8")
    result, tape = traced("memory", tmp_path, binary, env={"LD_PRELOAD": library})
    assert result.stdout == run(binary).stdout
    assert "LD_PRELOAD=libgcc_s.so.1" in gputape("report", tape).stderr
    check_same("memory", tmp_path, binary, env={"LD_PRELOAD": f"libgcc_s.so.1:{library}"})


def test_exceptions_through_a_patched_unwinder(tmp_path):
    options = ("--functions", ".", "--module-include", "libgcc_s|libstdc")
    tape = check_same("memory", tmp_path, program("functions_exceptions"), "cancel", options=options)
    assert counts(report(tape)["functions"])["__cxa_throw"] == 100


@Skip.SANITIZED.mark(SANITIZED, "the sanitizer must be the allocator")
@pytest.mark.parametrize("mode", MODES)
def test_a_traced_allocator_is_never_entered_twice(tmp_path, mode):
    tape = check_same(mode, tmp_path, program("functions_allocator"), timeout=20)
    assert counts(report(tape)["functions"])["carve"] >= 60000


@Skip.SANITIZED.mark(SANITIZED, "it would be checked with leak detection off")
@pytest.mark.parametrize("mode", MODES)
def test_a_program_built_with_a_sanitizer_finds_no_fault_of_the_tracers(tmp_path, mode):
    run("cc", "-O1", "-fsanitize=address", ROOT / "examples/functions/overhead.c", "-o", tmp_path / "checked")
    _, tape = traced(mode, tmp_path, tmp_path / "checked", "2", "20000")
    assert check_counts(tape, {"tiny": 40000})["complete"]


@pytest.mark.parametrize("mode", MODES)
def test_stripped(tmp_path, mode):
    original, stripped = program("functions_scenes"), tmp_path / "bare"
    run("strip", "-o", stripped, original)
    address = next(line.split()[0] for line in run("nm", original).stdout.splitlines() if line.endswith(" descend"))
    result, tape = traced(mode, tmp_path, stripped, "recursion", "70")
    assert result.stdout.startswith("71\n")
    check_counts(tape, {f"bare+{int(address, 16):#x}": 71})


def test_libraries_loaded_later_are_patched_before_their_constructors(tmp_path):
    plugin = BUILD / "tests" / "libfunctions_plugin.so"
    options = ("--functions", "^plugin_", "--module-include", "plugin")
    check_same("memory", tmp_path, program("functions_scenes"), "dlopen", plugin, options=options)


def test_a_rewritten_library_traces_itself_in_a_plain_program(tmp_path):
    plugin, copy = BUILD / "tests" / "libfunctions_plugin.so", tmp_path / "libcopy.so"
    gputape("instrument", "-I", "^plugin_", "-o", copy, plugin)
    result = run(program("functions_scenes"), "dlopen", copy, env=plain_environment(GPUTAPE_OUTPUT=tmp_path / "t"))
    assert result.stdout == run(program("functions_scenes"), "dlopen", plugin).stdout
    check_counts(tmp_path / "t", split_output(result.stdout)[1])


@pytest.mark.parametrize("mode", MODES)
def test_a_killed_program_keeps_its_calls_and_shows_the_innermost_open_ones(tmp_path, mode):
    _, tape = traced(mode, tmp_path, program("functions_scenes"), "killed", status=-signal.SIGKILL)
    result = report(tape)
    assert not result["complete"]
    assert counts(result["functions"])["tiny"] == 100
    assert [row["name"] for row in result["unfinished"]["events"]] == ["die"] * 24


@pytest.mark.parametrize("options", [(), ("--profile",)])
def test_exit_counts_the_open_calls_of_other_threads_that_it_cannot_show(tmp_path, options):
    scene = (program("functions_scenes"), "exit_beside_a_deep_thread")
    result = report(traced("memory", tmp_path, *scene, options=("--functions", "^stay$", *options))[1])
    assert [row["name"] for row in result["unfinished"]["events"]] == ["stay"] * 24
    assert result["lost"] == 41 - 24


def test_calls_nest_on_the_timeline(tmp_path):
    _, tape = traced("memory", tmp_path, program("functions_exceptions"), options=("--functions", "^demo::"))
    catchers, everything = spans(tape, "catcher", ".")
    assert (len(catchers), len(everything)) == (100, 1200)
    assert all(any(outer.start <= call.start and call.end <= outer.end for outer in catchers) for call in everything)


@pytest.mark.parametrize("mode", MODES)
def test_gpu_calls_lie_inside_the_functions_that_made_them(tmp_path, mode):
    _, tape = traced(mode, tmp_path, program("opencl_scenes"), "launches", "20", options=("-I", "^main$"))
    (main,), launches = spans(tape, "^main$", "^clEnqueueNDRangeKernel$")
    assert len(launches) == report(tape)["kernels"]["count"] == 20
    assert main.start < launches[0].start and launches[-1].end < main.end


def test_unsafe_functions_are_listed_with_the_reason():
    skipped = dict(line.split(": ", 1) for line in listed(program("functions_scenes"), "skipped", "-I", "."))
    assert skipped.pop("has_two_entries").startswith("it overlaps")
    assert skipped == {
        "too_short": "it is shorter than a jump",
        "loops_over_call": "a branch leads into its first bytes",
        "switches_to_its_start": "a branch leads into its first bytes",
        "who_called": "it depends on its return address",
        "pass_on": "it depends on its return address",
        "find_next": "it depends on its return address",
    }


def test_a_run_says_what_it_skipped(tmp_path):
    _, tape = traced("memory", tmp_path, program("functions_scenes"), "shapes", options=("-I", "short"))
    assert "too_short, as it is shorter than a jump" in gputape("report", tape).stderr


def test_overlapping_functions_on_request(tmp_path):
    options = ("-I", ".", "--allow-overlapping")
    tape = check_same("rewritten", tmp_path, program("functions_scenes"), "shapes", options=options)
    assert counts(report(tape)["functions"])["has_two_entries"] == 10


@Skip.SANITIZED.mark(SANITIZED, "the sanitizer adds libraries")
def test_only_the_patcher_needs_the_decoder():
    for binary in (BUILD / "bin" / "gputape", RUNTIME_FOLDER / "libgputape-runtime.so"):
        assert "Zydis" not in run("readelf", "-d", binary).stdout
    assert f"{RUNTIME_FOLDER}/libZydis" in run("ldd", RUNTIME_FOLDER / "gputape-patcher").stdout


def test_the_hot_path_calls_nothing_that_may_change_vector_registers():
    objects = list(BUILD.glob("src/host/functions/CMakeFiles/gt_functions_hot.dir/hot/*.o"))
    needed = set(run("nm", "--undefined-only", "--just-symbols", *objects).stdout.split())
    assert "gt_call_preserving" in needed
    assert {name for name in needed if not name.startswith("gt_")} <= {"_GLOBAL_OFFSET_TABLE_", "__errno_location"}

"""Choosing functions, and what `instrument` does with good and bad files."""

import os
import random
import shutil
import struct

import pytest
from functions import RUNTIME_FOLDER, check_counts, listed, plain_environment
from harness import BUILD, GPUTAPE, compile_c, counts, gputape, program, report, run

SIZES = """
#define BYTES(count) __asm__ volatile(".fill " #count ", 1, 0x90")
void small(void) { BYTES(100); }
void large(void) { BYTES(600); }
void small_loop(int n) { while (n--) BYTES(10); }
void larger_loop(int n) { while (n--) BYTES(100); }
int main(void) { return 0; }
"""


@pytest.fixture(scope="module")
def sizes(tmp_path_factory):
    return compile_c(tmp_path_factory.mktemp("sizes") / "sizes", SIZES)


@pytest.mark.parametrize(
    "options, expected",
    [
        ("", "large larger_loop"),
        ("--min-address-range 100", "small large larger_loop"),
        ("--min-address-range 1K", "larger_loop"),
        ("--min-loop-address-range 10", "large small_loop larger_loop"),
        ("--min-address-range-loop=200", "large"),
        ("-I small", "small small_loop"),
        ("--functions ^small$ -I ^large$", "small large"),
        ("-I loop -E ^small", "larger_loop"),
        ("-E loop", "large"),
        ("--module-include ^sizes$", "large larger_loop"),
        ("--module-include other", ""),
        ("-I . --module-exclude size", ""),
    ],
)
def test_selection(sizes, options, expected):
    assert listed(sizes, "instrumented", *options.split()) == expected.split()


def test_source_files_are_modules_and_a_debug_file_gives_names(tmp_path):
    (tmp_path / "one.c").write_text("void first(void) {}\nint main(void) { return 0; }")
    (tmp_path / "two.c").write_text("static void second(void) {}\nvoid third(void) { second(); }")
    run("cc", "-g", "-gz", "-Wl,--build-id", "one.c", "two.c", "-o", "app", cwd=tmp_path)
    run("objcopy", "--only-keep-debug", "app", "app.debug", cwd=tmp_path)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app", "bare", cwd=tmp_path)
    for binary in (tmp_path / "app", tmp_path / "bare"):
        assert listed(binary, "instrumented", "-I", ".", "--module-include", r"^two\.c$") == ["second", "third"]
        assert listed(binary, "instrumented", "-I", ".", "--module-exclude", "two") == ["first", "main"]

    run("cc", "-g", "-O1", "-Wl,--build-id", "one.c", "two.c", "-o", "app.debug", cwd=tmp_path)
    assert all("bare+0x" in name for name in listed(tmp_path / "bare", "available")), "another build's is not used"


def test_listings(sizes):
    assert {"small", "large", "main"} <= set(listed(sizes, "available"))
    assert listed(sizes, "instrumented", "-E", "loop", kind="pair") == ["[sizes] --> [ 601 ][large]"]
    assert listed(sizes, "available", kind="modules") == ["sizes"]
    assert listed(program("functions_scenes"), "overlapping") == ["has_two_entries"]
    assert not any(".cold" in name for name in listed(program("functions_exceptions"), "available"))
    assert (
        gputape("trace", "-I", "^small$", "--print-instrumented", "functions", sizes).stdout == "\nsizes:\n    small\n"
    )


@pytest.mark.parametrize("pattern", ["^demo::catcher$", r"catcher\(long, long\)"])
def test_names_match_demangled_with_or_without_parameters(pattern):
    binary = program("functions_exceptions")
    assert listed(binary, "instrumented", "-I", pattern) == ["demo::catcher"]
    assert listed(binary, "instrumented", "-I", pattern, kind="functions+") == ["demo::catcher(long, long)"]


@pytest.mark.parametrize(
    "options, message",
    [
        (["-I", "f("], "'f(' is no regular expression"),
        (["--min-address-range", "big"], "'big' is no address range"),
        (["--measure", "cpu,heat"], "'heat' is no measure; choose from wall, cpu"),
        (["--print-available", "all"], "takes modules, functions"),
    ],
)
@pytest.mark.parametrize("command", ["instrument", "trace"])
def test_mistakes_are_caught_before_anything_is_written(tmp_path, sizes, command, options, message):
    assert message in gputape(command, "-o", tmp_path / "out", *options, "--", sizes, status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_pattern_that_matches_nothing_is_pointed_out(tmp_path, sizes):
    assert "no function is instrumented" in gputape("instrument", "-I", "typo", "-o", tmp_path / "a", sizes).stderr
    assert "no host function was traced" in gputape("trace", "-I", "typo", "-o", tmp_path / "t", sizes).stderr
    assert "warning" not in gputape("trace", "-I", "large$", "-o", tmp_path / "u", sizes).stderr


def changed(content, offset, layout, value):
    content = bytearray(content)
    struct.pack_into(layout, content, offset, value)
    return content


def test_files_that_are_refused(tmp_path, sizes):
    good = sizes.read_bytes()
    gputape("instrument", "-o", tmp_path / "done", sizes)
    cases = [
        (b"", "is empty"),
        (b"#!/bin/sh\n", "is a script"),
        (b"MZ" * 100, "not an ELF file"),
        (good[:40], "offset 40: damaged"),
        (good[: len(good) // 2], "damaged: a segment lies past the file's end"),
        (changed(good, 18, "<H", 183), "only x86-64"),
        (changed(good, 4, "B", 1), "only x86-64"),
        (changed(good, 16, "<H", 1), "link it first"),
        (changed(good, 32, "<Q", 2**63), "offset 32: damaged"),
        (changed(good, 40, "<Q", 2**64 - 8), "offset 40: damaged"),
        ((tmp_path / "done").read_bytes(), "instrumented already"),
        (compile_c(tmp_path / "static", SIZES, "-static").read_bytes(), "linked statically"),
        (compile_c(tmp_path / "static", SIZES, "-static-pie").read_bytes(), "linked statically"),
        (compile_c(tmp_path / "managed", SIZES + "void caml_call_gc(void) {}").read_bytes(), "runtime of OCaml"),
    ]
    (tmp_path / "out").write_text("kept")
    for content, message in cases:
        (tmp_path / "input").write_bytes(content)
        error = gputape("instrument", "-f", "-o", tmp_path / "out", tmp_path / "input", status=1).stderr
        assert message in error and f"{tmp_path}/input: " in error
    assert "is a folder" in gputape("instrument", "-f", "-o", tmp_path / "out", tmp_path, status=1).stderr
    assert "No such file" in gputape("instrument", "-f", "-o", tmp_path / "out", tmp_path / "none", status=1).stderr
    assert (tmp_path / "out").read_text() == "kept"
    assert not list(tmp_path.glob(".gputape-*"))


def test_the_input_is_never_changed(tmp_path, sizes):
    before = sizes.read_bytes()
    (tmp_path / "link").symlink_to(sizes)
    os.link(sizes, tmp_path / "twin")
    for output in (sizes, tmp_path / "link", tmp_path / "twin"):
        assert "is the input" in gputape("instrument", "-o", output, sizes, status=1).stderr
    gputape("instrument", "-I", ".", "-o", tmp_path / "copy", sizes)
    assert sizes.read_bytes() == before


def test_damaged_files_never_crash_the_patcher(tmp_path):
    good = (BUILD / "tests" / "libfunctions_plugin.so").read_bytes()
    used = [offset for offset, byte in enumerate(good) if byte]
    chance = random.Random(6)
    for number in range(300):
        content = bytearray(good)
        for offset in chance.sample(used, chance.choice([1, 4, 30])):
            content[offset] = chance.choice([0, 0xFF, 0x80, chance.randrange(256)])
        (tmp_path / str(number)).write_bytes(content)
    run(program("fuzz_elf"), *tmp_path.iterdir())


def test_where_a_plain_run_leaves_its_tape(tmp_path):
    gputape("instrument", "-I", "^tiny$", "-o", tmp_path / "app", program("functions_scenes"))
    for name in ("app.tape", "app-2.tape"):
        assert f"the tape is {name}" in run("./app", "exit", cwd=tmp_path, env=plain_environment()).stderr
        check_counts(tmp_path / name, {"tiny": 10})
    named = plain_environment(GPUTAPE_OUTPUT="named")
    assert run("./app", "exit", cwd=tmp_path, env=named).stderr == ""
    assert "the tape is named-2" in run("./app", "exit", cwd=tmp_path, env=named).stderr
    check_counts(tmp_path / "named", {"tiny": 10})
    result = run("./app", "exit", cwd=tmp_path, env=plain_environment(GPUTAPE_OUTPUT="no/such/folder"))
    assert "runs untraced" in result.stderr and "count tiny 10" in result.stdout
    gputape("trace", "-o", tmp_path / "launched", tmp_path / "app", "exit")
    check_counts(tmp_path / "launched", {"tiny": 10})


def test_a_child_joins_its_parents_tape_from_another_folder(tmp_path):
    source = "#include <stdlib.h>\nint main(int n, char **words) { return n > 1 ? system(words[1]) + 0 * rand() : 0; }"
    gputape("instrument", "-I", "^main$", "-o", tmp_path / "app", compile_c(tmp_path / "plain", source))
    run("./app", f"cd /; {tmp_path}/app", cwd=tmp_path, env=plain_environment(GPUTAPE_OUTPUT="t"))
    assert check_counts(tmp_path / "t", {"main": 2})["processes"] >= 2


@pytest.mark.parametrize(
    "flags", [[], ["-fuse-ld=gold"], ["-Wl,--spare-dynamic-tags=1"], ["-fno-asynchronous-unwind-tables"]]
)
def test_a_copy_elsewhere_finds_the_libraries_beside_its_original(tmp_path, flags):
    (tmp_path / "home").mkdir()
    compile_c(tmp_path / "home/libnear.so", "int near(void) { return 40; }", "-shared", "-fPIC")
    source = "static char big[1 << 26]; int near(void); int main(int n) { return near() + ++big[n]; }"
    binary = compile_c(tmp_path / "home/app", source, f"-L{tmp_path}/home", "-lnear", "-Wl,-rpath,$ORIGIN", *flags)
    gputape("instrument", "-I", "^main$", "-o", tmp_path / "app", binary)
    run(tmp_path / "app", status=41, env=plain_environment(GPUTAPE_OUTPUT=tmp_path / "t"))
    check_counts(tmp_path / "t", {"main": 1})
    assert run("readelf", "--all", tmp_path / "app").stderr == ""


def test_a_missing_patcher_is_explained(tmp_path, sizes):
    (tmp_path / "bin").mkdir()
    shutil.copy(GPUTAPE, tmp_path / "bin")
    shutil.copytree(RUNTIME_FOLDER, tmp_path / "lib/gputape", symlinks=True, ignore=shutil.ignore_patterns("*patcher"))
    error = run(tmp_path / "bin/gputape", "trace", "-I", ".", "-o", tmp_path / "t", sizes, status=1).stderr
    assert "gputape-patcher is missing" in error and "Zydis" in error

    shutil.copy(RUNTIME_FOLDER / "gputape-patcher", tmp_path / "lib/gputape")
    next((tmp_path / "lib/gputape").glob("libZydis*")).write_text("damaged")
    error = run(tmp_path / "bin/gputape", "instrument", "-o", tmp_path / "out", sizes, status=1).stderr
    assert "needs the Zydis 4 library" in error
    assert "libZydis" in run(tmp_path / "bin/gputape", "trace", "-I", ".", "-o", tmp_path / "t", sizes).stderr
    result = report(tmp_path / "t")
    assert not result["complete"] and not counts(result["functions"])


@pytest.mark.parametrize("flag", ["-static", "-static-pie", "-pie"])
def test_trace_says_when_a_program_cannot_load_the_runtime(tmp_path, flag):
    binary = compile_c(tmp_path / "empty", "int main(void) { return 0; }", flag)
    said = gputape("trace", "-o", tmp_path / "tape", "--", binary).stderr
    assert ("itself was not traced: it is linked statically" in said) == flag.startswith("-static")

"""Whatever is asked of another tool's trace, it is parsed once, and a pipe gives what a file does."""

import json
import re
import subprocess

import pytest
from harness import BUILD, gputape, report
from made_traces import Trace

# Large enough that recognising the format reads only a small part.
STEPS = 40
PADDING = " " * 100_000
COMMANDS = [
    ["report", "--html", "-", "--steps", "1-"],
    ["report", "--json", "--steps", "2-3", "--by", "kernels", "--call-tree"],
    ["report", "--json", "--time", "1-2ms"],
    ["steps", "--json"],
    ["export", "--format", "csv", "-o", "-", "--steps", "3"],
]


def training(path, rank=None):
    trace = Trace(rank)
    for step in range(STEPS):
        trace.marker(f"ProfilerStep#{step}", 100 * step, 100).host("cpu_op", "aten::mm", 100 * step, 9)
        trace.kernel("gemm", 100 * step + 20, 50, launch=100 * step + 1)
    text = json.dumps({"baseTimeNanoseconds": 10**18, **json.loads(trace.save(path).read_text())})
    path.write_text(text.replace('"gemm"', '"gemm"' + PADDING))
    return path


def bytes_read(*arguments):
    """A shell's count includes the children that it has waited for."""
    script = '"$@" >/dev/null && cat /proc/$$/io'
    counts = subprocess.check_output(["sh", "-c", script, "sh", BUILD / "bin/gputape", *arguments], text=True)
    return int(re.search(r"rchar: (\d+)", counts)[1])


@pytest.mark.parametrize("command", [*COMMANDS, ["merge", "--format", "json", "-o", "-"], ["diff", "--steps", "1-"]])
def test_each_file_is_parsed_once(tmp_path, command):
    paths = [training(tmp_path / f"{rank}.json", rank) for rank in (0, 1)]
    plain = bytes_read("report", *paths)
    assert plain > 2 * STEPS * len(PADDING)
    assert bytes_read(*command, *paths) < 1.2 * plain


@pytest.mark.parametrize("command", COMMANDS)
def test_a_pipe_gives_what_a_file_does(tmp_path, command):
    path = training(tmp_path / "t.json")
    piped = subprocess.run([BUILD / "bin/gputape", *command, "-"], input=path.read_bytes(), capture_output=True)
    assert piped.stdout.decode().replace("standard input", str(path)) == gputape(*command, path).stdout


@pytest.mark.parametrize("suffix", ["json", "pftrace", "tape"])
@pytest.mark.parametrize("cut", [[], ["--steps", "0-"]])
def test_arguments_that_an_analysis_needs_are_found_after_other_events(tmp_path, suffix, cut):
    trace = Trace(0).marker("step", 0, 100).marker("step", 100, 100).kernel("k", 5, 5, launch=1)
    trace.host("call,mpi", "MPI_Send", 150, 5, peer=1, bytes=64).kernel("k", 170, 5, launch=160)
    gputape("export", trace.save(tmp_path / "made.json"), "-o", tmp_path / f"own.{suffix}")
    result = report(*cut, tmp_path / f"own.{suffix}")
    assert [(row["to"], row["bytes"]) for row in result["messages"]] == [(1, 64)]
    assert (result["events"], result["kernels"]["count"]) == (7, 2)

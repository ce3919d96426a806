"""Runs a program with its host functions traced, in either mode."""

import collections
import json
import os
import re
import shutil
from decimal import Decimal
from pathlib import Path

from harness import BUILD, SANITIZED, counts, gputape, report, run

MODES = ["memory", "rewritten"]
RUNTIME_FOLDER = BUILD / "lib" / "gputape"


def plain_environment(**more):
    """What a rewritten program needs: nothing, unless the runtime is sanitized."""
    if not SANITIZED:
        return more
    library = re.search(r"=> (\S*lib[at]san\S*)", run("ldd", RUNTIME_FOLDER / "libgputape-runtime.so").stdout)[1]
    return {"LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0:handle_segv=0:use_sigaltstack=0", **more}


def traced(mode, folder, binary, *arguments, options=("--functions", "."), **how):
    """Returns the run and its tape. Only the functions of `binary` itself are traced."""
    tape = Path(folder) / "run.tape"
    shutil.rmtree(tape, ignore_errors=True)
    if mode == "memory":
        only = ("--module-include", f"^{re.escape(os.path.basename(os.path.realpath(binary)))}$")
        return gputape("trace", "-q", "-o", tape, *only, *options, "--", binary, *arguments, **how), tape
    copy = Path(folder) / f"{Path(binary).name}.inst"
    gputape("instrument", "--force", *options, "-o", copy, "--", binary)
    return run(copy, *arguments, env=plain_environment(GPUTAPE_OUTPUT=tape, **how.pop("env", {})), **how), tape


def split_output(stdout):
    """A test program's results, and the calls that it counted itself."""
    own = collections.Counter()
    for name, count in re.findall(r"^count (.*) (\d+)$", stdout, re.M):
        own[name] += int(count)
    return re.sub(r"^count .*\n", "", stdout, flags=re.M), dict(own)


def check_counts(tape, expected):
    assert expected
    result = report(tape)
    found = counts(result["functions"])
    assert {name: found.get(name) for name in expected} == expected
    assert result["lost"] == 0
    return result


def listed(binary, which, *options, kind="functions"):
    lines = gputape("instrument", *options, f"--print-{which}", kind, "--", binary).stdout.splitlines()
    return [line[4:] for line in lines if line.startswith("    ")]


Span = collections.namedtuple("Span", "start end category")


def spans(tape, *patterns):
    """For each pattern, the events whose names match, in order of time."""
    text = gputape("export", tape, "--format", "json", "-o", "-").stdout
    events = [event for event in json.loads(text, parse_float=Decimal)["traceEvents"] if event["ph"] == "X"]
    return [
        sorted(Span(e["ts"], e["ts"] + e["dur"], e["cat"]) for e in events if re.search(pattern, e["name"]))
        for pattern in patterns
    ]

"""What the tests of export and merge share: events with times in nanoseconds, and ways to read results."""

import csv
import io
import json
import re

from harness import gputape, perfetto

PID = 4100
US = 1000
ODD_NAMES = ["</script>", "=cmd()", "\x1b[31mred", "a\\cuda\\__init__.py", 'say "hi", twice', "bad\x01\udcffbyte"]

PERFETTO_COMPLAINTS = """
    select name, value from stats where value > 0 and (severity in ('error', 'data_loss') or name glob 'track_event_*')
    union all select 'unfinished slices', count(*) from slice where dur < 0 having count(*) > 0"""


def microseconds(ns):
    """Exact: `write` takes the quotes off."""
    return f"@{'-' if ns < 0 else ''}{abs(ns) // 1000}.{abs(ns) % 1000:03}@"


def event(phase, category, name, start, tid=PID, pid=PID, **fields):
    return {"ph": phase, "cat": category, "name": name, "pid": pid, "tid": tid, "ts": microseconds(start), **fields}


def span(category, name, start, length, tid=PID, pid=PID, **args):
    return event("X", category, name, start, tid, pid, dur=microseconds(length), args=args)


def call(start, length, correlation, name="cudaLaunchKernel", **place):
    return span("cuda_runtime", name, start, length, correlation=correlation, **place)


def kernel(name, start, length, correlation=0, stream=7, category="kernel", **args):
    return span(category, name, start, length, stream, device=0, stream=stream, correlation=correlation, **args)


def marker(name, start, length, **place):
    return span("user_annotation", name, start, length, **place)


def process(pid=PID, name="python3", **facts):
    """A process as gputape's own export describes it, with its clocks."""
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name, "owner_pid": pid, **facts}}


def write(path, events, **top_level):
    text = json.dumps({"traceEvents": events, **top_level}, ensure_ascii=False)
    path.write_bytes(re.sub(r'"@(-?[0-9.]+)@"', r"\1", text).encode(errors="surrogateescape"))
    return path


def exported(source, path, *options):
    gputape("export", "--force", source, "-o", path, *options)
    return path


def table(*arguments):
    """Every event that gputape reads from the files, as the rows of its CSV export."""
    return list(csv.DictReader(io.StringIO(gputape("export", *arguments, "--format", "csv", "-o", "-").stdout)))


def starts(*arguments):
    return {row["name"]: int(row["start_ns"]) for row in table(*arguments)}


def ask_perfetto(trace, **queries):
    """Answers several queries with one load, and checks that Perfetto dropped nothing."""
    queries["complaints"] = PERFETTO_COMPLAINTS
    columns = {name: len(split_columns(sql)) for name, sql in queries.items()}
    widest = max(columns.values())
    sql = " union all ".join(
        f"select '{name}', * {', null' * (widest - columns[name])} from ({query})" for name, query in queries.items()
    )
    answers = {name: [] for name in queries}
    for name, *row in perfetto(trace, sql):
        answers[name].append(
            tuple(int(cell) if re.fullmatch(r"-?\d+", cell) else cell for cell in row[: columns[name]])
        )
    assert answers.pop("complaints") == []
    return answers


def split_columns(sql):
    """The columns of the outermost select."""
    while (flatter := re.sub(r"\([^()]*\)", "", sql)) != sql:
        sql = flatter
    return re.split(r"\sfrom\s", sql)[0].split(",")

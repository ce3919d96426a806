"""What the importers' tests share: a file's events as rows, and a protobuf writer."""

import json
import sqlite3
import struct
import tempfile
from contextlib import closing
from pathlib import Path

from harness import gputape


class Imported:
    """Everything that gputape read from some files, by way of its SQLite export."""

    def __init__(self, *paths):
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "out.sqlite")
            self.stderr = gputape("export", *paths, "-o", out).stderr
            with closing(sqlite3.connect(out)) as database:
                database.row_factory = sqlite3.Row
                self.events = [dict(row) for row in database.execute("SELECT * FROM events ORDER BY start_ns, name")]
                self.processes = [dict(row) for row in database.execute("SELECT * FROM processes")]
                self.tracks = {
                    (row["kind"], row["id"]): row["name"] for row in database.execute("SELECT * FROM tracks")
                }
        for event in self.events:
            event["args"] = json.loads(event["args"] or "{}", parse_constant=_refuse)
            event["flags"] = set((event["flags"] or "").replace(",", " ").split())
        self.warnings = [line for line in self.stderr.splitlines() if line.startswith("warning:")]
        self.complete = all(process["complete"] for process in self.processes)

    def rows(self, columns, kind=None):
        """Tuples of the columns named, in order of time."""
        return [
            tuple(event[name] for name in columns.split()) for event in self.events if kind in (None, event["kind"])
        ]

    def one(self, name):
        (event,) = (event for event in self.events if event["name"] == name)
        return event

    def warned(self, text):
        return any(text in line for line in self.warnings)


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def imported(folder, content, name="trace"):
    """Writes bytes, text or JSON to a file and reads that."""
    if not isinstance(content, bytes | str):
        content = json.dumps(content)
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Imported(path)


def refusal(*paths, **options):
    """The message for input that cannot be read."""
    result = gputape("report", *paths, status=1, timeout=30, **options)
    assert result.stdout == ""
    return result.stderr


def database(path, **tables):
    """Makes a SQLite file; each table is its columns, then its rows."""
    with closing(sqlite3.connect(path)) as connection:
        for name, (columns, *rows) in tables.items():
            names = columns.split()
            connection.execute(f"CREATE TABLE {name} ({', '.join(f'[{column}]' for column in names)})")
            connection.executemany(f"INSERT INTO {name} VALUES ({','.join('?' * len(names))})", rows)
        connection.commit()
    return path


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


class Fixed64(int):
    pass


def message(*fields):
    """A protobuf message from (number, value) pairs."""
    out = b""
    for number, value in fields:
        if isinstance(value, Fixed64 | float):
            out += varint(number << 3 | 1) + struct.pack("<d" if isinstance(value, float) else "<Q", value)
        elif isinstance(value, int):
            out += varint(number << 3) + varint(value)
        else:
            content = value.encode() if isinstance(value, str) else value
            out += varint(number << 3 | 2) + varint(len(content)) + content
    return out

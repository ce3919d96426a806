#!/usr/bin/env python3
"""hrr-playback --info on an archive of 10 million events, beside cat.

usage: bench/hrr.py [MILLIONS]
"""

import struct
import sys
import tempfile
from pathlib import Path

from measure import BUILD, goal, medians, run

LAUNCH, COPY, SYNC = 325, 284, 373  # Ids in version 4's first table.
ROUND = 1000


def payloads() -> list[tuple[int, bytes]]:
    """A training step's mix: mostly launches, of 50 kernels with mangled names and six arguments."""
    events = []
    for index in range(ROUND):
        name = f"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_9Functor{index % 50:02}IfEEEEviT0_T1_".encode()
        head = struct.pack("<QH", 0, len(name)) + name + struct.pack("<2Q7I2H", 1, 2, 512, 1, 1, 256, 1, 1, 0, 6, 0)
        kinds = [(COPY, bytes(56)), (SYNC, bytes(12))]
        events.append(kinds[index % 10] if index % 10 < 2 else (LAUNCH, head + struct.pack("<BHQ", 1, 8, 1 << 40) * 6))
    return events


def write(path: Path, count: int) -> None:
    header, events = struct.Struct("<HQQQI2x"), payloads()
    with open(path, "wb") as file:
        file.write(b"EHRR\4\0\0\0")
        for first in range(0, count, ROUND):
            file.write(
                b"".join(
                    header.pack(kind, number, number * 1000, 1 + number // 7 % 4, 32 + len(payload)) + payload
                    for number, (kind, payload) in enumerate(events, first)
                )
            )
        file.write(header.pack(0xFFFF, count, 0, 0, 44) + struct.pack("<Q", count) + b"HEOF")


def main() -> None:
    count = int(sys.argv[1] if len(sys.argv) > 1 else 10) * 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        events = Path(folder) / "events.bin"
        write(events, count)
        info: list[str | Path] = [BUILD / "compat" / "hrr-playback", folder, "--info"]
        first = run(info)
        if f"Kernels:      {count * 8 // 10}\n" not in first.stdout:
            raise SystemExit(f"--info miscounted:\n{first.stdout}")
        seconds = medians(
            5, {"info": lambda: run(info).seconds, "cat": lambda: run(["cat", events], keep_stdout=False).seconds}
        )
        what = f"`hrr-playback --info` on {count:,} events"
        detail = f"{seconds['info']:.2f} s and {seconds['cat']:.2f} s for {events.stat().st_size / 1e9:.1f} GB"
        goal(f"{what}, beside `cat`", seconds["info"] / seconds["cat"], "×", at_most=5, detail=detail)
        goal(f"{what}: memory", first.peak_mb, " MB", at_most=256)


if __name__ == "__main__":
    main()

"""Prints a hash of arrays, so that two runs of a workload can be compared bit for bit."""

import hashlib
from typing import Any


def show(*arrays: Any) -> None:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    print("digest", digest.hexdigest()[:16])

"""The reasons for which a test may skip in CI. tests/conftest.py fails a skip with any other."""

import os
from enum import Enum

import pytest


class Skip(Enum):
    GPU = "not for this machine's GPUs"
    NO_CUDA = "no CUDA toolkit"
    NO_SHARED = "not in ../shared"
    SANITIZED = "not under a sanitizer"
    DENIED = "a privilege that this machine denies"
    DRIVER = "a feature that this driver lacks"
    UNPACKAGED = "a program that Debian 12 does not package"
    LONG = "too long without GPUTAPE_STRESS=1"

    def when(self, condition, detail):
        """Skips the running test if the condition holds."""
        __tracebackhide__ = True
        if condition:
            pytest.skip(f"{self.value}: {detail}")

    def mark(self, condition, detail):
        """The same as a decorator."""
        return pytest.mark.skipif(bool(condition), reason=f"{self.value}: {detail}")


def optional(path):
    """A file that CI always has, and another machine may lack."""
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return path


def is_allowed(reason):
    return reason.partition(": ")[0] in {skip.value for skip in Skip}


SHARES_THE_CARD = "PYTEST_XDIST_WORKER" in os.environ
takes_the_card = pytest.mark.skipif(
    SHARES_THE_CARD, reason="it needs all of the GPU's memory or time, and other tests are running"
)

"""In CI, a skip is a failure unless its reason is listed in support/skips.py."""

import os

import pytest
from skips import is_allowed


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        reason = getattr(report, "wasxfail", None)
        if reason is None:
            reason = report.longrepr[2].removeprefix("Skipped: ")
        if not is_allowed(reason):
            vars(report).pop("wasxfail", None)
            report.outcome = "failed"
            report.longrepr = f"CI allows only the skips in tests/support/skips.py, and not this one: {reason}"


# A whole module can skip while it is collected.
pytest_make_collect_report = pytest_runtest_makereport

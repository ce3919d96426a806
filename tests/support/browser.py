"""Opens a page in Chromium, with a script after it that leaves JSON in a <pre>."""

import html
import json
import re
import shutil

import pytest
from harness import run


def read_in_chromium(page, folder, reader):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("chromium is not installed")
    (folder / "read.html").write_text(page.read_text() + reader)
    result = run(
        *[browser, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"],
        *["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}", "--window-size=1300,900"],
        *["--enable-logging=stderr", "--dump-dom", (folder / "read.html").as_uri()],
    )
    assert "CONSOLE" not in result.stderr, result.stderr
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", result.stdout)[1]))

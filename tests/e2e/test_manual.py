"""The manual names every option, and its links work."""

import re

import pytest
from harness import BUILD, COMMANDS, ROOT, gputape


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_manual(command):
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    options = re.findall(r"^  (-\w|  ),? +(--[\w-]+)", gputape(command, "--help").stdout, re.M)

    assert [name for letter, name in options if not letter.strip() and name not in manual] == []


def test_links_in_the_manual_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_page_of_options_is_the_one_that_the_build_makes():
    (page,) = (ROOT / "docs").rglob("options.md")
    assert page.read_text() == (BUILD / "packaging/options.md").read_text(), f"copy that file over {page}"

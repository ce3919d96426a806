"""The manual names every option, and its links work."""

import re

import pytest
from harness import BUILD, COMMANDS, ROOT, gputape

PAGES = sorted((ROOT / "docs").rglob("*.md"))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_manual(command):
    manual = "".join(page.read_text() for page in PAGES)
    options = re.findall(r"^  (-\w|  ),? +(--[\w-]+)", gputape(command, "--help").stdout, re.M)

    assert [name for letter, name in options if not letter.strip() and name not in manual] == []


def test_links_in_the_manual_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    broken = []
    for page in [*ROOT.glob("*.md"), *PAGES]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_page_of_options_is_the_one_that_the_build_makes():
    (page,) = (ROOT / "docs").rglob("options.md")
    assert page.read_text() == (BUILD / "packaging/options.md").read_text(), f"copy that file over {page}"


def test_every_page_is_in_an_index():
    indexes = [page for page in PAGES if page.name == "README.md"]
    listed = {
        (page.parent / path).resolve() for page in indexes for path in re.findall(r"\]\(([^)#]+)", page.read_text())
    }
    assert set(PAGES) - listed == {ROOT / "docs/README.md"}


def test_pages_that_the_code_names_exist():
    folders = "api bench cmake examples include packaging scripts src tests".split()
    files = [
        ROOT / "CMakeLists.txt",
        ROOT / "docs/Doxyfile",
        *(path for name in folders for path in (ROOT / name).rglob("*")),
    ]
    named = {
        (str(file.relative_to(ROOT)), path)
        for file in files
        if file.is_file() and not {"data", "__pycache__"} & set(file.relative_to(ROOT).parts)
        for path in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text(errors="replace"))
    }
    assert named and [(file, path) for file, path in named if not (ROOT / path).exists()] == []


def test_c_names_in_the_guide_for_contributors_exist():
    code = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    named = set(re.findall(r"`(?:struct )?(\.\w+(?=`)|gt_\w+|GT_\w+)", (ROOT / "CONTRIBUTING.md").read_text()))
    assert named and [name for name in named if "NAME" not in name and name not in code] == []


def test_files_that_the_manual_names_exist():
    pattern = r"`((?:api|bench|docs|examples|include|scripts|src|tests)/[\w./-]*)`"
    named = {path for page in PAGES for path in re.findall(pattern, page.read_text()) if "NAME" not in path}
    assert named and [path for path in named if not (ROOT / path).exists()] == []

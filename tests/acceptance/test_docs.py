"""A page's `$ emd` lines run in order in a copy of `examples/`, and then its Python blocks."""

import re
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.acceptance.commands import ENVIRONMENT, ROOT, run_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), flags=re.DOTALL)


def extract_commands(page):
    return re.findall(
        r"^\$ emd (.*)", "".join(extract_blocks(page, "console")).replace("\\\n", " "), re.MULTILINE
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if extract_commands(page) or extract_blocks(page, "python")],
    ids=lambda page: page.name,
)
def test_page_examples_run(tmp_path, page):
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    for line in extract_commands(page):
        assert run_command(line, tmp_path)
    for code in extract_blocks(page, "python"):
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=ENVIRONMENT, check=True)


@pytest.mark.parametrize(
    ("page", "file"), [("own-simulator.md", "shading_game.py"), ("own-network.md", "my_net.py")]
)
def test_listing_matches_its_file(page, file):
    assert (
        (ROOT / "examples" / file)
        .read_text("utf-8")
        .endswith(extract_blocks(ROOT / "docs" / page, "python")[0])
    )


def test_links_between_pages_resolve():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            file = page.parent / target if target else page
            assert file.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in list_anchors(file), f"{page.name} links to {target}#{anchor}"


def test_readme_links_to_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("group", ["domain", "values", "search", "equilibrium", "certifier"])
def test_reference_listing_has_every_config_key(group):
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    table = reference.split(f"| `{group}=` |")[1].split("\n\n")[0]
    documented_names = set(re.findall(r"`(\w+)", table))
    for file in (ROOT / "conf" / group).glob("[a-z]*.yaml"):
        keys = {key for key in yaml.safe_load(file.read_text("utf-8")) if not key.startswith("_")}
        assert {file.stem, *keys} - {"defaults", "none"} <= documented_names, file.name


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

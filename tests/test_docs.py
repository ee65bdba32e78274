"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import mcmcdag as md
from mcmcdag.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r'(?:\]\(|src=")(?![a-z]+:)([^)"]+)')

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def write_the_readers_files():
    """Supply the files that shell examples take for the reader's own."""
    rng = np.random.default_rng(0)
    table = md.datasets.asia(200)[["smoke", "bronc", "dysp"]]
    cats = table.set_axis(["Sex", "Pedigree", "Ill"], axis=1)
    cats = cats.assign(Age=rng.uniform(1, 15, 200), GroupSize=rng.poisson(3, 200))
    cats.to_csv("cats.csv", index=False)
    table.set_axis(["weight, kg", "a -> b", "M. Work"], axis=1).to_csv("t.csv", index=False)
    md.fit(md.DAG.from_string(md.datasets.ASIA), md.datasets.asia(), ess=1).save("lungs.bif")


def run_commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("mcmcdag "):
            words = shlex.split(line, comments=True)[1:]
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"


def run_examples(page):
    """Run a page's Python and shell blocks in order, in the working folder."""
    text, namespace = page.read_text(encoding="utf-8"), {}
    with warnings.catch_warnings(action="error"):
        for block in BLOCK.finditer(text):
            language, code = block.groups()
            if language == "python":
                # Padded, so that a traceback shows the page's own line.
                padding = "\n" * text.count("\n", 0, block.start(2))
                exec(compile(padding + code, page, "exec"), namespace)
            elif language in ("sh", "bash"):
                run_commands(code)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in LINK.findall(prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    for module in re.findall(r"^(?:from|import) (pgmpy\S*)", page.read_text("utf-8"), re.MULTILINE):
        # Imported here, since what it warns of on import is not the page's doing.
        with warnings.catch_warnings(action="ignore"):
            pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    if "\nmcmcdag " in page.read_text("utf-8"):
        write_the_readers_files()
    run_examples(page)


@each_page
def test_links_resolve(page):
    assert broken_links(page) == []


@pytest.mark.parametrize(
    ("block", "fault"),
    [
        ("python\nundefined", NameError),
        ("python\nimport warnings; warnings.warn('stray')", UserWarning),
        ("sh\nmcmcdag best \\\n  --no-such-option", AssertionError),
    ],
)
def test_a_faulty_example_is_caught(block, fault, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(fault):
        run_examples(page)


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A title\n[a](page.md#a-title) [b](#lost) ![c](lost.png)\n")
    assert broken_links(page) == ["#lost", "lost.png"]


def test_the_api_page_has_every_public_name():
    listed = set(re.findall(r":: mcmcdag\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8")))
    assert set(md.__all__) - listed == {"__version__"}

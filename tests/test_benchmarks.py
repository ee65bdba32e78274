"""The benchmark of features has to name everything that the manual offers."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from mcmcdag.cli import main

ROOT = Path(__file__).parents[1]


def offered():
    """Return the public functions, and those methods of public classes that a page shows."""
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    shown, names = set(re.findall(r"[.`](\w+)[(`]", pages)), set()
    for kind, path in re.findall(r"auto(class|function):: ([\w.]+)", pages):
        if kind == "function":
            names.add(path.rpartition(".")[2])
            continue
        for name, method in inspect.getmembers(pkgutil.resolve_name(path), inspect.isroutine):
            if name in shown and str(getattr(method, "__module__", "")).startswith("mcmcdag"):
                names.add(name)
    return names


@pytest.mark.skipif(not (ROOT / "benchmarks").is_dir(), reason="needs the source tree")
def test_every_public_call_and_command_is_timed():
    source = (ROOT / "benchmarks" / "features.py").read_text(encoding="utf-8")
    source += (ROOT / "benchmarks" / "feature_inputs.py").read_text(encoding="utf-8")
    names = offered()
    assert {"sample", "trace", "adjusts", "marginals"} <= names
    assert not names - set(re.findall(r"\w+", source))
    commands = source[source.index("def add_files_and_commands") :]
    assert not set(main.commands) - set(re.findall(r'\("(\w+)", "', commands))

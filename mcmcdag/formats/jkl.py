"""The .jkl text format of local scores, which GOBNILP, blip and Gibby share.

A file has the number of nodes; then for each node a line ``node count``, and `count` lines
``score size parent...``. A line that starts with ``#`` is a comment.

Some of those programs fail on a comment, so none is written. The names and settings go in a
second file, whose name adds ``.json``.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, as_path, read_bytes, replacing
from mcmcdag.formats.migrations import FORMAT_VERSION, migrate, settings_inside_jkl

_CHUNK = 100_000


class ScoreFile(NamedTuple):
    """One row a family: its child and its parents (padded with -1) by position, and its score."""

    nodes: tuple[str, ...]
    children: np.ndarray
    parents: np.ndarray
    scores: np.ndarray
    metadata: dict[str, Any] | None


def write_jkl(path: PathLike, content: ScoreFile) -> None:
    """Write rows that are grouped by child, and the names and metadata beside them."""
    with replacing(_settings_path(path)) as settings, replacing(path) as scores:
        digest = hashlib.sha256()
        with scores.open("wb") as file:
            for piece in map(str.encode, _pieces(content)):
                file.write(piece)
                digest.update(piece)
        saved = {"version": FORMAT_VERSION, "sha256": digest.hexdigest()}
        settings.write_text(
            json.dumps(saved | {"nodes": content.nodes, "metadata": content.metadata}) + "\n"
        )


def _pieces(content: ScoreFile) -> Iterator[str]:
    offsets = np.searchsorted(content.children, np.arange(len(content.nodes) + 1))
    # Each number after a blank. The padding of -1 picks the empty text at the end.
    words = np.array([*(f" {number}" for number in range(len(content.nodes))), ""], object)
    yield f"{len(content.nodes)}\n"
    for child in range(len(content.nodes)):
        yield f"{child} {offsets[child + 1] - offsets[child]}\n"
        for start in range(offsets[child], offsets[child + 1], _CHUNK):
            part = slice(start, min(start + _CHUNK, offsets[child + 1]))
            parents, scores = content.parents[part], map(repr, content.scores[part].tolist())
            columns = words[np.vstack([(parents >= 0).sum(axis=1), parents.T])].tolist()
            yield "\n".join(map("".join, zip(scores, *columns, strict=True))) + "\n"


def _settings_path(path: PathLike) -> Path:
    return Path(f"{as_path(path)}.json")


def read_jkl(path: PathLike) -> ScoreFile:
    """Read a file whose nodes are numbers or words."""
    text = read_bytes(path).decode("utf-8-sig", errors="replace")
    lines = _Lines(path, text)
    position: dict[str, int] = {}
    scores: list[float] = []
    # Most parent sets recur for many nodes, so each distinct text is studied once.
    row_of: dict[str, int] = {}
    sets: list[list[str]] = []
    counts, rows, line_numbers = [], [], []
    for child in range(lines.count(lines.take("the number of nodes", 1)[0])):
        name, count = lines.take("a node and its number of parent sets", 2)
        if position.setdefault(name, child) != child:
            raise lines.fault(f"node {name} appears twice")
        counts.append(lines.count(count))
        last = len(scores) + counts[-1]
        for line in islice(lines.rest, counts[-1]):
            score, rest = line if len(line) > 1 else (line[0], "")
            if (row := row_of.setdefault(rest, len(sets))) == len(sets):
                fields = rest.split()
                if not fields or lines.count(fields[0]) != len(fields) - 1:
                    raise lines.fault("expected a score, a number of parents and that many parents")
                sets.append(fields[1:])
                line_numbers.append(lines.number)
            try:
                scores.append(float(score))
            except ValueError:
                raise lines.fault(f"{score[:40]!r} is not a score") from None
            rows.append(row)
        if len(scores) < last:
            raise lines.truncated("a score, a number of parents and those parents")
    if next(lines.rest, None):
        raise lines.fault("there is more than the counts above it announce")
    names, sizes = list(chain.from_iterable(sets)), np.array(list(map(len, sets)), np.int64)
    places = np.fromiter(map(position.get, names, repeat(-1)), np.int64, len(names))
    if len(unknown := np.flatnonzero(places < 0)):
        lines.number = np.repeat(line_numbers, sizes)[unknown[0]]
        raise lines.fault(f"the parent {names[unknown[0]][:40]} is not one of the nodes")
    parents = np.full((len(sizes), sizes.max(initial=1)), -1)
    parents[np.arange(parents.shape[1]) < sizes[:, None]] = places
    children = np.repeat(np.arange(len(counts)), np.array(counts, np.int64))
    nodes, metadata = _settings(path, text, tuple(position))
    return ScoreFile(nodes, children, parents[rows], np.array(scores), metadata)


class _Lines:
    """The lines that are neither blank nor comments, each as its first field and any rest."""

    def __init__(self, path: PathLike, text: str) -> None:
        self.path, self.number = path, 0
        self.rest = self._split(text)

    def _split(self, text: str) -> Iterator[list[str]]:
        for self.number, line in enumerate(text.splitlines(), 1):
            if (fields := line.split(None, 1)) and fields[0][0] != "#":
                yield fields

    def take(self, what: str, size: int) -> list[str]:
        line = next(self.rest, None)
        if line is None:
            raise self.truncated(what)
        if len(fields := " ".join(line).split()) != size:
            raise self.fault(f"expected {what}")
        return fields

    def truncated(self, what: str) -> InputError:
        return self.fault(f"the file is truncated; expected {what}")

    def count(self, field: str) -> int:
        if not field.isdecimal() or len(field) > 18:
            raise self.fault(f"{field[:40]!r} is not a count")
        return int(field)

    def fault(self, cause: str) -> InputError:
        return InputError(f"{self.path} is not a valid .jkl file. Line {self.number}: {cause}.")


def _settings(
    path: PathLike, text: str, numbers: tuple[str, ...]
) -> tuple[tuple[str, ...], dict[str, Any] | None]:
    """Return the names and metadata that were saved with the scores, if any were."""
    inside, beside = settings_inside_jkl(text), _settings_path(path)
    if inside is None and not beside.is_file():
        return numbers, None
    digest = hashlib.sha256(text.replace("\r\n", "\n").encode()).hexdigest()
    try:
        saved = json.loads(inside or read_bytes(beside))
        nodes = tuple(str(saved["nodes"][int(number)]) for number in numbers)
        same_scores = inside or saved["sha256"] == digest
        if same_scores and len(set(nodes)) == len(nodes) == len(saved["nodes"]):
            migrate(path, "score_cache", saved["version"], saved["metadata"])
            return nodes, dict(saved["metadata"])
    except InputError:
        raise
    except (LookupError, RecursionError, TypeError, ValueError):
        pass
    place = f"The last line of {path}" if inside else str(beside)
    raise InputError(
        f"{place}, which holds the names and the prior, is truncated or damaged, or was saved "
        "with other scores. Delete it to read the scores alone."
    )

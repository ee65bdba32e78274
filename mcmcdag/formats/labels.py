"""Carrying any name or state through a format that cannot spell it.

The body of the file gets a stand-in that other programs can read, and a comment at its top maps
the stand-ins back. At the top, since a file cut short there cannot pass for a whole one.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

from mcmcdag.formats.tables import NodeTable, fault

_MARK = "mcmcdag labels "
_COMMENT = re.compile(rf"^[ \t]*+(?://|<!--) {_MARK}(\S*)", re.MULTILINE)
# Within JSON strings: whatever could end a comment, or pass for syntax in a lax reader.
_UNSAFE = re.compile(r"(\\.)|[ /*;<>]|-(?=-)")


def spelled(tables: Sequence[NodeTable], plain: re.Pattern[str]) -> tuple[list[NodeTable], str]:
    """Return tables whose labels are all `plain` text, and the comment that undoes it, if any."""
    names = _stand_ins([table.node for table in tables], plain)
    written, changes = [], {}
    for node, states, parents, values, _ in tables:
        own = _stand_ins(states, plain)
        changed = {word: state for state, word in own.items() if word != state}
        if changed or names[node] != node:
            changes[names[node]] = [node, changed]
        renamed = tuple(names[parent] for parent in parents)
        written.append(NodeTable(names[node], tuple(own.values()), renamed, values))
    text = json.dumps(changes, separators=(",", ":"))
    safe = _UNSAFE.sub(lambda found: found[1] or f"\\u{ord(found[0]):04x}", text)
    return written, _MARK + safe if changes else ""


def _stand_ins(labels: Sequence[Any], plain: re.Pattern[str]) -> dict[Any, str]:
    kept = {label for label in labels if isinstance(label, str) and plain.fullmatch(label)}
    words, taken = {}, set(kept)
    for place, label in enumerate(labels):
        word = str(label)
        if label not in kept:
            if not plain.fullmatch(word):
                word = re.sub(r"\W+", "_", word).strip("_")
            while word in taken or not plain.fullmatch(word):
                word = f"{word or 'x'}_{place}"
        words[label] = word
        taken.add(word)
    return words


def restored(tables: list[NodeTable], text: str) -> list[NodeTable]:
    """Return tables with the labels that the comment in a file's `text` gives, if it has one."""
    if not (comment := _COMMENT.search(text)):
        return tables
    try:
        changes = json.loads(comment[1])
        names = {table.node: table.node for table in tables}
        names |= {word: str(node) for word, (node, _) in changes.items()}
        found = []
        for node, states, parents, values, line in tables:
            changed = changes[node][1] if node in changes else {}
            labels = tuple(changed.get(word, word) for word in states)
            if len(set(labels)) == len(labels):
                found.append(
                    NodeTable(names[node], labels, tuple(names[p] for p in parents), values, line)
                )
        if len(found) == len(set(names.values())) == len(names):
            return found
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        pass
    raise fault(
        text.count("\n", 0, comment.start()) + 1,
        "the comment that holds the original labels is damaged, or no longer fits the variables. "
        "Delete that line to read the labels as the rest of the file spells them",
    )

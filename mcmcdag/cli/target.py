"""From a file and the options that describe a study to a score cache."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mcmcdag.cache.build import score_cache
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.cache.priors import EdgePrior
from mcmcdag.cli.names import Names, as_number, split_list
from mcmcdag.cli.options import MODEL, READING, VARIABLES
from mcmcdag.data.read import read_table
from mcmcdag.errors import InputError, check_count
from mcmcdag.formats.files import read_bytes
from mcmcdag.formats.netcdf import SIGNATURE
from mcmcdag.jit import clock
from mcmcdag.loading import load

_WITHOUT_RESCORING = {"prior", "beliefs", "belief_strength", "max_parents", "no_parents"}
_AS_GIVEN = ("score", "ess", "standardize", "missing", "interventions")


class Study(NamedTuple):
    """The scores, any table behind them, and the seconds that they took."""

    cache: ScoreCache
    table: pd.DataFrame | None
    seconds: float


def open_study(
    path: Path,
    values: Mapping[str, Any],
    workers: Mapping[str, Any],
    usual_limit: int | str = "auto",
) -> Study:
    """Score a table, or open saved scores, and print the audit."""
    reading, given = READING.given(values), VARIABLES.given(values) | MODEL.given(values)
    # A pipe can be read only once, so only a plain file is looked into.
    saved = path.is_file() and read_bytes(path, len(SIGNATURE)) == SIGNATURE
    if saved or path.suffix.lower() == ".jkl":
        study = Study(_saved_cache(path, reading | given), None, 0.0)
    else:
        frame, began = _read(path, reading), clock()
        cache = score_cache(frame, **_scoring_options(frame, given, usual_limit), **workers)
        study = Study(cache, frame, clock() - began)
    print(study.cache.audit or study.cache, end="\n\n", flush=True)
    return study


def _read(path: Path, reading: dict[str, Any]) -> pd.DataFrame:
    if "na_values" in reading:
        reading["na_values"] = _na_values(reading["na_values"])
    if reading.get("sep") in ("tab", r"\t"):
        reading["sep"] = "\t"
    return read_table(path, **reading)


def _na_values(values: tuple[str, ...]) -> dict[str | None, list[str]]:
    """Read values such as ``?,-999`` and ``insulin=0,999``. The table's own are under None."""
    words: dict[str | None, list[str]] = {}
    for value in values:
        column = None
        for item in split_list(value) or [""]:
            name, _, word = item.rpartition("=")
            column = name.strip() or column
            words.setdefault(column, []).append(word if name else item)
    return words


def _scoring_options(
    frame: pd.DataFrame, given: dict[str, Any], usual: int | str
) -> dict[str, Any]:
    names = Names(frame.columns)
    options = {name: given[name] for name in _AS_GIVEN if name in given} | _prior(given, names)
    for role in ("groups", "counts", "weights"):
        if role in given:
            unwanted = given[role].lower() == "none" and given[role] not in names.known
            options[role] = None if unwanted else given[role]
    columns = names.listed("--columns", *given.get("columns", ())) or names.known
    unused = {given.get("interventions"), *names.listed("--exclude", *given.get("exclude", ()))}
    columns = [name for name in columns if name not in unused]
    limit, own_limits = _limits(given, names)
    limits = {name: own_limits.get(name, usual if limit is None else limit) for name in columns}
    options |= {
        "columns": columns,
        "kinds": names.assigned("--kinds", given.get("kinds", ())),
        "max_parents": limits,
        "ban": names.pairs("--ban", given.get("ban", ())),
        "retain": names.pairs("--retain", given.get("retain", ())),
        "tiers": [names.listed("--tier", tier) for tier in given.get("tier", ())],
        "candidates": _candidates(given, names),
    }
    sinks = names.listed("--no-children", *given.get("no_children", ()))
    options["ban"] += [(a, b) for a in sinks for b in columns if a != b and a in columns]
    return options


def _limits(given: dict[str, Any], names: Names) -> tuple[Any, dict[str, Any]]:
    """Return the parent limit for all nodes, if one was given, and those of single nodes."""
    texts = names.assigned("--max-parents", given.get("max_parents", ()), bare=True)
    limits = {name: as_number("--max-parents", text, ("auto",)) for name, text in texts.items()}
    for limit in limits.values():
        if limit != "auto":
            check_count("--max-parents", limit)
    limits |= dict.fromkeys(names.listed("--no-parents", *given.get("no_parents", ())), 0)
    return limits.pop(None, None), limits


def _candidates(given: dict[str, Any], names: Names) -> Any:
    if "candidates_of" not in given:
        return as_number("--candidates", given.get("candidates", "auto"), ("all", "auto"))
    if "candidates" in given:
        raise InputError("Give either --candidates or --candidates-of.")
    named: dict[str, list[str]] = {}
    for child, parent in names.pairs("--candidates-of", given["candidates_of"]):
        named.setdefault(child, []).append(parent)
    return named


def _prior(given: dict[str, Any], names: Names) -> dict[str, Any]:
    if "beliefs" not in given:
        if "belief_strength" in given:
            raise InputError("--belief-strength needs --beliefs FILE.")
        return {"prior": given["prior"]} if "prior" in given else {}
    if "prior" in given:
        raise InputError("--beliefs is itself a prior. Leave out --prior.")
    beliefs = read_table(given["beliefs"], na_values=[])
    if isinstance(beliefs.index, pd.RangeIndex) and beliefs.columns[0] not in names.known:
        beliefs = beliefs.set_index(beliefs.columns[0])
    return {"prior": EdgePrior(beliefs.fillna(0.5), given.get("belief_strength", 1.0))}


def _saved_cache(path: Path, given: dict[str, Any]) -> ScoreCache:
    if unusable := given.keys() - _WITHOUT_RESCORING:
        raise InputError(
            f"{path} is already scored, so --{min(unusable).replace('_', '-')} cannot apply. "
            "Leave it out, or give the table."
        )
    cache = load(path)
    if not isinstance(cache, ScoreCache):
        raise InputError(f"{path} holds a {type(cache).__name__}. Give a table or a score cache.")
    names = Names(cache.nodes)
    if prior := _prior(given, names):
        cache = cache.with_prior(**prior)
    limit, own_limits = _limits(given, names)
    if scored := cache.record.constraints.limits:
        every = len(cache.nodes) - 1
        asked = [(limit or 0, max(scored.get(node, every) for node in cache.nodes))]
        asked += [(own, scored.get(node, every)) for node, own in own_limits.items()]
        for wanted, most in asked:
            if most < (every if wanted == "auto" else min(wanted, every)):
                raise InputError(
                    f"{path} was scored with a parent limit of {most}, not {wanted}. "
                    "Lower --max-parents, or give the table."
                )
    limits = ({} if limit is None else dict.fromkeys(cache.nodes, limit)) | own_limits
    return cache.limited(limits) if limits else cache

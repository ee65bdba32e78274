"""The score cache: the one statement of the posterior that samplers and searches share.

Here it is grown, limited, saved and loaded. `mcmcdag.cache.lookup` has what only reads it.
"""

import base64
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mcmcdag.cache import choosing, priors
from mcmcdag.cache.exhaustive import BatchScorer, family_counts
from mcmcdag.cache.families import Families, padded
from mcmcdag.cache.imported import (
    check_acyclic,
    checked_families,
    frame_families,
    imported_record,
)
from mcmcdag.cache.lookup import ScoreLookup
from mcmcdag.cache.record import CacheRecord
from mcmcdag.errors import InputError
from mcmcdag.formats.files import PathLike, as_path
from mcmcdag.formats.jkl import ScoreFile, read_jkl, write_jkl
from mcmcdag.formats.netcdf import Stored, write_netcdf
from mcmcdag.graph.constraints import Constraints
from mcmcdag.graph.dag import DAG
from mcmcdag.imputation.augmentation import Augmentation
from mcmcdag.workers import Workers, progress_bar

_STALE = (
    "The sets were grown under another prior or limit, and may miss mass: score the table again."
)


@dataclass(frozen=True, eq=False, repr=False)
class ScoreCache(ScoreLookup):
    """The families that a graph may have, each with its score, and the prior over graphs.

    Make one with `score_cache`, `ScoreCache.from_frame` or `load`. It never changes.

    Attributes
    ----------
    nodes : tuple of str
        The variables.
    families : Families
        The parent sets that satisfy every constraint.
    scores : numpy.ndarray
        The natural-log score of each family, without the prior. All are finite.
    prior : str or EdgePrior
        The prior over graphs.
    dataset : Dataset or None
        The rows that were scored. A saved cache does not hold them.
    negligible : numpy.ndarray or None
        Boolean: the families in which growth found next to no mass under this prior. They are
        there to be looked up, and the sampler passes over them by default.
    augmentation : Augmentation or None
        For a table with blanks, its coded rows, in which the chains draw them. `scores` are then
        means over a few imputations.
    check_limits : bool
        Whether `binding_limits`, and so each run, searches for parent limits that hold a node back.
    """

    _supported: tuple[int, ...] | None = None
    augmentation: Augmentation | None = None
    check_limits: bool = True

    def __repr__(self) -> str:
        record = self.record
        heading = (
            f"ScoreCache: {len(self):,} families of {len(self.nodes)} nodes, "
            f"{record.model.score if record.model else 'imported'} scores, {record.prior} prior"
        )
        return "\n".join(filter(None, [heading, record.candidates_note, record.blanks_note]))

    @cached_property
    def parents_supported(self) -> tuple[int, ...] | None:
        """How many parents the data support for each node, were every limit but 0 lifted.

        It takes a short search, and is None for scores that were saved or imported without it.
        """
        if self._supported is not None or self.dataset is None:
            return self._supported
        with self._scoring(threads=1) as scorer:
            counts = choosing.supported_parents(
                self._scored, self.index, scorer, self._rules, self.nodes, self.prior
            )
        return tuple(counts.tolist())

    def binding_limits(self) -> dict[str, int] | None:
        """Return the nodes that their limit holds back, with the parents that the data support.

        None if that is not known.
        """
        rules = self._rules
        possible = (rules.optional | rules.required).sum(axis=0)
        limited = np.flatnonzero((rules.limits > 0) & (rules.limits < possible))
        if not len(limited):
            return {}
        if not self.check_limits or (counts := self.parents_supported) is None:
            return None
        return {self.nodes[v]: counts[v] for v in limited if counts[v] > rules.limits[v]}

    def including(self, dag: DAG) -> "ScoreCache":
        """Return the cache with the families of `dag`, and none of them negligible."""
        cache = self
        if self.scores_on_demand:
            cache = self.with_sets([self._allowed_set(*f) for f in self._parents_in(dag).items()])
            cache = cache._without_failures()
        if cache.negligible is None:
            return cache
        negligible = cache.negligible.copy()
        negligible[cache.rows_of(dag)] = False
        return replace(cache, negligible=negligible)

    def with_neighbours(self, rows: np.ndarray) -> "ScoreCache":
        """Add any missing sets that differ by one parent from the families at `rows`."""
        if not self.scores_on_demand:
            return self
        offsets, parents = self.families.select(np.unique(rows))
        sets = enumerate(np.split(parents, offsets[1:-1]))
        more = [choosing.neighbouring_sets(self._rules, node, own) for node, own in sets]
        return self.with_sets(more)._without_failures()

    def with_sets(self, sets: list[np.ndarray]) -> "ScoreCache":
        """Score and add each node's padded rows of parents, where new. A failed fit is NaN."""
        with self._scoring() as scorer:
            families, scores = choosing.with_sets(self._scored, sets, scorer)
        negligible = self.negligible
        if negligible is not None:
            negligible = choosing.with_new_flags(negligible, self.families, families)
        return replace(self, families=families, scores=scores, negligible=negligible)

    def with_choice(self, choice: choosing.Choice) -> "ScoreCache":
        """Take on the parent sets that growth chose, and what it found out."""
        unfinished = tuple(self.nodes[v] for v in np.flatnonzero(choice.unfinished))
        unlimited = not any(self._record.constraints.limits.values())
        return replace(
            self,
            families=choice.scored.families,
            scores=choice.scored.scores,
            negligible=choice.negligible,
            _supported=tuple(choice.supported.tolist()) if unlimited else self._supported,
            _record=replace(self._record, unfinished=unfinished),
        )

    def regrown(self, threads: int | None = None) -> "ScoreCache":
        """Bring grown parent sets up to date after a change of the prior, limits or scores."""
        cache = replace(self, negligible=None)
        if not self.scores_on_demand:
            note = self._record.candidates
            if not (self._record.grown and note) or note.endswith(_STALE):
                return cache
            return replace(cache, _record=replace(self._record, candidates=f"{note} {_STALE}"))
        assert self.dataset is not None
        with self._scoring(threads) as scorer, progress_bar(False, "", None) as bar:
            choice = choosing.grow_sets(
                self._scored, scorer, self._rules, self.nodes, self.prior, bar
            )
            choice = choosing.keeping(choice, self.dataset.understated, scorer, self._rules)
        return cache.with_choice(choice)._without_failures()

    def with_prior(self, prior: priors.Prior) -> "ScoreCache":
        """Return the scores under "koivisto", "uniform" or an `EdgePrior`.

        Parent sets that were grown from the data are grown on to suit it, unless the cache was
        loaded from a file.
        """
        prior = priors.check_prior(prior, self.nodes, self.audit)
        supported = self._supported if self.dataset is None else None
        if isinstance(prior, str) and prior == self.prior:
            return self
        return replace(self, prior=prior, _supported=supported).regrown()

    def limited(self, max_parents: Any) -> "ScoreCache":
        """Return the cache under a lower parent limit: a number, or one for some nodes."""
        before, constraints = self._rules, self._record.constraints
        asked = Constraints.parse(max_parents, retain=constraints.retain).resolve(self.nodes)
        limits = np.minimum(asked.limits, before.limits)
        rules = replace(before, limits=limits, automatic=asked.automatic & before.automatic)
        record = replace(self._record, constraints=constraints.with_limits(self.nodes, rules))
        if (limits == before.limits).all():
            return replace(self, _record=record)
        sizes = (self.families.parents >= 0).sum(axis=1)
        rows = np.flatnonzero(sizes <= limits[self.families.children])
        offsets, parents = self.families.select(rows)
        families = Families(offsets, padded(parents, sizes[rows].max(initial=1)))
        check_acyclic(self.nodes, families, "Raise max_parents.")
        if record.model and len(rows) == sum(family_counts(rules)):
            record = replace(
                record, candidates=None, wider_candidates=None, grown=False, unfinished=()
            )
        # A node that has become a root changes how many parents the others need.
        stale = self.dataset is not None and (before.limits[limits == 0] > 0).any()
        return replace(
            self,
            families=families,
            scores=self.scores[rows],
            _record=record,
            _supported=None if stale else self._supported,
        ).regrown()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, *, prior: priors.Prior = "koivisto") -> "ScoreCache":
        """Take scores computed elsewhere. A family that is not listed is impossible.

        Parameters
        ----------
        frame : pandas.DataFrame
            Columns `node`, `parents` and `score`: natural logs without a prior, higher being
            better. Parents are a tuple, a list or names joined by ":". Or abn's layout, from
            ``data.frame(children = x$children, x$node.defn, mlik = x$mlik)``.
        prior : str or EdgePrior
            The prior over graphs.
        """
        nodes, families, scores = frame_families(frame)
        prior = priors.check_prior(prior, nodes, None)
        return cls(nodes, families, scores, prior, imported_record(families))

    def save(self, path: PathLike) -> None:
        """Write the cache for `load`: as text if `path` ends in .jkl, and otherwise as netCDF.

        The .jkl format has numbered nodes and one score a family. It gets the scores without the
        prior; the names, the prior and the settings go beside it, under its name plus .json.
        """
        metadata = {"description": self.description, "prior": priors.prior_to_json(self.prior)}
        metadata["parents_supported"] = self.parents_supported
        metadata["negligible"] = (
            None if self.negligible is None else _flags_to_text(self.negligible)
        )
        if as_path(path).suffix.lower() == ".jkl":
            body = self.families.children, self.families.parents, self.scores
            write_jkl(path, ScoreFile(self.nodes, *body, metadata))
            return
        import xarray as xr

        arrays = {
            "child": ("family", self.families.children.astype(np.int16)),
            "parents": (("family", "place"), self.families.parents),
            "score": ("family", self.scores),
        }
        group = xr.Dataset(arrays, {"node": np.array(self.nodes, object)})
        groups = {"scores": group}
        if self.augmentation:
            groups["blanks"] = self.augmentation.to_group()
        write_netcdf(path, Stored("score_cache", metadata, groups))

    @classmethod
    def from_stored(cls, stored: Stored) -> "ScoreCache":
        """Rebuild a cache from a netCDF file's contents."""
        try:
            group = stored.groups["scores"]
            nodes, children, parents, scores = (
                group[name].to_numpy() for name in ("node", "child", "parents", "score")
            )
            blanks = stored.groups.get("blanks")
            augmentation = None if blanks is None else Augmentation.from_group(blanks)
        except KeyError as error:
            raise InputError(f"The saved cache is damaged: it lacks {error}.") from error
        saved = ScoreFile(tuple(map(str, nodes)), children, parents, scores, stored.metadata)
        return replace(cls._restore(saved), augmentation=augmentation)

    @classmethod
    def from_jkl(cls, path: PathLike) -> "ScoreCache":
        """Read a .jkl file. Another program's scores get the uniform prior, which adds nothing."""
        return cls._restore(read_jkl(path))

    @classmethod
    def _restore(cls, saved: ScoreFile) -> "ScoreCache":
        nodes = saved.nodes
        families, scores = checked_families(nodes, saved.children, saved.parents, saved.scores)
        if saved.metadata is None:
            return cls(nodes, families, scores, "uniform", imported_record(families))
        try:
            record = CacheRecord.from_dict(saved.metadata["description"])
            prior = priors.prior_from_json(saved.metadata["prior"])
            prior = priors.check_prior(prior, nodes, record.audit)
            flags, counts = saved.metadata["negligible"], saved.metadata["parents_supported"]
            negligible = None if flags is None else _flags_from_text(flags, len(scores))
            return cls(
                nodes, families, scores, prior, record, None, negligible, counts and tuple(counts)
            )
        except (KeyError, TypeError, ValueError, zlib.error) as error:
            raise InputError(f"The saved cache's settings are damaged: {error}") from error

    @property
    def _scored(self) -> choosing.Scored:
        return choosing.Scored(self.families, self.scores)

    @contextmanager
    def _scoring(self, threads: int | None = None) -> Iterator[BatchScorer]:
        with Workers(self._scorer, threads) as workers:
            yield BatchScorer(self._scorer, workers)

    def _without_failures(self) -> "ScoreCache":
        fitted = np.isfinite(self.scores)
        return self if fitted.all() else self.select(np.flatnonzero(fitted))


def _flags_to_text(flags: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.packbits(flags).tobytes())).decode()


def _flags_from_text(text: str, count: int) -> np.ndarray:
    packed = zlib.decompressobj().decompress(base64.b64decode(text), count // 8 + 1)
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count).astype(bool)

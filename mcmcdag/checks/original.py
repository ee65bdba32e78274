"""Scoring a run's table again, just as the run did."""

import math
from typing import Any

from mcmcdag.cache.build import score_cache
from mcmcdag.cache.cache import ScoreCache
from mcmcdag.data.prepare import named_frame
from mcmcdag.data.read import TableLike
from mcmcdag.errors import InputError
from mcmcdag.posterior.posterior import Posterior

_OTHER_TABLE = "Pass the table that the run was given, or the cache that score_cache made of it."


def original_cache(post: Posterior, data: TableLike | ScoreCache, **workers: Any) -> ScoreCache:
    """Return the cache behind a run, with its rows. Any other table or cache is an error."""
    if post.model is None or post.audit is None:
        raise InputError("This run's scores were imported, so its model is not known.")
    cache = data if isinstance(data, ScoreCache) else _scored_again(post, data, workers)
    if cache.dataset is None:
        raise InputError(f"Saved scores have no rows to resample. {_OTHER_TABLE}")
    rows, run_rows = cache.dataset.audit.rows_used, post.audit.rows_used
    if rows != run_rows:
        raise InputError(f"The run used {run_rows:,} rows, and this has {rows:,}. {_OTHER_TABLE}")
    if cache.nodes != post.nodes or not _scores_alike(post, cache):
        raise InputError(f"These are not the values that the run scored. {_OTHER_TABLE}")
    return cache


def _scored_again(post: Posterior, data: TableLike, workers: dict[str, Any]) -> ScoreCache:
    record, model, audit = post.run.cache, post.model, post.audit
    assert model is not None and audit is not None
    if record.prior not in ("koivisto", "uniform"):
        raise InputError(
            "A run does not keep its edge beliefs. In place of the table, pass the cache that "
            "score_cache made of it."
        )
    frame, given = named_frame(data), record.constraints
    options: dict[str, Any] = {
        "columns": post.nodes,
        "score": model.score,
        "ess": model.ess,
        "standardize": model.standardize,
        "missing": model.missing,
        "interventions": model.interventions,
        "groups": model.groups,
        "counts": model.counts or ("auto" if model.drop_copies else None),
        "weights": model.weights,
    }
    # A declared kind is never questioned, so declare only those that the run did not infer.
    try:
        inferred = score_cache(frame, max_parents=0, progress=False, **options).audit
    except InputError:  # Without its declared kinds, the table may not be usable at all.
        inferred = None
    alike = set(inferred.variables if inferred else ())
    return score_cache(
        frame,
        kinds={v.name: model.kinds[v.name] for v in audit.variables if v not in alike},
        max_parents=given.limits,
        prior=record.prior,
        ban=given.ban,
        retain=given.retain,
        tiers=given.tiers,
        **options,
        **workers,
    )


def _scores_alike(post: Posterior, cache: ScoreCache) -> bool:
    """Compare the scores of the run's best graph, where they do not depend on imputed values."""
    if post.audit and any(variable.blanks for variable in post.audit.variables):
        return True
    try:
        score = cache.score(post.optimum) + cache.log_prior(post.optimum)
    except InputError:  # Candidates that the user chose may hold sets that the default does not.
        return True
    return math.isclose(score, post.optimum_score, rel_tol=1e-3, abs_tol=1)

"""Setting up the chains of a table that has blanks."""

import numpy as np

from mcmcdag.cache.families import Families
from mcmcdag.imputation.augmentation import Augmentation
from mcmcdag.mcmc.joint import JointTarget

# The work of a step of every rung, of a draw of one blank, and of scoring anew for each cell.
_STEP_WORK, _BLANK_WORK, _CELL_WORK = 3000, 20, 4
_MOST_SWEEPS_A_DRAW = 32
# A gain past this is plain, and up to so much of it a parent may go on another score's penalty.
_PLAIN_GAIN, _PENALTY = 50.0, 5.0


def joint_target(
    augmentation: Augmentation, families: Families, scores: np.ndarray, sweep: int
) -> JointTarget:
    """Find the baseline of each of `families`, and how often the blanks are worth drawing."""
    table = augmentation.table
    baselines = augmentation.baselines(families.children, families.parents, scores)
    powers = np.full(len(table.model.levels), augmentation.power)
    if augmentation.may_overstate:
        powers *= _true_shares(families, scores, baselines)
    work = _BLANK_WORK * len(table.model.blank_rows) + _CELL_WORK * table.base.codes.size
    sweeps = min(max(round(work / (_STEP_WORK * sweep)), 1), _MOST_SWEEPS_A_DRAW)
    return JointTarget(table, baselines, powers, sweeps * sweep)


def _true_shares(families: Families, scores: np.ndarray, baselines: np.ndarray) -> np.ndarray:
    """Return, for each node, the least share of a plain gain in baseline that the score grants.

    The normal likelihood can overstate a link that all but settles a category. Its changes from one
    completion to the next would then swamp the score.
    """
    firsts, children = families.offsets[:-1], families.children
    sizes = (families.parents >= 0).sum(axis=1)
    smallest = np.lexsort((sizes, children))[firsts][children]
    gains, granted = baselines - baselines[smallest], scores - scores[smallest] + _PENALTY * sizes
    shares = np.where(gains > _PLAIN_GAIN, granted / gains.clip(1), 1)
    return np.minimum.reduceat(shares, firsts).clip(0, 1)

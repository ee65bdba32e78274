"""Finding the variables that tend to be blank in the same rows."""

import numpy as np


def blank_together(blank: np.ndarray, correlation: float) -> np.ndarray:
    """Label each variable by the first that its blanks are joined to by such a `correlation`."""
    labels, some = np.arange(len(blank)), np.flatnonzero(blank.any(axis=1))
    marks = blank[some][:, blank.any(axis=0)].astype(np.float32)
    shares = blank[some].mean(axis=1)
    spreads = np.sqrt(shares * (1 - shares))
    covariance = (marks @ marks.T).astype(float) / blank.shape[1] - np.outer(shares, shares)
    tails, heads = some[np.argwhere(covariance > correlation * np.outer(spreads, spreads)).T]
    while (labels[tails] != labels[heads]).any():
        np.minimum.at(labels, tails, labels[heads])
    return labels

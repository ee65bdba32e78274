"""The priors of mlik."""

import numpy as np

# Every scaled coefficient is normal with mean 0 and this precision.
PRIOR_PRECISION = 1e-3
# A residual precision is Gamma with shape 1 and this rate.
PRECISION_RATE = 5e-5


def output_coupling(outputs: int) -> np.ndarray:
    """Return the precision of one term's coefficients, in units of `PRIOR_PRECISION`.

    Each level of a categorical child has its own independent coefficient, of half the usual
    variance. The outputs are their differences from the first level's, which couples them.
    """
    return 2 * (np.eye(outputs) - 1 / (outputs + 1))

"""Sample the posterior over Bayesian-network structures."""

from mcmcdag.errors import ConvergenceWarning, InputError
from mcmcdag.version import __version__

__all__ = [
    "ConvergenceWarning",
    "InputError",
    "__version__",
]

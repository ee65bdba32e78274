"""Figures. Each function returns a matplotlib Figure and never shows it."""

from mcmcdag.plots.agreement import convergence
from mcmcdag.plots.chains import autocorrelation, heating, trace
from mcmcdag.plots.diagram import dag
from mcmcdag.plots.effect import effect
from mcmcdag.plots.fit import fit
from mcmcdag.plots.frequencies import diversity, edges
from mcmcdag.plots.sweep import sweep

__all__ = [
    "autocorrelation",
    "convergence",
    "dag",
    "diversity",
    "edges",
    "effect",
    "fit",
    "heating",
    "sweep",
    "trace",
]

"""The command line. Each command has a module."""

from mcmcdag.cli.best import best
from mcmcdag.cli.demo import demo
from mcmcdag.cli.program import Program
from mcmcdag.cli.query import query
from mcmcdag.cli.sample import sample
from mcmcdag.cli.simulate import simulate
from mcmcdag.cli.sweep import sweep
from mcmcdag.version import __version__

main = Program("mcmcdag", [demo, sample, best, sweep, query, simulate], __version__)

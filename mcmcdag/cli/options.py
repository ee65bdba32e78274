"""The options that commands share. One that is not given is left to the library's default."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from mcmcdag.data.kinds import KINDS
from mcmcdag.errors import InputError
from mcmcdag.mcmc.chain import MOVES
from mcmcdag.models.registry import SCORES

COUNT, POSITIVE_COUNT = click.IntRange(min=0), click.IntRange(min=1)
POSITIVE = click.FloatRange(min=0, min_open=True)

# How the library's messages spell an option: max_parents, score='mlik', or "in kinds".
_KEYWORD = re.compile(r"\b[a-z]+_[a-z]+\b|\b[a-z]+(?==)|\bkinds\b")


class _Path(click.ParamType):
    """A path. The shell leaves the tilde in ``--out=~/results`` as it is."""

    name = "path"

    def convert(self, value: Any, param: Any, ctx: Any) -> Path:
        if value == "":
            self.fail("The path is empty.", param, ctx)
        return Path(os.path.expanduser(value))  # noqa: PTH111


PATH = _Path()


class Section:
    """Options that belong together, under one heading of the help."""

    def __init__(self, title: str, *options: click.Option) -> None:
        self.title, self.options = title, options

    def given(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values that the user gave for these options."""
        own = {str(option.name): values[str(option.name)] for option in self.options}
        return {name: value for name, value in own.items() if value not in (None, ())}


class Command(click.Command):
    """A command whose help lists its options by section, and whose errors name its own flags."""

    sections: tuple[Section, ...] = ()

    def invoke(self, ctx: click.Context) -> Any:
        """Run, and add the flags for any Python options that an error names."""
        try:
            return super().invoke(ctx)
        except InputError as error:
            flags, message = {each.name: each.opts[0] for each in self.params}, str(error)
            named = dict.fromkeys(flags.get(word, "") for word in _KEYWORD.findall(message))
            if wanted := [flag for flag in named if flag.startswith("--") and flag not in message]:
                raise InputError(f"{message} (Here: {', '.join(wanted)}.)") from error
            raise

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the command's own options, and then each section."""
        shared = {option for section in self.sections for option in section.options}
        own = [p for p in self.get_params(ctx) if isinstance(p, click.Option) and p not in shared]
        groups: list[tuple[str, Iterable[click.Parameter]]] = [("Options", own)]
        for title, options in groups + [(each.title, each.options) for each in self.sections]:
            with formatter.section(title):
                formatter.write_dl(list(filter(None, (o.get_help_record(ctx) for o in options))))


def command(*sections: Section) -> Callable[[Callable[..., None]], Command]:
    """Make a command of a function, with the options of `sections`."""

    def build(function: Callable[..., None]) -> Command:
        built = click.command(cls=Command)(function)
        for section in sections:
            built.params.extend(section.options)
        built.sections = sections
        return built

    return build


def option(flags: str, metavar: str | None, text: str, **settings: Any) -> click.Option:
    """Declare an option whose value is None unless it is given."""
    return click.Option(flags.split(), metavar=metavar, help=text, default=None, **settings)


def _pair(flag: str, metavar: str, text: str) -> click.Option:
    def check(context: click.Context, _: click.Parameter, pairs: Any) -> Any:
        # With one name too few, click takes the next flag for the second.
        flags = {name for each in context.command.params for name in each.opts}
        if any(second.startswith("--") and second in flags for _, second in pairs):
            raise click.BadParameter(f"Give two values with a space between: {flag} {metavar}.")
        return pairs

    return option(flag, metavar, text, nargs=2, multiple=True, callback=check)


# fmt: off
READING = Section(
    "Reading the file (found from its content by default)",
    option("--na-values", "WORDS|NAME=WORDS", "What means missing, in place of NA, ? and the like; "
           "or besides them in one column, as in insulin=0.", multiple=True),
    option("--sheet", "NAME", "The sheet of a workbook."),
    option("--sep", "CHAR", "The character between cells: ' ' for blanks, 'tab' for tabs."),
    option("--decimal", "CHAR", "The decimal mark: '.' or ','."),
    option("--header-row", "N", "The row of column names, counted from 1.", type=POSITIVE_COUNT),
    option("--no-header header", None, "The file has no names: number the columns from 0.",
           flag_value=False),
    option("--encoding", "NAME", "For text that is not UTF-8 or UTF-16. Default Windows-1252."),
)
VARIABLES = Section(
    "Variables (NAMES is one name, or several with commas; repeat an option to add to it)",
    option("--columns", "NAMES", "Use only these columns.", multiple=True),
    option("--exclude", "NAMES", "Leave out these columns.", multiple=True),
    option("--kinds", "NAME=KIND,...", f"Each one of {', '.join(KINDS)}.", multiple=True),
    option("--missing", "RULE", "For blanks: impute (the default), drop, level or error."),
    option("--interventions", "NAME", "The column that names what was set in each row."),
    option("--groups", "NAME", "The column that names each row's herd, site or subject, or none. "
           "By default a plain one is found."),
    option("--counts", "NAME", "The column that counts the cases in each row, or none. "
           "By default a plain one is found."),
    option("--weights", "NAME", "The column of survey weights."),
    option("--standardize/--no-standardize", None, "Scale continuous columns (the default)."),
)
MODEL = Section(
    "Model",
    option("--score", "NAME", f"auto (the default), {', '.join(SCORES)}."),
    option("--ess", "X", "The equivalent sample size of tables' priors. Default 1.", type=POSITIVE),
    option("--prior", "NAME", "koivisto (the default) or uniform."),
    option("--beliefs", "FILE", "A prior from a table of beliefs from 0 to 1, parents as rows."),
    option("--belief-strength", "X", "How much the beliefs count. Default 1.", type=float),
    option("--max-parents", "K|NAME=K,...", "For all nodes, or some. Default auto.", multiple=True),
    option("--no-parents", "NAMES", "No edges into these nodes.", multiple=True),
    option("--no-children", "NAMES", "No edges out of these nodes.", multiple=True),
    _pair("--ban", "PARENTS CHILDREN", "No edge from any of the first names to any of the second."),
    _pair("--retain", "PARENTS CHILDREN", "Edges that every graph has."),
    option("--tier", "NAMES", "Once a tier, earliest first. No edge runs back.", multiple=True),
    option("--candidates", "N", "Also combine each node's N best parents; or all, or auto."),
    _pair("--candidates-of", "CHILDREN PARENTS", "Name the parents that nodes may combine."),
)
STOPPING = Section(
    "Runs",
    option("--seed", "N", "Settles the draws. By default a fresh one is recorded.", type=COUNT),
    option("--precision", "X", "The largest Monte Carlo error of an edge. Default 0.01.",
           type=click.FloatRange(0, 0.5, min_open=True)),
    option("--max-time", "SECONDS", "For the whole command. By default a run has 600.",
           type=POSITIVE),
)
CHAINS = Section(
    "Chains (automatic by default)",
    option("--chains", "N", "Independent chains. Default 4.", type=POSITIVE_COUNT),
    option("--draws", "N", "Keep this many draws a chain, converged or not.", type=POSITIVE_COUNT),
    option("--thin", "N", "Steps for each kept draw.", type=POSITIVE_COUNT),
    option("--burn-in", "N", "Steps to discard first.", type=COUNT),
    option("--moves", "MOVE=X,...", f"Weights of any of {', '.join(MOVES)}.", multiple=True),
    option("--temperatures", "N", "Rungs of the ladder; 1 is a plain chain.", type=POSITIVE_COUNT),
    option("--heating", "X", "Sample the posterior raised to this power.", type=POSITIVE),
    option("--heating-steps", "N", "Raise the power over this many steps of burn-in.", type=COUNT),
    option("--start", None, "Where chains begin.",
           type=click.Choice(["random", "empty", "hill_climb"])),
)
FINDINGS = Section(
    "Findings",
    _pair("--effect", "CAUSE OUTCOME", "Add the total effect of the first on the second."),
    option("--stability/--no-stability", None, "Rerun on halves of the rows and under nearby "
           "models. Default: if that takes under two minutes."),
)
WORKERS = Section(
    "Where it runs",
    option("--threads", "N", "Default: every core.", type=POSITIVE_COUNT),
    option("--scheduler", "ADDRESS", "Run on a Dask cluster, as in tcp://HOST:8786."),
    option("--progress/--no-progress", None, "Progress bars. Default: in a terminal."),
)
OUTPUT = Section(
    "Output",
    option("--overwrite", None, "Replace earlier results in the folder.", is_flag=True),
    option("--plot-format", None, "Default png.", type=click.Choice(["png", "pdf", "svg"])),
)
# fmt: on

STUDY = READING, VARIABLES, MODEL

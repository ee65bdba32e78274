"""The account of a run that a user reads first."""

import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mcmcdag.data.audit import Audit
from mcmcdag.posterior.diagnostics import BATCHES

_WIDTH = 80
_MOST_LINKS = 60
_OPEN_LINKS = 20
_WEAKEST_LINK = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The figures of a run. Printing it shows the main ones.

    Attributes
    ----------
    converged : bool
        Whether the draws can be trusted.
    verdict : str
        The same in plain words, with any note on flat heating.
    notes : tuple of str
        What limits the answer: nodes held back, what the verdict covers, and chosen parent sets.
    held_back : dict
        `Posterior.held_back`.
    at_parent_limit : dict
        The nodes that have all the parents allowed in at least half the draws, with that share.
    audit : Audit or None
        What was done with the table.
    settings, target : dict
        The options of the run, and those of the scores.
    chains, draws, thin, burn_in, steps : int
        The run's size. All but the first are for one chain; `steps` follow the burn-in.
    score : pandas.Series
        Of score plus log prior: max, mean, sd, quantiles, mcse, r_hat and ess.
    optimum_score : float
        That of the best graph known.
    optimum_proven : bool
        Whether that graph is the exact optimum.
    autocorrelation : pandas.Series
        Of the score at lags 0 to 10, averaged over the chains.
    acceptance : float
        The share of all proposals that changed the graph.
    moves : pandas.DataFrame
        Proposed, accepted, rejected and acceptance, by move.
    edges, links : pandas.DataFrame
        `Posterior.edge_table` and `Posterior.link_table`.
    class_note : str or None
        Says that constraints may fix a direction that is not compelled, if there are any.
    """

    converged: bool
    verdict: str
    notes: tuple[str, ...]
    held_back: dict[str, str]
    at_parent_limit: dict[str, float]
    audit: Audit | None
    settings: dict[str, Any]
    target: dict[str, Any]
    chains: int
    draws: int
    thin: int
    burn_in: int
    steps: int
    score: pd.Series
    optimum_score: float
    optimum_proven: bool
    autocorrelation: pd.Series
    acceptance: float
    moves: pd.DataFrame
    edges: pd.DataFrame
    links: pd.DataFrame
    class_note: str | None

    def __repr__(self) -> str:
        opening = [*self.verdict.splitlines(), *self.notes]
        sections = [
            [_wrapped(text, "") for text in opening],
            [str(self.audit)] if self.audit else [],
            [_wrapped(text) for text in self._run_lines()],
            [_wrapped(text) for text in self._score_lines()],
            self._move_lines(),
            self._link_lines(),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _run_lines(self) -> list[str]:
        settings, target = self.settings, self.target
        given = set((target.get("max_parents") or {}).values())
        limits = sorted(given - {"auto"})
        model = [f"{target.get('score') or 'imported'} scores"]
        if target.get("prior"):
            model.append(f"prior {target['prior']}")
        if "auto" in given:
            model.append("parent limits on some nodes" if limits else "no parent limit")
        elif limits:
            model.append(f"parent limit {'up to ' if len(limits) > 1 else ''}{limits[-1]}")
        pruned, cooling = settings.get("pruning_bound"), settings.get("heating_steps")
        estimated = ", beside sets estimated to be negligible" if target.get("grown") else ""
        return [
            f"Model: {', '.join(model)}",
            *([f"  at most {100 * pruned:.2g}% of the mass pruned{estimated}"] if pruned else []),
            f"Run: chains {self.chains}, draws a chain {self.draws:,}, temperatures "
            f"{settings['temperatures']}, seed {settings['seed']}",
            f"  burn-in {self.burn_in:,} steps"
            + (f" ({cooling:,} of scheduled heating)" if cooling else ""),
            f"  then {self.steps:,} steps with thinning {self.thin:,}",
        ]

    def _score_lines(self) -> list[str]:
        score = self.score
        optimum = "exact optimum" if self.optimum_proven else "best graph known"
        quantiles = score.filter(like="%")
        lines = [
            "Score plus log prior:",
            f"  maximum {score['max']:.2f} ({optimum} {self.optimum_score:.2f})",
            f"  mean {score['mean']:.2f}, standard deviation {score['sd']:.2f}",
            f"  quantiles at {', '.join(quantiles.index)}:",
            "    " + "  ".join(f"{value:.2f}" for value in quantiles),
        ]
        if self.draws < BATCHES:
            return [*lines, "  Too few draws for R-hat, effective sample sizes or errors."]
        lags = self.autocorrelation.iloc[1:]
        return [
            *lines,
            f"  R-hat {score['r_hat']:.3f}, effective sample size {score['ess']:,.0f}, "
            f"Monte Carlo error {score['mcse']:.3f}",
            f"  autocorrelation at lags 1 to {len(lags)}:",
            "    " + "  ".join(f"{r:z.2f}" for r in lags),
        ]

    def _move_lines(self) -> list[str]:
        rows = [
            [name.upper(), f"{proposed:,}", f"{accepted:,}", f"{rejected:,}", f"{share:.1%}"]
            for name, proposed, accepted, rejected, share in self.moves.itertuples()
            if proposed
        ]
        table = _table(["move", *self.moves.columns], rows)
        return [f"Moves: overall acceptance {self.acceptance:.1%}", *table] if rows else []

    def _link_lines(self) -> list[str]:
        edges, links = self.edges, self.links
        if edges.empty:
            return ["Edges: none in any draw."]
        lines = [f"Edges: {len(edges):,} seen"]
        if self.draws >= BATCHES:
            lines.append(
                f"  at worst: Monte Carlo error {edges['mcse'].max():.3f}, R-hat "
                f"{edges['r_hat'].max():.3f}, effective sample size {edges['ess'].min():,.0f}"
            )
        shown = links[links["probability"] >= _WEAKEST_LINK]
        if len(shown) > _MOST_LINKS:
            # The first links of a large run all read 1.000.
            shown = shown.loc[(shown["forward"] - 0.5).abs().nsmallest(_OPEN_LINKS).index]
            shown = shown.sort_index()
            lines.append(f"  The {_OPEN_LINKS} links whose presence or direction is least certain:")
        errors = edges.set_index(["parent", "child"])["mcse"]
        rows = [
            [
                f"{link.a} -> {link.b}",
                *(f"{p:.3f}" for p in (link.probability, link.forward, link.backward)),
                f"{link.compelled_forward:.3f}",
                f"{errors[link.a, link.b]:.3f}".replace("nan", "-"),
            ]
            for link in shown.itertuples()
        ]
        if rows:
            header = ["link", "either", "as shown", "reversed", "compelled", "mcse"]
            lines += _table(header, rows)
            key = "  Compelled: as shown, and so in every equivalent graph. mcse: of 'as shown'."
            lines.append(_wrapped(f"{key} {self.class_note or ''}", "  "))
        if rest := len(links) - len(shown):
            likely = (links["probability"].drop(shown.index) >= 0.5).sum()
            above = f" ({likely:,} of them at 0.5 or above)" if likely else ""
            lines.append(f"  Links not shown: {rest:,}{above}. See link_table().")
        return lines


def _wrapped(text: str, indent: str = "    ") -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    """Align a column of names and some of figures. A very long name overflows its own line only."""
    widths = [min(max(map(len, column)), 32) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in [header, *rows]
    ]

"""A paragraph for a paper that says what a run did, from its own record."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mcmcdag.cache.record import CacheRecord
from mcmcdag.checks.firmness import IN_HALVES, IN_MODELS
from mcmcdag.data.audit import BY_GROUP, CaseAudit, listed
from mcmcdag.data.kinds import CONTINUOUS, KINDS
from mcmcdag.imputation.augmentation import EXACT_SCORES
from mcmcdag.models.registry import SCORES
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.reporting.findings import Findings

_PRIORS = {
    "uniform": "was uniform",
    "koivisto": "gave each number of parents equal weight (Koivisto and Sood 2004)",
}
_MOVES = {
    "mc3": "single-edge changes (MC3; Madigan and York 1995)",
    "rev": "edge reversals with new parents (REV; Grzegorczyk and Husmeier 2008)",
    "mbr": "Markov blanket resampling (MBR; Su and Borsuk 2016)",
    "block": "joint redraws of the parents of several nodes (block moves)",
    "reorder": "joint redraws under a new order of several nodes, guided by dynamic programming "
    "(reorder moves)",
    "covered": "reversals within an equivalence class (covered edges; Chickering 1995)",
    "lattice": "proposals of a whole graph from sums over likely orders of the nodes (lattice "
    "moves; after Eaton and Murphy 2007)",
    # Posteriors of format version 2 were drawn with this move.
    "layers": "draws of a whole graph from exact sums over likely partitions of the nodes "
    "(layers; Kuipers and Moffa 2017)",
}
_STARTS = {
    "random": "random graphs",
    "empty": "the sparsest graph allowed",
    "hill_climb": "a graph found by hill climbing",
}


def methods_paragraph(post: Posterior) -> str:
    """Describe the data, the target, the sampler and the verdict, with the seed and version."""
    record = post.run.cache
    target = _data(record), _model(post), _constraints(record, post.nodes)
    parts = *target, _run(post), _blanks(post), _checks(post)
    return " ".join(sentence for part in parts for sentence in part)


def checks_paragraph(findings: Findings) -> str:
    """Describe what was done after the run: sizes, effects, stability and the check of fit."""
    sentences = [
        "We called a link probable if its posterior probability was at least 0.9, and a direction "
        "probable if it was as likely and was compelled in most of the graphs that had it."
    ]
    if stability := findings.stability:
        sentences.append(
            f"We repeated the analysis on {stability.halves} random halves of the {stability.unit} "
            f"(seed {stability.seed}), and on all of them with "
            f"each of these changes: {_joined(stability.models)}. A probable link was firm if its "
            f"probability was above {IN_MODELS} under each change, and above {IN_HALVES['link']} "
            f"on average over the halves. A direction needed {IN_HALVES['direction']} there."
        )
    if network := findings.network:
        sentences.append(
            f"Sizes{' and effects' if findings.effects else ''} were averaged over "
            f"{len(network.picks):,} posterior draws of a graph and its parameters."
        )
    if findings.fit:
        sentences.append(
            "We checked each variable's distribution, given its likeliest parents, with randomised "
            "quantile residuals (Dunn and Smyth 1996)."
        )
    return " ".join(sentences)


def _data(record: CacheRecord) -> Iterator[str]:
    audit, model = record.audit, record.model
    if audit is None or model is None:
        return
    kinds = Counter(KINDS[v.kind].label for v in audit.variables)
    mix = _joined(f"{count} {kind}" for kind, count in kinds.items())
    variables = f"{kinds.total()} variables ({mix})" if len(kinds) > 1 else f"{mix} variables"
    yield f"We analysed {audit.rows_used:,} observations of {variables}."
    if dropped := audit.rows_dropped:
        yield f"Of {audit.rows_read:,} {audit.unit}, we dropped {dropped:,} for missing values."
    yield from _cases(audit.cases)
    if model.missing == "level":
        yield "A missing value of a categorical variable counted as a level of its own."
    if CONTINUOUS.label in kinds and model.score != "flexible":
        yield f"Continuous variables were {'' if model.standardize else 'not '}standardised."
    if model.interventions:
        yield "Each variable was scored without the rows in which it was set by experiment."


def _cases(cases: CaseAudit) -> Iterator[str]:
    if cases.copies:
        yield f"We dropped {_counted(cases.copies, 'row')} that duplicated another."
    if cases.counts:
        yield f"The observations came as a table of frequencies (column {cases.counts})."
    if cases.weights:
        yield (
            f"Survey weights (column {cases.weights}) were rescaled to sum to Kish's effective "
            f"sample size of {cases.effective:,.0f}."
        )
    if cases.group_count:
        yield (
            f"The observations fell into {cases.group_count:,} groups (column {cases.groups}), and "
            "each variable had a random intercept for each group. Links of variables that were "
            "constant within groups were scored on the group means."
        )


def _model(post: Posterior) -> Iterator[str]:
    if model := post.model:
        yield f"Directed acyclic graphs were scored by {SCORES[model.score].describe(model)}."
    else:
        yield (
            f"Scores of parent sets for {len(post.nodes)} variables were imported, "
            "and a set that was not listed counted as impossible."
        )
    if prior := post.run.cache.prior:
        described = _PRIORS.get(prior, f"came from {prior}, after Werhli and Husmeier (2007)")
        yield f"The prior over graphs{'' if model else ', added to those scores,'} {described}."


def _constraints(record: CacheRecord, nodes: tuple[str, ...]) -> Iterator[str]:
    given = record.constraints
    limits = given.limits
    if record.model and len(limits) < len(nodes):
        own_limits = listed([f"{node} (at most {own})" for node, own in limits.items()], 10)
        exceptions = f", except for {own_limits}" if limits else ""
        yield f"The number of parents of a variable was not limited{exceptions}."
    elif limits:
        usual = Counter(filter(None, limits.values())).most_common(1)
        limit = usual[0][0] if usual else 0
        others = [f"{node} ({own})" for node, own in limits.items() if own != limit]
        exceptions = f", except for {listed(others, 10)}" if others else ""
        yield f"Each variable had at most {_counted(limit, 'parent')}{exceptions}."
    for edges, verb in ((given.ban, "banned"), (given.retain, "required")):
        if edges:
            named = listed([f"{parent} → {child}" for parent, child in edges], 6)
            yield f"We {verb} {_counted(len(edges), 'edge')} ({named})."
    if tiers := given.tiers:
        groups = "; ".join(listed(group, 10) for group in tiers)
        yield f"No edge could run from a later tier to an earlier one (in order: {groups})."
    if record.candidates:
        yield record.candidates


def _run(post: Posterior) -> Iterator[str]:
    settings, run = post.settings, post.run
    chains, draws, _ = post.draws.choices.shape
    shares, made = settings["moves"], post.run.proposed.sum(axis=0) / post.run.proposed.sum()
    # A slow run may change the default mix.
    if post.run.proposed.sum() > 1000 and max(abs(made - list(shares.values()))) > 0.1:
        shares = dict(zip(shares, made.round(2), strict=True))
    moves = _joined(
        f"{100 * share:.3g}% {_MOVES.get(name, name)}" for name, share in shares.items()
    )
    yield (
        f"We sampled graphs by Markov chain Monte Carlo with mcmcdag {settings['version']} "
        f"(seed {settings['seed']}). The proposals behind the kept draws were {moves}."
    )
    if "lattice" in run.move_names and not run.accepted[:, run.move_names.index("lattice")].any():
        yield "Lattice moves had no part in this run, so those steps left the graph as it was."
    if settings["pruning_bound"] and settings["families_kept"] < run.cache.families:
        beside = " beside sets that pilot chains found negligible" if run.cache.grown else ""
        yield (
            f"Pruning kept {settings['families_kept']:,} of {run.cache.families:,} parent "
            f"sets, and lost at most {settings['pruning_bound']:g} of the sampled distribution"
            f"{beside}."
        )
    start = _STARTS.get(settings["start"], "a given graph")
    yield f"We ran {_counted(chains, 'chain')}, starting from {start}."
    if len(run.ladder) > 1:
        yield (
            f"Each chain was tempered on a ladder of {len(run.ladder)} rungs, down to a relative "
            f"power of {run.ladder[-1]:.2g}, and only the coldest rung was kept. Neighbouring "
            "rungs swapped their graphs piece by piece, each piece being a strongly connected "
            "component of the two graphs' union."
        )
    if {"block", "reorder"} & settings["moves"].keys():
        yield (
            "The nodes that were redrawn together were chosen along links found by the end of "
            "the burn-in, and nothing was tuned while draws were kept."
        )
    if settings["heating_steps"]:
        yield (
            f"Over the first {settings['heating_steps']:,} steps of the burn-in, "
            "the tempering power rose exponentially."
        )
    # A run that is stopped while it cools never gets this far.
    cooled = post.converged or settings["burn_in"] > settings["heating_steps"]
    if settings["start"] == "random" and chains > 1 and cooled:
        yield (
            "To expose chains that share a poor mode, the first chain was "
            f"{'then ' if settings['heating_steps'] else ''}moved to "
            f"{'the exact optimum' if run.optimum_proven else 'the best graph found by a search'}."
        )
    yield (
        f"After a burn-in of {_counted(settings['burn_in'], 'step')}, each chain kept "
        f"{_counted(draws, 'draw')}, one every {_counted(settings['thin'], 'step')}."
    )
    if post.effective_size is not None:
        yield (
            f"The chains sampled the posterior raised to the power {settings['reweighted_from']:g}"
            ", and the draws were corrected by importance resampling, which left an effective "
            f"sample size of {post.effective_size:,.0f}."
        )
    elif settings["heating"] != 1:
        yield (
            f"The chains sampled the posterior raised to the power {settings['heating']:g}, "
            "without correction, so the figures are not posterior probabilities."
        )


def _blanks(post: Posterior) -> Iterator[str]:
    record = post.run.cache
    variables = record.audit.variables if record.audit else ()
    if skipped := [variable.name for variable in variables if variable.skips_blanks]:
        yield f"The links of {listed(skipped)} were judged on the rows that show them."
    if not record.imputed_cells or record.model is None:
        return
    yield (
        f"{'Other missing' if skipped else 'Missing'} values "
        f"({_counted(record.imputed_cells, 'cell')}) were assumed to be missing at random, and no "
        "row was dropped for them."
    )
    if not (interval := post.settings["blanks_interval"]):
        yield "Scores were averaged over imputations, which leaves out the doubt between those."
        return
    model = "" if record.model.score in EXACT_SCORES else ", under a model close to the score's"
    yield (
        f"The chains redrew them every {_counted(interval, 'step')}, given the graph and the rest "
        f"of each row{model} (data augmentation), so the Monte Carlo errors cover them too."
    )
    if traits := [variable.name for variable in variables if BY_GROUP in variable.notes]:
        yield f"For the groups that lack {listed(traits)}, scores were averaged over imputations."


def _checks(post: Posterior) -> Iterator[str]:
    precision = post.settings["precision"]
    if post.converged:
        yield (
            "The chains agreed on the score and on every edge, by split R-hat, and the Monte Carlo "
            f"standard error of every edge probability was at most {precision:g}."
        )
    else:
        yield (
            "The run did NOT pass its convergence checks, which ask that dispersed chains agree on "
            f"the score and on every edge, with Monte Carlo standard errors under {precision:g}."
        )
    yield "These checks concern the sampling, given the model, and not the model itself."
    if held_back := [f"{node} ({why})" for node, why in post.held_back.items()]:
        yield f"The parents of some variables were held back: {listed(held_back, 10)}."
    yield (
        "The graph that is shown joins the pairs that were linked in at least half of the draws."
    )


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _joined(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last

"""What a command does after its run: stability, the averaged network, effects and fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mcmcdag.checks.firmness import Stability
from mcmcdag.checks.reruns import is_summed_exactly
from mcmcdag.checks.stability import stability
from mcmcdag.cli.folder import NETWORK
from mcmcdag.cli.target import Study
from mcmcdag.cli.timing import interrupted_when_late
from mcmcdag.data.audit import listed
from mcmcdag.deadline import OutOfTimeError, seconds_left
from mcmcdag.errors import InputError
from mcmcdag.graph.names import Edge
from mcmcdag.interrupts import shielded
from mcmcdag.posterior.posterior import Posterior
from mcmcdag.reporting.findings import Findings, gather_findings, plan_average

# Stability is checked unasked if it should take no longer than this.
_CHEAP_SECONDS = 120.0
# What it costs, in scorings of the table, and in runs where the reruns are sampled.
_SCORINGS, _RUNS = 10, 4


class Request(NamedTuple):
    """What the user asked for. `stability` is None where that is left to its cost."""

    effects: Sequence[Edge] = ()
    stability: bool | None = None


def examine(
    post: Posterior, study: Study, request: Request, workers: Mapping[str, Any]
) -> Findings:
    """Do all that the run allows, and note what was not done. No failure here loses the run."""
    if obstacle := _obstacle(post, study):
        note = f"There are no signs, sizes, effects, stability or {NETWORK}: {obstacle}."
        return Findings(post, omissions=(note,))
    findings = Findings(post)
    with shielded() as shield:
        # The draws are safe by now, so Ctrl-C may end this work, though not the writing after it.
        drops = shield.drops
        try:
            shield.drops = 0
            with interrupted_when_late():
                for findings in _steps(post, study, request, workers):  # noqa: B007
                    pass
        except KeyboardInterrupt:
            shield.drops = drops
            cause = "an interrupt" if seconds_left() > 0 else "--max-time"
            findings = _noted(findings, f"Because of {cause}, {_missing(findings, request)}.")
        finally:
            shield.drops = drops
    return findings


def findings_text(findings: Findings) -> str:
    """Return the verdicts of the checks, the effects, and what was left undone."""
    lines: list[str] = []
    if found := findings.stability:
        lines += filter(None, [found.verdict, found.caution])
        if arrows := [f"{a} -> {b}" for a, b in found.firm_arrows]:
            lines.append(f"Firm arrows: {listed(arrows, 20)}.")
    if findings.fit:
        lines.append(findings.fit.verdict)
    effects = ["\n".join([str(each), *findings.doubts(each)]) for each in findings.effects]
    return "\n\n".join(["\n".join([*lines, *findings.omissions]), *effects])


def _steps(
    post: Posterior, study: Study, request: Request, workers: Mapping[str, Any]
) -> Iterator[Findings]:
    """Yield the findings so far, after each step."""
    assert study.table is not None
    try:
        findings = gather_findings(post, study.table)
    except InputError as error:
        note = f"The network could not be fitted, so there are no sizes: {error}"
        findings = Findings(post, omissions=(note,))
    yield findings
    for cause, outcome in request.effects if findings.network else ():
        assert findings.network is not None
        try:
            effect = findings.network.effect(cause, outcome)
            findings = replace(findings, effects=(*findings.effects, effect))
        except InputError as error:
            findings = _noted(findings, f"There is no effect of {cause} on {outcome}: {error}")
        yield findings
    found = _stability(post, study, request.stability, workers)
    if isinstance(found, Stability):
        yield replace(findings, stability=found)
    else:
        yield _noted(findings, f"Stability was skipped: {found}")


def _missing(findings: Findings, request: Request) -> str:
    if not findings.network:
        return f"there are no signs, sizes, effects, stability or {NETWORK}"
    if len(findings.effects) < len(request.effects):
        return "some effects and stability were skipped"
    return "stability was skipped"


def _noted(findings: Findings, omission: str) -> Findings:
    return replace(findings, omissions=(*findings.omissions, omission))


def _obstacle(post: Posterior, study: Study) -> str | None:
    if study.table is None:
        return "saved scores do not hold the table"
    if post.settings["heating"] != 1:
        return "the run was heated, and --reweight was not given"
    if post.settings["stopped"] in ("interrupted", "workers_lost"):
        return "the run was cut short"
    if seconds_left() < plan_average(post)[1]:
        return "--max-time left no time for them"
    return None


def _stability(
    post: Posterior, study: Study, wanted: bool | None, workers: Mapping[str, Any]
) -> Stability | str:
    """Return the result, or why there is none."""
    if wanted is False:
        return "--no-stability was given."
    if not wanted and not post.converged:
        return "the run did not converge."
    seconds = _SCORINGS * study.seconds
    if not is_summed_exactly(study.cache):
        seconds += _RUNS * post.settings["seconds"]
    if not wanted and seconds > _CHEAP_SECONDS:
        return f"it would take about {seconds / 60:.0f} minutes. Add --stability to check it."
    try:
        if seconds < seconds_left():
            return stability(post, study.cache, **workers)
    except OutOfTimeError:
        pass
    except InputError as error:
        return str(error)
    return "--max-time left no time for it."

"""Choosing the form of every column, telling the audit, and encoding the table in those forms."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mcmcdag.data.audit import ColumnAudit, listed
from mcmcdag.data.column import GUESSED_CATEGORICAL
from mcmcdag.data.dataset import Dataset
from mcmcdag.data.forms import Form
from mcmcdag.data.kinds import ORDINAL, Kind
from mcmcdag.models.flexible.between import between_groups
from mcmcdag.models.flexible.blocks import (
    Block,
    categories,
    definite_covariance,
    encode,
    moments,
    ranked,
)
from mcmcdag.models.flexible.evidence import FULL_ROWS, effective_rows
from mcmcdag.models.flexible.groups import find_traits, is_scattered, within_groups
from mcmcdag.models.flexible.latent import is_coarse, latent_covariance, prefers_latent
from mcmcdag.models.flexible.ordering import MOST_LEVELS, choose_orders
from mcmcdag.models.flexible.predictors import Predictors
from mcmcdag.models.flexible.wild import set_aside, wild_tails

_DEGREE = 3
# A curve needs this many rows away from its column's commonest value.
_FEWEST_CURVE_ROWS = 30
# The search for curves holds a matrix of three terms a column.
_MOST_CURVE_COLUMNS = 2000
_MOST_ROOMY_COLUMNS = 100
# The choice of latent values inverts the covariance of all terms, and compares triples of columns.
_MOST_LATENT_TERMS, _ROWS_A_TERM = 400, 5
# In a short table the two look alike, and latent values only add noise.
_FEWEST_LATENT_ROWS = 400


def with_forms(data: Dataset) -> Dataset:
    """Return `data` with the `forms` that its rows suggest, and the kinds and notes to match."""
    if data.forms:
        return data
    traits = find_traits(data)
    forms = _forms_beside_traits(data, traits) if traits.any() else _choose_forms(data)
    kinds = tuple(
        ORDINAL if kind.has_levels and origin == "numbers" and form.is_ordered else kind
        for kind, origin, form in zip(data.kinds, data.origins, forms, strict=True)
    )
    variables = tuple(map(_audited, data.audit.variables, kinds, forms, data.columns))
    notes = data.audit.notes
    if traits.any():
        named = listed(name for name, trait in zip(data.names, traits, strict=True) if trait)
        notes = (*notes, f"Constant within groups, so that each group counts once: {named}.")
    if any(form.is_ordered for form in forms):
        note = "Numbers and scales are modelled through their ranks: as lines, unless noted."
        if data.cases() > FULL_ROWS:
            note += f" Rows past {FULL_ROWS:,} may count less, so that slight misfit makes no link."
        notes = (*notes, note)
    audit = replace(data.audit, variables=variables, notes=notes)
    return replace(data, kinds=kinds, forms=tuple(forms), audit=audit)


def encode_table(data: Dataset) -> tuple[list[Block], np.ndarray]:
    """Return each column's block, and the variance that its wild cells take from its first term."""
    blocks = _encoded(data, data.forms)
    if not any(map(np.any, map(_wild_rows, data.columns, data.forms))):
        return blocks, np.zeros(len(blocks))
    return _without_wild_cells(data, data.forms, blocks, Predictors(blocks))


def _choose_forms(data: Dataset) -> list[Form]:
    forms = _with_orders(data)
    if not any(form.is_ordered for form in forms):
        return forms
    forms = _with_tails_and_curves(data, forms)
    return _with_latent_values(data, forms) if data.groups is None else forms


def _forms_beside_traits(data: Dataset, traits: np.ndarray) -> list[Form]:
    """Choose the forms of columns that vary from the rows, and those of traits from the groups."""
    forms, varying = [Form(0)] * len(traits), np.flatnonzero(~traits)
    if len(varying):
        for at, form in zip(varying, _choose_forms(data.select(varying)), strict=True):
            forms[at] = form
    table, owners = between_groups(replace(data, forms=tuple(forms)), traits)
    among_groups = dict(zip(owners, _choose_forms(table), strict=True))
    return [among_groups[at] if traits[at] else form for at, form in enumerate(forms)]


def _encoded(data: Dataset, forms: Sequence[Form]) -> list[Block]:
    return [encode(*each, data.weights) for each in zip(data.columns, forms, strict=True)]


def _with_orders(data: Dataset) -> list[Form]:
    forms, undecided = [], {}
    blocks = [categories(column, data.weights) for column in data.columns]
    # Months and regions are numbered past ten, but trying every count in a wide table is slow.
    roomy = len(blocks) <= _MOST_ROOMY_COLUMNS and data.cases() >= 10 * MOST_LEVELS
    most = {"declared": 0, "labels": MOST_LEVELS, "numbers": MOST_LEVELS * (2 if roomy else 1)}
    for at, (kind, origin) in enumerate(zip(data.kinds, data.origins, strict=True)):
        values = blocks[at].width
        ordered = values > 2 and (kind.is_ordered or not kind.has_levels)
        if 2 < values <= most[origin]:
            ordered, undecided[at] = False, origin
        forms.append(Form(int(ordered)))
    if undecided:
        for at, form in choose_orders(blocks, forms, undecided).items():
            if form.places:
                places = np.zeros(len(data.levels[at]), int)
                places[np.unique(data.columns[at])] = form.places
                form = replace(form, places=tuple(places.tolist()))
            forms[at] = form
    return forms


def _with_tails_and_curves(data: Dataset, forms: list[Form]) -> list[Form]:
    blocks = _encoded(data, forms)
    for at, block in enumerate(blocks):
        spread = data.cases() - block.counts.max() >= _FEWEST_CURVE_ROWS
        if forms[at].is_ordered and spread and len(blocks) <= _MOST_CURVE_COLUMNS:
            blocks[at] = ranked(block, _DEGREE)
    predictors, forms = Predictors(blocks), list(forms)
    lines = np.flatnonzero(predictors.powers == 1).tolist()
    chosen = {line: predictors.select(line) for line in lines}
    # An experiment may set extreme values that rightly disagree with the other columns.
    experimented, any_wild = set(np.unique(data.intervened).tolist()), False
    for at, block in enumerate(blocks):
        line, column = predictors.starts[at], data.columns[at]
        measured = forms[at].is_ordered and not data.levels[at] and len(block.counts) > MOST_LEVELS
        if measured and at not in experimented and chosen[line]:
            low, high = wild_tails(block, predictors.predict(line, chosen[line]))
            if low:
                forms[at] = replace(forms[at], lowest=float(column[block.codes == low][0]))
            if high:
                last = len(block.counts) - 1 - high
                forms[at] = replace(forms[at], highest=float(column[block.codes == last][0]))
            if not is_scattered(data, _wild_rows(column, forms[at])):
                forms[at] = Form(forms[at].degree)
            any_wild |= low + high > 0
    if any_wild or data.groups is not None:
        blocks = _without_wild_cells(data, forms, blocks, predictors)[0]
        within = within_groups(data, blocks)
        predictors = Predictors(within.blocks, within.share)
        lines = np.flatnonzero(predictors.powers == 1).tolist()
        chosen = {line: predictors.select(line) for line in lines}
    for terms in chosen.values():
        for at, power in zip(predictors.owners[terms], predictors.powers[terms], strict=True):
            if 0 < forms[at].degree < power:
                forms[at] = replace(forms[at], degree=int(power))
    return forms


def _with_latent_values(data: Dataset, forms: list[Form]) -> list[Form]:
    if data.cases() < _FEWEST_LATENT_ROWS:
        return forms
    # Values that were set by experiment are no records of a normal value.
    if data.intervened.max() >= 0 or len(forms) > _MOST_LATENT_TERMS:
        return forms
    blocks, lacking = encode_table(replace(data, forms=tuple(forms)))
    coarse, terms = list(map(is_coarse, blocks)), sum(block.width for block in blocks)
    if not any(coarse) or terms > min(_MOST_LATENT_TERMS, data.cases() / _ROWS_A_TERM):
        return forms
    covariance = definite_covariance(blocks, moments(blocks), lacking)
    latent = latent_covariance(blocks, covariance, coarse)
    if not prefers_latent(blocks, covariance, latent, effective_rows(data.cases())):
        return forms
    return [replace(form, latent=own) for form, own in zip(forms, coarse, strict=True)]


def _wild_rows(column: np.ndarray, form: Form) -> np.ndarray:
    return (column < form.lowest) | (column > form.highest)


def _without_wild_cells(
    data: Dataset, forms: Sequence[Form], blocks: Sequence[Block], predictors: Predictors
) -> tuple[list[Block], np.ndarray]:
    tamed, lacking = list(blocks), np.zeros(len(blocks))
    for at, (column, form, block) in enumerate(zip(data.columns, forms, blocks, strict=True)):
        wild = _wild_rows(column, form)
        if wild.any() and not wild.all():
            others = predictors.values(predictors.select(predictors.starts[at]))
            tamed[at], lacking[at] = set_aside(block, wild, others, block.width)
    return tamed, lacking


def _audited(variable: ColumnAudit, kind: Kind, form: Form, column: np.ndarray) -> ColumnAudit:
    notes = [note for note in variable.notes if note != GUESSED_CATEGORICAL]
    if len(notes) < len(variable.notes):
        notes.append(
            "whole numbers, taken as ratings: a table fits no better than their order"
            if form.is_ordered
            else "whole numbers, taken as codes: their order fits no better than a table"
        )
    elif not kind.has_levels and not form.is_ordered:
        notes.append("few values, each modelled as a category")
    if form.places:
        seen = sorted(np.unique(column), key=form.places.__getitem__)
        order = [variable.levels[at] for at in (seen if seen[0] < seen[-1] else seen[::-1])]
        notes.append(f"labels that act as a scale, in the order {listed(order, MOST_LEVELS)}")
    if form.latent:
        notes.append("modelled as a coarse record of a latent normal value")
    if form.degree > 1:
        notes.append("modelled with a curve")
    for side, wild, limit in (
        ("below", column < form.lowest, form.lowest),
        ("above", column > form.highest, form.highest),
    ):
        if wild.any():
            notes.append(
                f"{np.count_nonzero(wild):,} values {side} {limit:g} disagree with the other "
                "columns, and were set aside as wild"
            )
    return replace(variable, kind=kind.name, notes=tuple(notes))

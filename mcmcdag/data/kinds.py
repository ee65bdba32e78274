"""The kinds of column."""

from dataclasses import dataclass
from typing import Literal

from mcmcdag.errors import check_choice

KindName = Literal["categorical", "ordinal", "continuous", "poisson", "negbinomial"]


@dataclass(frozen=True)
class Kind:
    """What a column may hold. Its distribution as a child is in `mcmcdag.models.responses`.

    Attributes
    ----------
    name, label : str
        As users give it, and as a sentence says it.
    has_levels, is_count, is_ordered : bool
        Whether its values are labels, whole numbers from 0 up, and labels that have an order.
    """

    name: KindName
    label: str
    has_levels: bool = False
    is_count: bool = False
    is_ordered: bool = False


CATEGORICAL = Kind("categorical", "categorical", has_levels=True)
ORDINAL = Kind("ordinal", "ordinal", has_levels=True, is_ordered=True)
CONTINUOUS = Kind("continuous", "continuous")
POISSON = Kind("poisson", "Poisson", is_count=True)
NEGBINOMIAL = Kind("negbinomial", "negative binomial", is_count=True)
KINDS: dict[str, Kind] = {
    kind.name: kind for kind in (CATEGORICAL, ORDINAL, CONTINUOUS, POISSON, NEGBINOMIAL)
}


def kind_named(name: object) -> Kind:
    """Return the kind of this name. An unknown one is an `InputError`."""
    return KINDS[check_choice("kind", name, KINDS)]

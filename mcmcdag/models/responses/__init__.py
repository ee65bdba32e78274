"""The distribution of a child of each kind, given its linear predictors."""

from mcmcdag.data.kinds import ORDINAL
from mcmcdag.models.responses.categorical import Categorical
from mcmcdag.models.responses.counts import NegativeBinomial, Poisson
from mcmcdag.models.responses.gaussian import Gaussian
from mcmcdag.models.responses.response import Response

RESPONSES: dict[str, Response] = {
    each.kind.name: each for each in (Categorical(), Gaussian(), Poisson(), NegativeBinomial())
}
# To a named score, the order of levels means nothing.
RESPONSES[ORDINAL.name] = Categorical()

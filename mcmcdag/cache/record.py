"""What a cache says of itself, which every run and every saved file carries along."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from mcmcdag.data.audit import Audit
from mcmcdag.graph.constraints import Constraints
from mcmcdag.models.spec import ModelSpec

_MODEL_KEYS = tuple(each.name for each in fields(ModelSpec))


@dataclass(frozen=True)
class CacheRecord:
    """How a cache was made.

    Attributes
    ----------
    model, audit : ModelSpec, Audit
        Both None for imported scores.
    constraints : Constraints
        With the limit of every node that has one.
    candidates : str or None
        How the parent sets were chosen, if any were left out.
    wider_candidates : int or None
        The value of `candidates` that would about double that choice.
    grown : bool
        The parent sets were grown from the data, and any that the constraints allow may be added.
    unfinished : tuple of str
        The nodes that need more parent sets, or larger ones, than could be kept.
    prior, families : str, int
        The name of the prior over graphs, and the number of parent sets.
    """

    model: ModelSpec | None = None
    audit: Audit | None = None
    constraints: Constraints = field(default_factory=lambda: Constraints({}))
    candidates: str | None = None
    wider_candidates: int | None = None
    grown: bool = False
    unfinished: tuple[str, ...] = ()
    prior: str = ""
    families: int = 0

    @property
    def candidates_note(self) -> str | None:
        """`candidates`, with the way to widen them."""
        if self.wider_candidates is None:
            return self.candidates
        return f"{self.candidates} Widen the choice with candidates={self.wider_candidates}."

    @property
    def imputed_cells(self) -> int:
        """The number of blank cells that were taken as unknowns."""
        if not (self.model and self.audit and self.model.missing == "impute"):
            return 0
        return sum(
            variable.blanks for variable in self.audit.variables if not variable.skips_blanks
        )

    @property
    def blanks_note(self) -> str | None:
        """What an answer that reads only the cache's scores has done about blanks."""
        if not self.imputed_cells:
            return None
        return (
            f"Scores are averaged over imputations of the blank cells ({self.imputed_cells:,}), "
            "which is approximate. sample() draws the blanks along with the graph."
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record as one level of plain JSON values. What is not known is None."""
        plain = dict.fromkeys([*_MODEL_KEYS, "ban", "retain", "tiers"])
        if self.model:
            plain |= asdict(self.model) | {"intervened": list(self.model.intervened)}
            for name in ("ban", "retain", "tiers"):
                plain[name] = [list(each) for each in getattr(self.constraints, name)]
        limits = dict.fromkeys(self.model.kinds if self.model else (), "auto")
        return plain | {
            "max_parents": limits | self.constraints.limits or None,
            "candidates": self.candidates,
            "wider_candidates": self.wider_candidates,
            "grown": self.grown,
            "unfinished": list(self.unfinished),
            "prior": self.prior,
            "families": self.families,
            "audit": self.audit and self.audit.to_dict(),
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Undo `to_dict`."""
        model = {key: saved[key] for key in _MODEL_KEYS}
        model["intervened"] = tuple(saved["intervened"] or ())
        edges = saved["ban"], saved["retain"], saved["tiers"]
        plain = "candidates", "wider_candidates", "grown", "prior", "families"
        return cls(
            ModelSpec(**model) if saved["score"] else None,
            saved["audit"] and Audit.from_dict(saved["audit"]),
            Constraints.parse(saved["max_parents"] or {}, *edges),
            **{key: saved[key] for key in plain},
            unfinished=tuple(saved["unfinished"]),
        )

"""What the default score decided about each column."""

from dataclasses import dataclass
from typing import Literal

# Where a column's kind came from: the user, or else cells that are numbers or labels.
Origin = Literal["declared", "numbers", "labels"]


@dataclass(frozen=True)
class Form:
    """How one column is modelled. It holds for any rows of the same table.

    Attributes
    ----------
    degree : int
        0 if each value is a category, 1 for a line in the column's normal scores, and 2 or 3 for
        a curve that adds powers of its ranks.
    places : tuple of int
        For labels whose order was learnt, the place of each level on the scale. Otherwise empty.
    lowest, highest : float
        Values beyond these are wild, and are set aside.
    latent : bool
        Whether the column is a coarse record of a normal value, through which it acts.
    """

    degree: int = 1
    places: tuple[int, ...] = ()
    lowest: float = -float("inf")
    highest: float = float("inf")
    latent: bool = False

    @property
    def is_ordered(self) -> bool:
        """Whether the order of the values matters."""
        return self.degree > 0

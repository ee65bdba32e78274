"""Printing a labelled table."""

import html

import pandas as pd


class Tabular:
    """Prints as its `to_frame()` does, under a title, in a terminal and in a notebook."""

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers, with their labels."""
        raise NotImplementedError

    def _title(self) -> str:
        raise NotImplementedError

    def _shown(self) -> pd.DataFrame:
        return self.to_frame()

    def __repr__(self) -> str:
        return f"{self._title()}\n{self._shown().to_string(max_rows=60)}"

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self._title())}</p>{self._shown().to_html(max_rows=60)}"

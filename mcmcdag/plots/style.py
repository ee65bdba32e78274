"""What every figure shares: its look, its caution, and the handling of names."""

import contextlib
import functools
import io
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from mcmcdag.errors import InputError, unknown_name
from mcmcdag.graph.names import as_names
from mcmcdag.posterior.posterior import Posterior

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
)  # fmt: skip
CHAIN_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED)
INK, GREY = "#222222", "#8C8C8C"
WIDTH = 7.2
NAME_SIZE = 8
# At our resolution hinting gains nothing, and it takes nearly a tenth of a figure's time.
UNHINTED: Any = {"text.hinting": "none"}

_FONT = "DejaVu Sans"
_LONGEST_NAME = 48
_BELOW_PANELS = 0.44
_STYLE = {
    "figure.dpi": 150,
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    # Left automatic, a title's height is measured again at every drawing.
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 12),
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}


@contextlib.contextmanager
def _any_script() -> Iterator[None]:
    """Draw a character that no installed font has as a box, without a warning for each."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ |Matplotlib currently does not support")
        yield


class Sheet(Figure):
    """A figure that a notebook shows without pyplot, and whose names may be in any script."""

    draw = _any_script()(Figure.draw)
    get_tightbbox = _any_script()(Figure.get_tightbbox)

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Apply the style while a figure is built, then restore the user's settings."""
    with matplotlib.style.context(["default", _STYLE, UNHINTED]), _any_script():
        yield


def new_figure(
    width: float, height: float, caution: str | None = None, measured: bool = True
) -> Figure:
    """Start a figure of so many inches, with room above for any `caution`.

    A `measured` layout fits any labels, but takes as long as the drawing itself.
    """
    lines: list[str] = []
    if caution:
        width = max(width, 4.8)
        lines = [caution] if len(caution) < 16 * width else re.split(r"(?<=\.) ", caution)
    figure = Sheet((width, height + 0.16 * len(lines)), layout="constrained" if measured else None)
    FigureCanvasAgg(figure)
    if lines:
        figure.suptitle(
            "\n".join(lines), color=RED, size=8, y=None if measured else 1 - 0.04 / height
        )
    return figure


def new_panels(
    size: tuple[float, float],
    caution: str | None,
    shape: tuple[int, int],
    left: float = 0.62,
    gaps: tuple[float, float] = (0.62, 0.65),
    **options: Any,
) -> tuple[Figure, list[Axes]]:
    """Start a figure with a grid of panels, whose labels fit in so many inches beside them."""
    figure = new_figure(*size, caution, measured=False)
    width, height = figure.get_size_inches()
    right, top, (rows, columns) = width - 0.14, size[1] - 0.24, shape
    figure.subplots_adjust(
        left / width,
        _BELOW_PANELS / height,
        right / width,
        top / height,
        wspace=gaps[0] * columns / (right - left - (columns - 1) * gaps[0]),
        hspace=gaps[1] * rows / (top - _BELOW_PANELS - (rows - 1) * gaps[1]),
    )
    return figure, list(figure.subplots(rows, columns, squeeze=False, **options).flat)


def tick_room(values: np.ndarray) -> float:
    """Return the inches that the ticks of a vertical axis need for `values`."""
    decimals = 2 if np.ptp(values) < 30 else 0
    return 0.14 + 0.072 * len(f"-{np.abs(values).max():.{decimals}f}")


def check_posterior(post: object) -> None:
    """Refuse anything but the result of a run."""
    if not isinstance(post, Posterior):
        raise InputError(f"This plot takes the result of sample(), not a {type(post).__name__}.")


def chosen_nodes(known: Sequence[str], nodes: Any) -> list[str]:
    """Return the nodes that the user asks to see, or all of them."""
    if nodes is None:
        return list(known)
    chosen = list(dict.fromkeys(as_names(nodes)))
    for node in chosen:
        if node not in known:
            raise unknown_name(node, known, "node")
    if not chosen:
        raise InputError("nodes is empty. Name at least one node, or leave it out.")
    return chosen


def chain_colour(chain: int) -> str:
    """Return the colour of a chain."""
    return CHAIN_COLOURS[chain % len(CHAIN_COLOURS)]


def chain_label(chain: int, chains: int) -> str | None:
    """Name a chain for a legend, as long as its colour is its own."""
    return f"Chain {chain + 1}" if chains <= len(CHAIN_COLOURS) else None


def legend_below(figure: Figure, axes: Axes, most_columns: int = 6) -> None:
    """Explain the marks of `axes` under the figure, where the legend hides nothing."""
    handles, labels = axes.get_legend_handles_labels()
    if handles:
        figure.legend(handles, labels, loc="outside lower center", ncols=most_columns)
    if handles and not figure.get_layout_engine():
        inches = _BELOW_PANELS + 0.08 + 0.17 * math.ceil(len(handles) / most_columns)
        figure.subplots_adjust(bottom=inches / figure.get_figheight())


def count_ticks(axis: Any, most: int = 5) -> None:
    """Put ticks at whole numbers, written as 20k or 1.5M where they are large."""
    locator = MaxNLocator(most, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    axis.set(major_locator=locator, major_formatter=FuncFormatter(_short))


def _short(value: float, _: int) -> str:
    size, unit = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:g}{unit}"


def write_probability(axes: Axes, row: int, column: int, value: float) -> None:
    """Number a cell of a heat map, in an ink that shows on it."""
    ink = "white" if value > 0.6 else INK
    axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=ink, size=7)


def say_instead(axes: Axes, message: str) -> None:
    """Say in a panel why it is empty."""
    axes.text(0.5, 0.5, message, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def display_names(nodes: Sequence[str]) -> list[str]:
    """Put names on one line and shorten the longest, keeping them distinct."""
    half = _LONGEST_NAME // 2
    names = ["".join(c if c >= " " else " " for c in node) for node in nodes]
    names = [n if len(n) <= _LONGEST_NAME else f"{n[:half]}…{n[1 - half :]}" for n in names]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} ({at})" for at, name in enumerate(names, 1)]


def name_style(names: Sequence[str], size: float = NAME_SIZE) -> dict[str, Any]:
    """Return the text properties that show `names` literally, in fonts that have their script."""
    font = font_manager.get_font(font_manager.findfont(_FONT))
    lacking = {c for name in names for c in name if not font.get_char_index(ord(c))}
    others = sorted({_font_with(character) for character in lacking} - {_FONT})
    return {"family": [_FONT, *others], "size": size, "parse_math": False}


def text_width(text: str, style: dict[str, Any]) -> float:
    """Measure the longest line of `text`, in points."""
    font = font_manager.FontProperties(family=style["family"], size=style["size"])
    measure = text_to_path.get_text_width_height_descent
    return max(measure(line, font, ismath=False)[0] for line in text.split("\n"))


@functools.cache
def _font_with(character: str) -> str:
    for entry in sorted(font_manager.fontManager.ttflist, key=lambda entry: entry.name):
        # The last-resort font claims every character, and draws each as a box.
        if entry.weight == 400 and entry.style == "normal" and "Last Resort" not in entry.name:
            with contextlib.suppress(OSError, RuntimeError):
                if font_manager.get_font(entry.fname).get_char_index(ord(character)):
                    return entry.name
    return _FONT

"""Figures as PNG files, in a quarter of the time that Pillow takes to pack them.

Pillow tries every filter on every row. That suits photographs, and gains little on plots.
"""

import struct
import zlib

import numpy as np
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from mcmcdag.plots.style import UNHINTED

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BITS, _RGB, _METRES = 8, 2, 1
_METRES_AN_INCH = 0.0254
# The highest of zlib's quick levels.
_LEVEL = 3


def as_png(figure: Figure) -> bytes:
    """Draw a figure that has an opaque background, at its own size and resolution."""
    own = figure.canvas
    # The figure's own canvas remembers the text that its layout measured.
    canvas = own if isinstance(own, FigureCanvasAgg) else FigureCanvasAgg(figure)
    with rc_context(UNHINTED):
        canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())
    height, width, _ = pixels.shape
    # Each row opens with a zero, for no filter.
    rows = np.zeros((height, 1 + 3 * width), np.uint8)
    for colour in range(3):
        rows[:, 1 + colour :: 3] = pixels[..., colour]
    density = round(figure.dpi / _METRES_AN_INCH)
    chunks = (
        _chunk(b"IHDR", struct.pack(">IIBBxxx", width, height, _BITS, _RGB)),
        _chunk(b"pHYs", struct.pack(">IIB", density, density, _METRES)),
        _chunk(b"IDAT", zlib.compress(rows.data, _LEVEL)),
        _chunk(b"IEND", b""),
    )
    return _SIGNATURE + b"".join(chunks)


def _chunk(kind: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)

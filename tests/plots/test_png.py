import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from mcmcdag.plots import style
from mcmcdag.plots.png import as_png
from mcmcdag.reporting.pictures import Picture


def sketch(size=(2.37, 1.5), dpi=150, layout=None):
    figure = Figure(size, dpi, layout=layout)
    axes = figure.subplots()
    axes.imshow(np.random.default_rng(0).random((5, 7, 3)))
    axes.set_ylabel("Dose")
    return figure


def saved(figure):
    file = io.BytesIO()
    with mpl.rc_context(style.UNHINTED):
        figure.savefig(file, format="png")
    return Image.open(file)


@pytest.mark.parametrize(("size", "dpi"), [((2.37, 1.5), 150), ((1, 3), 71.3)])
def test_a_file_has_the_pixels_and_resolution_that_savefig_gives(size, dpi):
    content, expected = as_png(sketch(size, dpi)), saved(sketch(size, dpi))
    Image.open(io.BytesIO(content)).verify()
    found = Image.open(io.BytesIO(content))
    assert np.array_equal(found.convert("RGBA"), expected)
    assert found.info["dpi"] == expected.info["dpi"]


def test_a_picture_is_laid_out_as_savefig_would():
    found = Image.open(io.BytesIO(Picture(sketch(layout="constrained")).content("png")))
    assert np.array_equal(found.convert("RGBA"), saved(sketch(layout="constrained")))
    assert not np.array_equal(found.convert("RGBA"), saved(sketch()))

import io

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mcmcdag.plots import style
from mcmcdag.reporting.pictures import Picture


def sketch(layout=None):
    figure = Figure((2.37, 1.5), 150, layout=layout)
    axes = figure.subplots()
    axes.imshow(np.random.default_rng(0).random((5, 7, 3)))
    axes.set_ylabel("Dose")
    return figure


def saved(figure):
    file = io.BytesIO()
    with mpl.rc_context(style.UNHINTED):
        figure.savefig(file, format="png")
    return Image.open(file)


def test_a_picture_is_laid_out_as_savefig_would():
    found = Image.open(io.BytesIO(Picture(sketch(layout="constrained")).content("png")))
    assert np.array_equal(found.convert("RGBA"), saved(sketch(layout="constrained")))
    assert not np.array_equal(found.convert("RGBA"), saved(sketch()))

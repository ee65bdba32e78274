"""Importing the plots, which takes longer than a small run."""

import importlib

import click


def import_plots() -> None:
    """Import them, without matplotlib's help texts if this process is the command."""
    from matplotlib import artist

    context, describe = click.get_current_context(silent=True), artist.kwdoc
    if context and context.obj is not None:
        # Listing the properties of each artist, for help(), is a quarter of the import.
        artist.kwdoc = lambda artist: ""
    try:
        importlib.import_module("mcmcdag.plots")
    finally:
        artist.kwdoc = describe

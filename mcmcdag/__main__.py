"""``python -m mcmcdag`` is the ``mcmcdag`` command."""

from mcmcdag.cli import main

if __name__ == "__main__":
    main(prog_name="mcmcdag")

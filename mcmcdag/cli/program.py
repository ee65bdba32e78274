"""What every command shares: exit statuses, one-line errors and output for any terminal."""

import atexit
import gc
import io
import signal
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from mcmcdag.errors import ConvergenceWarning, InputError
from mcmcdag.interrupts import handling

INPUT_FAULT, UNTRUSTED, INTERRUPTED = 2, 3, 130
_UNCOLLECTED_SECONDS, _POLL_SECONDS = 5.0, 0.25


class UntrustedResultError(Exception):
    """A command has written all its results, but they are unconverged or unproven."""


class Program(click.Group):
    """A group of commands that raise `InputError` and `UntrustedResultError`."""

    def __init__(self, name: str, commands: Sequence[click.Command], version: str) -> None:
        super().__init__(
            name,
            commands,
            help="Sample the posterior over Bayesian-network structures.",
            epilog="Exit status: 0 for a result that can be trusted, 2 for a fault in the input, "
            "3 for a result that was written but is unconverged or unproven.",
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        )
        click.version_option(version, message="%(prog)s %(version)s")(self)

    def main(self, *args: Any, **options: Any) -> NoReturn:
        """Run a command, and exit."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        options["standalone_mode"] = False
        if not args and options.get("args") is None:
            # This process is the command, so its start counts towards --max-time.
            options["obj"] = time.process_time()
            _put_off_garbage_collection()
        try:
            # A request to terminate, as from a batch queue, is treated as Ctrl-C is.
            with (
                handling(signal.default_int_handler, lambda present: present == signal.SIG_DFL),
                warnings.catch_warnings(),
            ):
                warnings.showwarning = _show_warning
                # The commands say it in their own words.
                warnings.simplefilter("ignore", ConvergenceWarning)
                status: Any = super().main(*args, **options)
        except click.exceptions.NoArgsIsHelpError as error:
            print(error.format_message())
            status = 0
        except click.ClickException as error:
            _leave(INPUT_FAULT, f"error: {error.format_message()}")
        except (InputError, OSError) as error:
            _leave(INPUT_FAULT, f"error: {error}")
        except UntrustedResultError as error:
            _leave(UNTRUSTED, f"warning: {error}")
        except click.Abort as error:
            # Click takes the end of a file for the user's leaving a prompt.
            if isinstance(error.__cause__, EOFError):
                raise error.__cause__ from None
            _leave(INTERRUPTED, "interrupted.")
        sys.exit(status or 0)


def _put_off_garbage_collection() -> None:
    """Spare the searches among imported modules, which take a quarter of a small command's time."""

    def resume() -> None:
        # In CPU time, or a busy machine would be given more work.
        while time.process_time() < _UNCOLLECTED_SECONDS:
            time.sleep(_POLL_SECONDS)
        gc.enable()

    gc.disable()
    gc.freeze()
    threading.Thread(target=resume, daemon=True).start()
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"mcmcdag: warning: {message}", file=sys.stderr)


def _leave(status: int, message: str) -> NoReturn:
    print("mcmcdag:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)

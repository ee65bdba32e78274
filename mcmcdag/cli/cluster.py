"""Running on the local threads or on a Dask cluster."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mcmcdag.cli.options import WORKERS
from mcmcdag.errors import InputError
from mcmcdag.version import __version__

PATIENCE_SECONDS = 15


@contextmanager
def open_workers(values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield `threads`, `executor` and `progress`, as far as the user gave them."""
    workers = WORKERS.given(values)
    address = workers.pop("scheduler", None)
    if address is None:
        yield workers
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    if not address.strip():
        raise InputError("--scheduler is empty. Give an address such as tcp://HOST:8786.")
    try:
        client = Client(address, timeout=PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}: {error}. "
            "Check the address, as in tcp://HOST:8786, and that the scheduler is running."
        ) from None
    with client:
        _check_workers(client, address)
        yield workers | {"executor": client.get_executor(pure=False)}


def _check_workers(client: Any, address: str) -> None:
    try:
        client.wait_for_workers(1, timeout=PATIENCE_SECONDS)
    except TimeoutError:
        raise InputError(f"The Dask scheduler at {address} has no workers. Start one.") from None
    for worker, version in client.run(_version, on_error="return").items():
        if version != __version__:
            raise InputError(
                f"The Dask worker {worker} needs mcmcdag {__version__}, but answers {version!r}."
            )


def _version() -> str:
    return __version__

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import mcmcdag as md

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    if os.name != "posix":
        pytest.skip("these faults are made with POSIX signals and limits")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def table():
    return md.datasets.asia(400)[["smoke", "lung", "bronc", "dysp"]]


@pytest.fixture(scope="session")
def cache(table):
    return md.score_cache(table, score="bdeu")


@pytest.fixture(scope="session")
def post(cache):
    return md.sample(cache, seed=1)


@pytest.fixture
def file_size_limit():
    """Make the system refuse to write past a size, as it does on a full disk."""
    import resource

    @contextmanager
    def limited(size):
        soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))

    return limited


@pytest.fixture
def child():
    """Start Python on a program, in a process group that ends with the test."""
    started = []

    def start(program, *arguments, **environment):
        # A test run in the background inherits an ignored SIGINT.
        opening = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        process = subprocess.Popen(
            [sys.executable, "-c", opening + textwrap.dedent(program), *arguments],
            env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process, suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def contents():
    """Read every file under a folder, hidden or not. A folder counts as None."""
    return lambda folder=".": {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in Path(folder).rglob("*")
    }

import pytest

import mcmcdag as md


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Load text or bytes from a file whose name says nothing."""
    path = tmp_path_factory.mktemp("formats") / "model.txt"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return md.load(path)

    return read

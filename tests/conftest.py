import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline, since a first call may compile.
settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data and reference values."""
    folder = Path(os.environ.get("MCMCDAG_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "reference").is_dir():
        pytest.skip("the outside data are not at ../shared or $MCMCDAG_SHARED")
    return folder

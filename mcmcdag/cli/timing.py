"""Making --max-time hold for a whole command, from its start to its last file."""

import math
from contextlib import AbstractContextManager

import click

from mcmcdag.deadline import Deadline, seconds_left, time_limit

PICTURE_SECONDS = 1.0
# Under a limit too short for both, the work is worth more than ending on time.
_MOST_FOR_WRITING = 0.7


def command_limit(max_time: float | None) -> AbstractContextManager[Deadline]:
    """Limit the command if the user asked, counting the time that Python took to start."""
    return time_limit(max_time or math.inf, less=click.get_current_context().obj or 0.0)


def leaving_time(seconds: float) -> AbstractContextManager[Deadline]:
    """End the block so that `seconds` of the command's limit are left for writing."""
    return time_limit(math.inf, less=max(min(seconds, _MOST_FOR_WRITING * seconds_left()), 0))

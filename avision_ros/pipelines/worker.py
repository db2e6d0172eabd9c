"""The background thread on which a live pipeline runs its detector."""

import os
from concurrent.futures import ThreadPoolExecutor

_NICENESS = 5  # Frames take precedence over detections.


def create_background_executor() -> ThreadPoolExecutor:
    """Return an executor with one thread at a low scheduling priority."""
    return ThreadPoolExecutor(1, "detector", os.nice, (_NICENESS,))

"""The only use of Ray's private parts: making Ray read its environment variables again.

Ray reads some of them once, as it is imported, and has no public way to set them later. But the user's program may have
imported Ray before the search. Where these functions do not work they do nothing, and `session` then refuses to go on:
it checks the result through the public API.
"""

import importlib
import sys
from contextlib import suppress


def reread_settings() -> None:
    """Among them are whether to stay on loopback, and whether to build an environment under `uv run`."""
    if constants := sys.modules.get("ray._private.ray_constants"):
        importlib.reload(constants)


def reread_authentication() -> None:
    """Call it only while Ray is not connected: a thread of Ray's that finds no token aborts the process."""
    if compiled := sys.modules.get("ray._raylet"):
        with suppress(AttributeError, TypeError):
            compiled.Config.initialize("")
            compiled.AuthenticationTokenLoader.instance().reset_cache()

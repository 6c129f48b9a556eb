"""Lets a process fork while its other threads compile or call.

The child has none of those threads, so it must inherit no lock that they hold, and no end of a
pipe that they are about to close.
"""

import os
import threading
from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")

# A fork waits for whoever holds this.
NO_FORK = threading.RLock()
os.register_at_fork(
    before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=NO_FORK.release
)


class lazy(cached_property[T]):
    """Takes no lock. If threads race to make the value, they all get the one that is made first."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))

"""What a query's result and a bucket's files share: they are fetched once, into working files."""

import weakref
from contextlib import ExitStack
from pathlib import Path

from journeys.io.scratch import temporary_folder


class Remote:
    """A table that is not in local files. Each reading of it gives the same rows."""

    def _working_folder(self) -> Path:
        """A new one, which is removed with this object, or else as Python exits."""
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        return stack.enter_context(temporary_folder())

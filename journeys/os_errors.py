"""What the operating system refused, in words, whichever library's exception carries it."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from journeys.errors import InputError

_MAKE_ROOM = "Make room on that disk and in TMPDIR, and run it again."
_CURES = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _MAKE_ROOM),
    **dict.fromkeys(
        (errno.EACCES, errno.EPERM, errno.EROFS), "Check your rights there, or choose another path."
    ),
    errno.EMFILE: "Raise the limit with `ulimit -n`, and run it again.",
    errno.ENOMEM: "Free some memory, and run it again.",
}
# Rust's libraries, such as safetensors, and torch's writer keep the error only as text.
_AS_TEXT = re.compile(r"(?:\(os error|\(Os \{ code:|\[[Ee]rrno) (\d+)")
_TORCH_WRITE = re.compile(r"PytorchStreamWriter failed|inline_container.*unexpected pos")


def explain_os_error(error: BaseException, place: object = None) -> str | None:
    """None where it is no such error. `place` stands in where the error names no file."""
    if not (found := _os_error_in(error)):
        return None
    reason = os.strerror(found.errno) if found.errno and found.errno > 0 else str(found)
    where = f"{place}: " if (place := found.filename or place) else ""
    cure = _CURES.get(found.errno or 0, "Check the path and its disk, and run it again.")
    return f"{where}{reason}. {cure}"


@contextmanager
def os_errors_at(place: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or not (message := explain_os_error(error, place)):
            raise
        raise InputError(message) from None


def _os_error_in(error: BaseException | None) -> OSError | None:
    if error is None or isinstance(error, OSError):
        return error
    if isinstance(error, MemoryError):
        return OSError(errno.ENOMEM, "")
    if number := _AS_TEXT.search(str(error)):
        return OSError(int(number[1]), "")
    behind = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if not (found := _os_error_in(behind)) and _TORCH_WRITE.search(str(error)):
        return OSError("A file could not be written")
    return found

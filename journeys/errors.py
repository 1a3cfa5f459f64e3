"""The error that users can cure, and the words that its messages share."""

import difflib
import functools
import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
_PASSWORD = re.compile(r"(://?[^\s:/@]*:)[^\s/]*@")  # a Path keeps only one of the slashes


class InputError(ValueError):
    """Bad input. The message names the place and the cure, and commands exit with 2."""

    def __init__(self, message: str) -> None:
        super().__init__(_without_passwords(message))


class PartialFailure(InputError):
    """Work began, and some of it needs another run or a look.

    Attributes:
        result: What was done, and what was not.
        exit_code: The command's.
    """

    def __init__(self, message: str, result: Any = None, exit_code: int = 2) -> None:
        super().__init__(message)
        self.result, self.exit_code = result, exit_code


class JourneysWarning(UserWarning):
    """What a command would print as a note: the work was done, but something deserves a look."""


def naming_arguments(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Messages are written for the command line. From this function, `--out` reads `out=`."""

    @functools.wraps(function)
    def called(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        try:
            return function(*arguments, **keywords)
        except InputError as error:
            message = str(error)
            for name in inspect.signature(function).parameters:
                flag = rf"(?<!\S)(`?)--{name.replace('_', '-')}\1(?![\w-])"
                message = re.sub(flag, f"`{name}=`", message)
            error.args = (message,)
            raise

    return called


@contextmanager
def errors_in(source: object) -> Iterator[None]:
    """Names the file, for errors from code that knows only the key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, safe to print: control characters are escaped and long text is cut."""
    text = _without_passwords(str(value))
    return repr(text if len(text) <= limit else text[:limit] + "...")


def _without_passwords(text: str) -> str:
    """A database's URL may have been put anywhere by a slip, and a message repeats what it got."""
    return _PASSWORD.sub(r"\1***@", text)


def listed(names: Iterable[object], limit: int = 12) -> str:
    return joined(map(quoted, names), limit)


def joined(texts: Iterable[str], limit: int = 12) -> str:
    """Of texts that are safe to print already."""
    shown = list(texts)
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them where none is near."""
    known = list(known)
    nearest = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {quoted(nearest[0])}?" if nearest else f"The choices are {listed(known)}."


def between(low: float, high: float) -> str:
    return f"95% interval {amount(low, '+')} to {amount(high, '+')}"


def over(decisions: int) -> str:
    return f"over the next {decisions} decisions" if decisions > 1 else "until the next decision"


def amount(value: float | None, sign: str = "") -> str:
    """Money to two decimals, and a small rate to more. With `sign="+"`, a gain shows its plus."""
    if value is None:
        return ""
    if abs(value) >= 1e12:
        return f"{value:{sign}.2g}"
    digits = 2 if abs(value) >= 0.1 or abs(value) < 1e-7 else 1 - math.floor(math.log10(abs(value)))
    digits += digits > 3
    return f"{value:{sign}z,.{digits}f}"

"""Reads a .sql file, and refuses one that is not a query."""

import codecs
import re
from pathlib import Path

from journeys.errors import InputError

MAX_BYTES = 10_000_000
_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE", "FROM")
_TOKEN = re.compile(
    r"""(?:--|^\#)[^\n]* | /\*.*?(?:\*/|\Z) | '[^']*'? | "[^"]*"? | `[^`]*`? | \.\w+ | (\w+|;)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def read_statement(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            content = opened.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"{file} is over 10 MB, too large for a query. Give one SELECT.")
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        sql = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise InputError(
            f"{file}: {error.strerror}. Check the path; in a config it starts at the config's "
            "folder."
        ) from None
    except UnicodeError:
        sql = "\0"
    if "\0" in sql:  # a driver would run the query up to there
        raise InputError(f"{file} is not UTF-8 text. Save the query as UTF-8.")
    sql = re.sub(r"\r\n?", "\n", sql)  # to SQLite, a comment goes on past a lone \r
    if (first := next(iter(words_of(sql)), None)) not in _QUERIES:
        found = f"starts with {first[:20]}" if first else "is empty"
        raise InputError(f"{file} {found}, and only a query is run. Give one SELECT.")
    return sql


def words_of(sql: str) -> list[str]:
    """In capitals, with each semicolon, and without comments, texts and quoted names."""
    return [word.upper() for word in _TOKEN.findall(sql) if word]

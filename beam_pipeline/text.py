"""Users' names and our numbers, as they are shown."""

import hashlib
import re
import signal
import unicodedata

_LIKE_AN_ESCAPE = re.compile(r"\\(?=x5c|x[89a-f][0-9a-f])")


def valid_utf8(name: str) -> str:
    """Spells the bytes of a file name that are not UTF-8 as \\xNN."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def stored_name(name: str) -> str:
    """Like `valid_utf8`, but different names stay different: a backslash that would read as an escape is \\x5c."""
    return valid_utf8(_LIKE_AN_ESCAPE.sub(r"\\x5c", name) if "\\" in name else name)


def printable(text: str) -> str:
    """Escapes control characters and direction overrides, which could drive a terminal or reorder a line."""
    return "".join(char.encode("unicode_escape").decode() if _is_control(char) else char for char in valid_utf8(text))


def _is_control(char: str) -> bool:
    overrides = "\u202a" <= char <= "\u202e" or "\u2066" <= char <= "\u2069"
    return overrides or unicodedata.category(char) in ("Cc", "Zl", "Zp")


def quoted(name: str) -> str:
    return f"'{printable(name)}'"


def some(names: list[str], limit: int = 3, total: int | None = None) -> str:
    """`total` is their number, where `names` has only the first of them."""
    more = (total or len(names)) - limit
    rest = f" and {more:,} more" if more > 0 else ""
    return ", ".join(map(quoted, names[:limit])) + rest


def counted(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith(("s", "x")) else "s")
    return f"{number:,} {noun if number == 1 else plural}"


def number(value: float | None) -> str:
    return "none" if value is None else f"{value:.7g}"


def how_it_ended(status: int) -> str:
    """Of a process, whose status is negative for a signal."""
    return f"was ended by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"


def byte_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def stable_hash(text: str) -> int:
    """63 bits that are the same in every process and release."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogateescape"), digest_size=8).digest()) >> 1

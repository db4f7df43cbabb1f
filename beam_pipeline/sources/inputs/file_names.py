"""What a file is, as far as its name tells."""

import re

THE_INPUT = "."  # the stored name of the input itself

_SYSTEM_NAMES = frozenset(
    {"__macosx", "@eadir", "#recycle", "@recycle", "$recycle.bin", "system volume information", "lost+found"}
    | {"__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"}
)
_ARCHIVE_ENDING = re.compile(
    r"\.(?:(?:zip|7z|rar|tar|tgz|tbz2?|txz|tzst|tar\.(?:gz|bz2|xz|zst))(?:\.0*1)?|parquet|pq)$", re.IGNORECASE
)


def ignored_name(name: str) -> str | None:
    """The reason, if a file or folder of this name is never input."""
    if name.startswith("."):
        return "hidden"
    return "system" if name.lower() in _SYSTEM_NAMES else None


def is_clutter(path: str) -> bool:
    return any(map(ignored_name, path.split("/")))


def is_archive(path: str) -> bool:
    """Parquet counts, since it may hold images. So do the kinds that are not read, which must not be overlooked."""
    return bool(_ARCHIVE_ENDING.search(path))


def is_parquet(path: str) -> bool:
    return path.lower().endswith((".parquet", ".pq"))


def archive_stem(path: str) -> str:
    """cats for in/cats.tar.gz."""
    return _ARCHIVE_ENDING.sub("", path.rpartition("/")[2])


def archive_around(url: str) -> tuple[str, str]:
    """in/x.zip and a/b, for in/x.zip/a/b. The first is empty if no part is named like an archive."""
    parts = url.split("/")
    end = max((at for at, part in enumerate(parts, 1) if is_archive(part)), default=0)
    return "/".join(parts[:end]), "/".join(parts[end:])


def is_outside(name: str) -> bool:
    """For a stored name, which is relative if it lies in the input."""
    return "://" in name or name.startswith("/")

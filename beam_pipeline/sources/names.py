"""Paths as tables, annotations and caption files spell them, reduced to what can be compared."""

import re
import unicodedata

from beam_pipeline.format.samples import IMAGE_SUFFIXES, stable_hash
from beam_pipeline.settings import SPLIT_SPELLINGS


def comparable(path: str) -> str:
    """Windows writes backslashes, and macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", path).replace("\\", "/")


def stem(path: str) -> str:
    """Without its last extension, if that is an image's. So the id 22.05 stays whole."""
    base, dot, ending = path.rpartition(".")
    return base if dot and f".{ending.lower()}" in IMAGE_SUFFIXES else path


def splits_in(name: str) -> set[str]:
    """Those that are words of a file's or folder's name, as val is of instances_val2017.json."""
    return {SPLIT_SPELLINGS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_SPELLINGS}


def name_hash(path: str) -> int:
    """The same for an image and for every value that could name it. `path` is comparable."""
    name = path.rpartition("/")[2]
    while "." in name and (shorter := stem(name)) != name:  # 1.jpg may be the id of 1.jpg.png
        name = shorter
    return stable_hash(name if name.isascii() else ascii(name))

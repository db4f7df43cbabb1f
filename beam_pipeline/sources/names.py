"""Paths as tables, annotations and caption files spell them, reduced to what can be compared."""

import functools
import re
import unicodedata

from beam_pipeline.format.samples import IMAGE_SUFFIXES
from beam_pipeline.options.split_names import SPLIT_SPELLINGS
from beam_pipeline.text import stable_hash

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_WHOLE_NUMBER = re.compile(r"(0|-?[1-9][0-9]*)(?:\.0+|,00?)")  # 1,000 may be a thousand


def comparable(path: str) -> str:
    """Windows writes backslashes, and macOS may store an accent apart from its letter."""
    return unicodedata.normalize("NFC", path).replace("\\", "/")


def stem(path: str) -> str:
    """Without its last extension, if that is an image's. So the id 22.05 stays whole."""
    base, dot, ending = path.rpartition(".")
    return base if dot and f".{ending.lower()}" in IMAGE_SUFFIXES else path


def plain_label(cell: str) -> str:
    """pandas and spreadsheets write the class 1 as 1.0. Any other spelling, as of 007 or 1.10, is a name of its own."""
    return found[1] if (found := _WHOLE_NUMBER.fullmatch(cell)) else cell


@functools.lru_cache(maxsize=4096)
def words_in(name: str) -> frozenset[str]:
    """In lower case. JPEGImages has two, and train2017 one."""
    return frozenset(word.lower() for word in _WORD.findall(name))


def splits_in(name: str) -> set[str]:
    """Those that are words of a file's or folder's name, as val is of instances_val2017.json."""
    return {SPLIT_SPELLINGS[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_SPELLINGS}


def bare_stem(path: str) -> str:
    """Without any image's extension at its end, since 1.jpg may be the id of 1.jpg.png."""
    while "." in path and (shorter := stem(path)) != path:
        path = shorter
    return path


def name_hash(path: str) -> int:
    """The same for an image and for every value that could name it. `path` is comparable."""
    name = bare_stem(path.rpartition("/")[2])
    return stable_hash(name if name.isascii() else ascii(name))

"""Parsing users' JSON into typed values."""

import codecs
import re
from typing import TypeVar

import msgspec

from beam_pipeline.sources.annotations.objects import BadAnnotation
from beam_pipeline.text import printable

T = TypeVar("T")
# Python's json module writes these for a float, though JSON has no such words. Text is matched so as to skip it.
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]++|\\.)*+")|NaN|-?Infinity')


def decoded_json(data: bytes, kind: type[T]) -> T:
    """Numbers may be written as text, and NaN is null. Raises BadAnnotation, or msgspec's ValidationError."""
    start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    try:
        return msgspec.json.decode(memoryview(data)[start:], type=kind, strict=False)
    except msgspec.ValidationError:
        raise
    except UnicodeDecodeError:
        raise BadAnnotation("is not UTF-8. Save it in that encoding") from None
    except (msgspec.DecodeError, RecursionError) as error:
        # Only now, since run lengths hold "NaN" by chance, and the search takes seconds in a large file.
        if (mended := _TEXT_OR_NAN.sub(lambda found: found[1] or b"null", data)) != data:
            return decoded_json(mended, kind)
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = data.count(b"\n", 0, start + int(byte[1]) if byte else len(data.rstrip())) + 1
        raise BadAnnotation(f"is not valid JSON in UTF-8, at line {line}: {printable(str(error))}") from None

"""From the bytes of a user's text file to its text.

A byte order mark decides the encoding, and else the one that is given. None is guessed, since a wrong guess turns
labels into other valid text.
"""

import codecs
import io
from collections.abc import Iterable, Iterator

from beam_pipeline.options.settings import UTF8

LONGEST_LINE = 16 << 20  # characters. A column that is not used may hold a mask, as text


class BadText(Exception):
    """Its text follows the file's name in a sentence."""

    def __init__(self, predicate: str, may_be_another_encoding: bool = True) -> None:
        super().__init__(predicate)
        self.may_be_another_encoding = may_be_another_encoding

    @property
    def with_advice(self) -> str:
        """For the files that --text-encoding applies to."""
        advice = ". Save it as UTF-8, or name its encoding, as in --text-encoding windows-1252"
        return f"{self}{advice * self.may_be_another_encoding}"


def decoded(chunks: Iterable[bytes], encoding: str = UTF8) -> Iterator[str]:
    """In pieces, with every line end as "\\n". Raises BadText."""
    import webencodings  # not at the top: the package must load without the build's libraries, for the reader

    line, newlines = 1, io.IncrementalNewlineDecoder(None, translate=True)
    try:
        pieces, _ = webencodings.iter_decode(chunks, webencodings.Encoding(encoding, codecs.lookup(encoding)), "strict")
        for piece in map(newlines.decode, pieces):
            if (at := piece.find("\0")) >= 0:
                line += piece.count("\n", 0, at)
                raise BadText(
                    f"has a NUL byte at line {line}. Either it was not written to its end, so copy it again, or it is "
                    "UTF-16 with no byte order mark, so save it as UTF-8",
                    may_be_another_encoding=False,
                )
            line += piece.count("\n")
            yield piece
    except UnicodeDecodeError as error:
        line += newlines.decode(error.object[: error.start].decode(error.encoding, "replace"), final=True).count("\n")
        name = "UTF-16" if error.encoding.startswith("utf-16") else encoding.upper()
        near = error.object[max(0, error.start - 20) : error.end + 20]
        raise BadText(f"is not {name}, at line {line}: {near!r}") from None
    except UnicodeError:  # Python's utf-16 and utf-32 leave the order of the bytes to the mark
        raise BadText(f"has no byte order mark. Give --text-encoding {encoding}-le, or {encoding}-be", False) from None
    yield newlines.decode("", final=True)


def text_in(data: bytes, encoding: str = UTF8) -> str:
    return "".join(decoded([data], encoding))


def lines_in(pieces: Iterable[str]) -> Iterator[str]:
    """Each with its line end, which the last may lack. Raises BadText before a long line has filled the memory."""
    number, begun = 1, ""
    for piece in pieces:
        if len(begun) + len(piece.partition("\n")[0]) > LONGEST_LINE:
            raise BadText(
                f"has over {LONGEST_LINE:,} characters in line {number}, which is the limit. Check that its rows end "
                "in line breaks",
                may_be_another_encoding=False,
            )
        whole, end, begun = (begun + piece).rpartition("\n")
        number += piece.count("\n")
        yield from io.StringIO(whole + end)
    if begun:
        yield begun

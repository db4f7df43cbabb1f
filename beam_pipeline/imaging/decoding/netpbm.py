"""PGM, PPM and PAM files. Pillow reads no PAM, drops the depth of colour, and takes seconds over an unusual range."""

import re
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

_HEADER_BYTES = 16 << 10
_COMMENT = rb"#[^\r\n]*+"
_NUMBER = rb"(?:\s|%b)++(\d{1,9}+)" % _COMMENT
_PNM_HEADER = re.compile(rb"P\d%b(?:%b)?\s" % (_NUMBER * 3, _COMMENT))
_PAM_KINDS = re.compile(rb"|(BLACKANDWHITE|GRAYSCALE|RGB)(_ALPHA)?")


class Netpbm(NamedTuple):
    offset: int
    width: int
    height: int
    white: int
    channels: int  # grey or RGB, then perhaps alpha
    is_text: bool
    has_crlf: bool  # the header ends with CR LF, though the format has the pixels start after one byte

    def samples(self, data: bytes) -> NDArray[np.integer]:
        """[height, width, channels]"""
        count = self.height * self.width * self.channels
        values: NDArray[np.integer]
        if self.is_text:
            text = re.sub(_COMMENT, b"", data[self.offset :]).partition(b"P")[0].strip()  # another image may follow
            values = np.fromstring(text, np.int32, sep=" ")
        else:
            kind = np.dtype(">u2" if self.white > 255 else "u1")
            spare = len(data) - self.offset - count * kind.itemsize
            if self.has_crlf and spare > len(b"\n\r\n"):
                raise ValueError("It was saved as text, which added line ends among the pixels")
            start = self.offset + (self.has_crlf and spare > 0)
            values = np.frombuffer(data, kind, min(count, (len(data) - start) // kind.itemsize), start)
        if len(values) < count:
            raise EOFError("image file is truncated")
        if values[:count].min() < 0 or values[:count].max() > self.white:
            raise ValueError(f"A value lies outside the header's range of 0 to {self.white}")
        return values[:count].reshape(self.height, self.width, self.channels)


def read_netpbm(stream: BinaryIO) -> Netpbm | None:
    """None for a black-and-white PBM, which Pillow reads well."""
    stream.seek(0)
    head = stream.read(_HEADER_BYTES)
    if head[:2] in (b"P1", b"P4"):
        return None
    if head[:2] == b"P7":
        found = _read_pam(head)
    elif match := _PNM_HEADER.match(head):
        width, height, white = map(int, match.groups())
        channels, has_crlf = 3 if head[1:2] in b"36" else 1, head.startswith(b"\r\n", match.end() - 1)
        found = Netpbm(match.end(), width, height, white, channels, head[1:2] in b"23", has_crlf)
    else:
        raise ValueError("The header has no width, height and greatest value")
    if not 0 < found.white < 2**16:
        raise ValueError(f"The header's greatest value is {found.white}")
    return found


def _read_pam(head: bytes) -> Netpbm:
    if not (end := re.search(rb"\nENDHDR\r?\n", head)):
        raise ValueError("The header has no end")
    fields = dict(re.findall(rb"^\s*([A-Z]+)[ \t]+(\S+)", head[: end.start()], re.MULTILINE))
    width, height, white, channels = (int(fields[name]) for name in (b"WIDTH", b"HEIGHT", b"MAXVAL", b"DEPTH"))
    if not _PAM_KINDS.fullmatch(fields.get(b"TUPLTYPE", b"")) or not 1 <= channels <= 4:
        raise ValueError("The channels are neither grey nor RGB")
    return Netpbm(end.end(), width, height, white, channels, is_text=False, has_crlf=False)

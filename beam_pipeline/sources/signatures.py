"""Telling image formats apart by their first bytes."""

import re
import struct

SIGNATURE_BYTES = 64
_STARTS = {
    "jpeg": (b"\xff\xd8\xff",),
    "png": (b"\x89PNG\r\n\x1a\n",),
    "gif": (b"GIF87a", b"GIF89a"),
    "tiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
}
_BRANDS = {"avif": {b"avif", b"avis"}, "heic": {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx"}}
_BMP_HEADER_SIZES = {struct.pack("<I", size) for size in (12, 40, 52, 56, 64, 108, 124)}
_NETPBM = re.compile(rb"P[1-6]\s*(#|\s\d)|P7\s+(#|WIDTH|HEIGHT|DEPTH|MAXVAL|TUPLTYPE)")


def sniff(head: bytes) -> str | None:
    for name, starts in _STARTS.items():
        if head.startswith(starts):
            return name
    if head[:2] == b"BM" and head[14:18] in _BMP_HEADER_SIZES:
        return "bmp"
    if head[:4] == b"RIFF" and head[8:12] == b"WEBP":
        return "webp"
    if head[4:8] == b"ftyp":
        brands = {head[at : at + 4] for at in range(8, min(int.from_bytes(head[:4]), SIGNATURE_BYTES), 4)}
        return next((name for name, known in _BRANDS.items() if brands & known), None)
    return "netpbm" if _NETPBM.match(head) else None


def suffix_for(data: bytes) -> str:
    """For what is meant to be an image. If it is none, .jpg gets it rejected, and not passed over."""
    name = sniff(data[:SIGNATURE_BYTES]) or "jpeg"
    return {"jpeg": ".jpg", "netpbm": ".pnm"}.get(name, f".{name}")

"""BMP files that place their colours by bit masks. Pillow knows only a few of the possible masks."""

import struct
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image

_BITFIELDS = 3


class Bitfields(NamedTuple):
    offset: int
    height: int
    width: int
    bottom_up: bool
    bits: int
    masks: tuple[int, ...]  # red, green, blue and perhaps alpha

    def decode(self, data: bytes) -> Image.Image:
        stride = (self.width * self.bits + 31) // 32 * 4
        if len(data) < self.offset + stride * self.height:
            raise EOFError("image file is truncated")
        rows = np.frombuffer(data, f"<u{self.bits // 8}", stride * self.height * 8 // self.bits, self.offset)
        pixels = rows.reshape(self.height, -1)[:: -1 if self.bottom_up else 1, : self.width]
        channels = [np.rint((pixels & mask) * np.float32(255 / mask)).astype(np.uint8) for mask in self.masks]
        if len(channels) == 4 and not channels[3].any():  # an alpha of all zeros is unused, as browsers have it
            channels.pop()
        return Image.fromarray(np.dstack(channels))


def read_bitfields(stream: BinaryIO) -> Bitfields | None:
    stream.seek(0)
    head = stream.read(70).ljust(70, b"\0")
    offset, header_size, width, height, _, bits, compression = struct.unpack_from("<IIiiHHI", head, 10)
    if header_size < 40 or compression != _BITFIELDS or bits not in (16, 32):
        return None
    red, green, blue, alpha = struct.unpack_from("<4I", head, 54)
    if not (red and green and blue) or width < 1 or height == 0:
        return None
    masks = (red, green, blue, alpha) if alpha and header_size >= 56 else (red, green, blue)
    return Bitfields(offset, abs(height), width, height > 0, bits, masks)

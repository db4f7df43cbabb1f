"""How repaired images travel into the TensorFlow graph, whose one input is a string of bytes."""

# Binary PPM with padded numbers, so that the graph finds each part at a fixed place.
# 64 bytes keep the pixels aligned, which lets TensorFlow slice them without a copy.
RAW_HEADER_BYTES = 64
RAW_HEIGHT_AT, RAW_WIDTH_AT, RAW_DIGITS = 31, 3, 27


def raw_rgb(height: int, width: int, pixels: bytes) -> bytes:
    return b"P6 %27d %27d  255\n" % (width, height) + pixels


def oriented(data: bytes, orientation: int) -> bytes:
    """A first byte of 2 to 8, with which no image format starts, is the EXIF orientation of what follows."""
    return data if orientation == 1 else bytes([orientation]) + data

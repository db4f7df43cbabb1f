"""How repaired images travel into the TensorFlow graph, whose one input is a string of bytes."""

# Binary PPM with padded numbers, so that the graph finds each part at a fixed place. Its comment has the
# source's size, of which the pixels may be a reduction. 64 bytes keep the pixels aligned, to be sliced without a copy.
RAW_HEADER_BYTES = 64
RAW_DIGITS = 12
RAW_SIDES_AT = [4, 17, 43, 30]  # the source's height and width, then the pixels'
RAW_START, RAW_END = b"P6 #", b"     255\n"
RAW_END_AT = RAW_HEADER_BYTES - len(RAW_END)
RAW_BEFORE_NUMBERS = [RAW_START, b" ", b"\n", b" "]


def raw_rgb(source_size: tuple[int, int], height: int, width: int, pixels: bytes) -> bytes:
    numbers = zip(RAW_BEFORE_NUMBERS, (*source_size, width, height), strict=True)
    return b"".join([*(b"%b%*d" % (before, RAW_DIGITS, number) for before, number in numbers), RAW_END, pixels])


def oriented(data: bytes, orientation: int) -> bytes:
    """A first byte of 1 to 8, with which no image format starts, is the EXIF orientation of what follows."""
    return data if orientation == 1 else bytes([orientation]) + data

"""Files as people really have them, each with the pixels that a viewer shows or the reason that it is refused."""

import struct
import zlib

import numpy as np
import pillow_heif
from kit import encoded, picture
from PIL import Image, ImageCms

pillow_heif.register_heif_opener()
UPRIGHT = picture(40, 56, seed=1)
PIXELS = np.asarray(UPRIGHT)
GREY = np.asarray(UPRIGHT.convert("L").convert("RGB"))
# How a camera stores an upright picture under each EXIF orientation.
STORED_AS = {
    2: Image.FLIP_LEFT_RIGHT,
    3: Image.ROTATE_180,
    4: Image.FLIP_TOP_BOTTOM,
    5: Image.TRANSPOSE,
    6: Image.ROTATE_90,
    7: Image.TRANSVERSE,
    8: Image.ROTATE_270,
}


def exif(orientation):
    block = Image.Exif()
    block[0x0112] = orientation
    return block.tobytes()


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(height, width, bits, colour_type, rows):
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", zlib.compress(rows)) + png_chunk(b"IEND", b"")


def deep_png(values):
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    return png(*values.shape[:2], 16, [0, 4, 2, 6][values.shape[2] - 1], rows)


def with_chunks(data, before=b"", after=b""):
    """A PNG with more chunks before and after its pixels."""
    return data[:33] + before + data[33:-12] + after + data[-12:]


def text_chunk(size):
    return png_chunk(b"zTXt", b"Raw profile type xmp\0\0" + zlib.compress(b" " * size))


def netpbm(kind, values, white=255, line_end=b"\n"):
    height, width, channels = values.shape
    lines = [b"P%d" % kind, b"# CREATOR: a scanner 1.1", b"%d %d" % (width, height), b"%d" % white]
    if kind == 7:
        fields = {b"WIDTH": width, b"HEIGHT": height, b"DEPTH": channels, b"MAXVAL": white}
        name = [b"GRAYSCALE", b"GRAYSCALE_ALPHA", b"RGB", b"RGB_ALPHA"][channels - 1]
        lines[2:] = [*(b"%b %d" % field for field in fields.items()), b"TUPLTYPE " + name, b"ENDHDR"]
    if kind in (2, 3):
        return line_end.join([*lines, *(b" ".join(b"%3d" % value for value in row.ravel()) for row in values), b""])
    return line_end.join([*lines, values.astype(">u2" if white > 255 else "u1").tobytes()])


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


def bitfields_bmp():
    packed = PIXELS.astype("<u4")[::-1] @ np.array([1 << 24, 1 << 4, 1 << 16], "<u4")
    info = struct.pack("<IiiHHI20xIII", 40, 56, 40, 1, 32, 3, 0xFF << 24, 0xFF << 4, 0xFF << 16)
    return b"BM" + struct.pack("<I4xI", 0, 66) + info + packed.astype("<u4").tobytes()


def frames():
    return {"save_all": True, "append_images": [picture(40, 56, seed=2)]}


def good():
    """name: (bytes, pixels, is lossy, repairs)"""
    jpeg, fine = encoded(UPRIGHT, "JPEG", quality=98), {"quality": 98}
    deep_grey = Image.fromarray(GREY[..., 0].astype(np.uint16) * 257)
    plain_png, deep, ink = encoded(UPRIGHT, "PNG"), PIXELS.astype(np.uint16) * 257, UPRIGHT.convert("1")
    history = png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b"<li/>" * 10**6))
    ink_text = b"P1\n56 40\n" + b"\n".join(b"".join(b"%d" % (not dot) for dot in row) for row in np.asarray(ink))
    alpha = np.repeat([[0] * 20 + [128] * 16 + [255] * 20], 40, 0).astype(np.uint8)[..., None]
    veiled = Image.fromarray(np.dstack([PIXELS, alpha]))
    on_white = np.rint(PIXELS * (alpha / 255) + 255 - alpha)
    palette, opaque = UPRIGHT.quantize(64), encoded(UPRIGHT.convert("RGBA"), "PNG")
    keyed = np.where(np.asarray(palette)[..., None] == 0, 255, palette.convert("RGB"))
    files = {
        "plain.jpg": (jpeg, PIXELS, True, []),
        "UPPER.JPG": (encoded(UPRIGHT, "JPEG", quality=97), PIXELS, True, []),
        "no_extension": (encoded(UPRIGHT, "JPEG", quality=96), PIXELS, True, []),
        "really_png.jpg": (encoded(UPRIGHT, "PNG"), PIXELS, False, []),
        "really_webp.txt": (encoded(UPRIGHT, "WEBP", lossless=True), PIXELS, False, []),
        "progressive.jpg": (encoded(UPRIGHT, "JPEG", progressive=True, **fine), PIXELS, True, []),
        "grey.jpg": (encoded(UPRIGHT.convert("L"), "JPEG", **fine), GREY, True, []),
        "cmyk.jpg": (encoded(UPRIGHT.convert("CMYK"), "JPEG", **fine), PIXELS, True, ["color_space"]),
        "trailer.jpg": (jpeg + b"a video follows" * 9, PIXELS, True, []),
        "no_end_marker.jpg": (jpeg[:-2], PIXELS, True, ["lenient_decode"]),
        "pair.mpo": (encoded(UPRIGHT, "MPO", **frames(), **fine), PIXELS, True, ["first_frame"]),
        "invalid_orientation.jpg": (encoded(UPRIGHT, "JPEG", exif=exif(9), **fine), PIXELS, True, []),
        "broken_exif.jpg": (encoded(UPRIGHT, "JPEG", exif=b"Exif\0\0II*\0\xff", **fine), PIXELS, True, []),
        "profile.png": (encoded(UPRIGHT, "PNG", icc_profile=swapped_profile()), PIXELS, False, []),
        "grey16.png": (encoded(deep_grey, "PNG"), GREY, False, ["bit_depth"]),
        "grey16.tif": (encoded(deep_grey, "TIFF"), GREY, False, ["bit_depth"]),
        "rgb16.png": (deep_png(deep), PIXELS, False, ["bit_depth"]),
        "float.tif": (encoded(Image.fromarray(GREY[..., 0] / np.float32(255)), "TIFF"), GREY, False, ["bit_depth"]),
        "alpha.png": (encoded(veiled, "PNG"), on_white, False, ["transparency"]),
        "alpha.webp": (encoded(veiled, "WEBP", lossless=True), on_white, False, ["transparency"]),
        "opaque_alpha.png": (opaque, PIXELS, False, []),
        "bad_checksum.png": (opaque[:-13] + bytes([opaque[-13] ^ 1]) + opaque[-12:], PIXELS, False, []),
        "palette.png": (encoded(palette, "PNG"), palette.convert("RGB"), False, []),
        "keyed.gif": (encoded(palette, "GIF", transparency=0), keyed, False, ["transparency"]),
        "moving.gif": (encoded(palette, "GIF", **frames()), palette.convert("RGB"), False, ["first_frame"]),
        "moving.png": (encoded(UPRIGHT, "PNG", **frames()), PIXELS, False, ["first_frame"]),
        "pages.tiff": (encoded(UPRIGHT, "TIFF", **frames()), PIXELS, False, ["first_frame"]),
        "plain.bmp": (encoded(UPRIGHT, "BMP"), PIXELS, False, []),
        "bitfields.bmp": (bitfields_bmp(), PIXELS, False, []),
        "lossy.webp": (encoded(UPRIGHT, "WEBP", **fine), PIXELS, True, []),
        "plain.avif": (encoded(UPRIGHT, "AVIF", **fine), PIXELS, True, []),
        "plain.heic": (encoded(UPRIGHT, "HEIF", **fine), PIXELS, True, []),
        "long_text.png": (with_chunks(plain_png, text_chunk(3 << 20)), PIXELS, False, ["large_metadata"]),
        "many_texts.png": (with_chunks(plain_png, text_chunk(900_000) * 80), PIXELS, False, ["large_metadata"]),
        "text_at_end.png": (with_chunks(opaque, after=history), PIXELS, False, ["large_metadata"]),
        "short_text.png": (with_chunks(plain_png, text_chunk(900_000)), PIXELS, False, []),
        "grey.pgm": (encoded(UPRIGHT.convert("L"), "PPM"), GREY, False, []),
        "colour.ppm": (encoded(UPRIGHT, "PPM"), PIXELS, False, []),
        "ink.pbm": (encoded(ink, "PPM"), ink.convert("RGB"), False, []),
        "text.pbm": (ink_text, ink.convert("RGB"), False, []),
        "text.pgm": (netpbm(2, GREY[..., :1], line_end=b"\r\n"), GREY, False, []),
        "text.ppm": (netpbm(3, deep, 65535), PIXELS, False, ["bit_depth"]),
        "windows.pnm": (netpbm(6, PIXELS, line_end=b"\r\n"), PIXELS, False, []),
        "four_bits.pgm": (netpbm(5, GREY[..., :1] // 17, 15), GREY // 17 * 17, False, []),
        "ten_bits.ppm": (netpbm(6, np.rint(PIXELS / 255 * 1023), 1023), PIXELS, False, ["bit_depth"]),
        "alpha.pam": (netpbm(7, np.asarray(veiled)), on_white, False, ["transparency"]),
        "dot.png": (encoded(Image.new("RGB", (1, 1), (9, 8, 7)), "PNG"), [[[9, 8, 7]]], False, []),
    }
    for number, turn in STORED_AS.items():
        for name in ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF") if number in (3, 6, 7) else ("JPEG", "PNG"):
            data = encoded(UPRIGHT.transpose(turn), name, exif=exif(number), **({} if name == "TIFF" else fine))
            files[f"turned{number}.{name}"] = (data, PIXELS, name not in ("PNG", "TIFF"), ["orientation"])
    return files


def bad():
    """name: (bytes, reason)"""
    large = picture(200, 300)
    jpeg, plain_png = encoded(large, "JPEG"), encoded(large, "PNG")
    files = {
        "empty.jpg": (b"", "empty"),
        "page.jpg": (b"<!DOCTYPE html><html><title>404</title></html>", "not_an_image"),
        "postscript.png": (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not_an_image"),
        "drawing.svg": (b"<svg/>", "unsupported_format"),
        "too_bright.pgm": (netpbm(5, GREY[..., :1], 15), "corrupt"),
        "saved_as_text.ppm": (encoded(large, "PPM").replace(b"\n", b"\r\n"), "corrupt"),
        "bomb.pgm": (b"P5 100000 100000 255 " + bytes(9), "too_many_pixels"),
        "camera.NEF": (encoded(large, "TIFF"), "unsupported_format"),
        "heights.tif": (encoded(Image.new("F", (9, 9), 1234.5), "TIFF"), "unsupported_format"),
        "only_header.jpg": (jpeg[:100], "truncated"),
        "nearly_whole.jpg": (jpeg[:-30], "truncated"),
        "reserved_space.jpg": (jpeg[:2000] + bytes(50_000), "truncated"),
        "cut_progressive.jpg": (encoded(large, "JPEG", progressive=True)[:-900], "truncated"),
        "scrambled.png": (plain_png[:200] + bytes(range(200)) + plain_png[400:], "corrupt"),
        "bomb.png": (png(100_000, 100_000, 8, 2, bytes(9)), "too_many_pixels"),
    }
    for name in ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "PPM"):
        data = encoded(large, name)
        files[f"half.{name}"] = (data[: len(data) * 2 // 3], "truncated")
    return files


def tiff(values, order="<", compressed=False, planes=False, white_is_zero=False, extra=None):
    """Pillow writes no deep colour, and no planes. `extra` says what a fourth band is: 0 unspecified, 1 or 2 alpha."""
    height, width, channels = values.shape
    stored = values.astype(values.dtype.newbyteorder(order))
    strips = [stored[..., band].tobytes() for band in range(channels)] if planes else [stored.tobytes()]
    strips = list(map(zlib.compress, strips)) if compressed else strips
    tags = {
        256: [width],
        257: [height],
        258: [8 * values.itemsize] * channels,
        259: [8 if compressed else 1],
        262: [2 if channels >= 3 else int(not white_is_zero)],
        273: [8 + sum(map(len, strips[:number])) for number in range(len(strips))],
        277: [channels],
        278: [height],
        279: list(map(len, strips)),
        284: [1 + planes],
        **({} if extra is None else {338: [extra]}),
        339: [1 + "uif".index(values.dtype.kind)] * channels,
    }
    body, entries = b"".join(strips), b""
    for tag, numbers in tags.items():
        packed = struct.pack(f"{order}{len(numbers)}H", *numbers)
        place = packed.ljust(4, b"\0") if len(packed) <= 4 else struct.pack(f"{order}I", 8 + len(body))
        body, entries = body + packed, entries + struct.pack(f"{order}HHI", tag, 3, len(numbers)) + place
    start = struct.pack(f"{order}2sHI", b"II" if order == "<" else b"MM", 42, 8 + len(body))
    return start + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)

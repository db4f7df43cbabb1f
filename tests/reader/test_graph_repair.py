"""The repairs that a graph makes, against those of a build. Files go in exactly as they are."""

import random
import re
import struct

import in_memory
import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from PIL import Image, ImageCms

from beam_pipeline import build
from beam_pipeline.format.decisions import Decisions
from beam_pipeline.imaging import envelope
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.repair import repair
from beam_pipeline.imaging.graph import graph_repair
from beam_pipeline.options.settings import Settings

JPEG, PNG = (kit.encoded(oddities.UPRIGHT, name) for name in ("JPEG", "PNG"))
CAUSES = {
    "gif": "is a GIF",
    "bmp": "is a BMP",
    "webp": "is a WebP",
    "tiff": "is a TIFF",
    "avif": "AVIF",
    "heic": "is a HEIC",
    "netpbm": "is a Netpbm file",
}


def traced(white=None, **options):
    settings = Settings(**options)
    function = tf.function(lambda data: graph_repair.repair(data, settings, white).data, autograph=False)
    return lambda data: function(tf.constant(data)).numpy()


@pytest.fixture(scope="module")
def in_graph():
    return traced()


def exported_graph(built):
    graph = tft.TFTransformOutput(str(built.output / built.manifest["transform"])).transform_features_layer()

    def run(data):
        outputs = graph({"image/encoded": tf.constant([data])})
        return tf.reshape(outputs["image"][0], outputs["shape"][0])

    return run


def assert_equal_or_refused(built, refused_too):
    """Returns how many files gave the pixels of training."""
    run, rows, equal = exported_graph(built), built.rows, 0
    for path, image in built.images().items():
        data = (built.input / path).read_bytes()
        if cause := CAUSES.get(rows[path]["format"]) or refused_too.get(path.rpartition("/")[2]):
            with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=cause):
                run(data)
        else:
            np.testing.assert_allclose(run(data), image, atol=1e-5, rtol=0, err_msg=path)
            equal += 1
    return equal


def test_the_exported_graph_gives_each_public_file_as_trained_or_says_why_not(tmp_path):
    built = kit.Built(kit.public("formats"), tmp_path / "out")
    build(built.input, built.output, resolution=128, encoding="raw")
    assert assert_equal_or_refused(built, {"pil_sample_cmyk.jpg": "is a CMYK JPEG"}) == 192


def test_so_it_does_with_drawn_files_and_the_orientation_byte_has_the_last_word(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    for name, (data, *_) in oddities.good().items():
        kit.put(built.input, f"a/{name}", data)
    build(built.input, built.output, resolution=32, encoding="raw", fit="letterbox")
    refused = {"cmyk.jpg": "CMYK", "no_end_marker.jpg": "end marker", "bad_checksum.png": "Invalid PNG data"}
    assert assert_equal_or_refused(built, refused) > 35
    run, turned = exported_graph(built), (built.input / "a/turned6.JPEG").read_bytes()
    np.testing.assert_array_equal(run(b"\6" + turned), run(turned))
    np.testing.assert_array_equal(run(b"\1" + turned), np.rot90(run(turned)))
    np.testing.assert_array_equal(run(b"\3" + (data := oddities.good()["alpha.png"][0])), run(data)[::-1, ::-1])


def tiff(entries, order="<"):
    """Entries are a tag, a type, a count and a value."""
    packed = [struct.pack(order + ("HHIH2x" if entry[1] in (3, 8) else "HHII"), *entry) for entry in entries]
    start = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(order + "IH", 8, len(entries))
    return start + b"".join(packed) + bytes(40)


def segment(marker, body):
    return bytes([0xFF, marker]) + struct.pack(">H", len(body) + 2) + body


def with_segments(*segments):
    return JPEG[:2] + b"".join(segments) + JPEG[2:]


def test_exif_as_cameras_and_editors_write_it(in_graph):
    block = tiff([(0x10F, 2, 8, 40), (0x112, 3, 1, 6)], ">")
    exif, other = segment(0xE1, b"Exif\0\0" + block), segment(0xE1, b"Exif\0\0" + tiff([(0x112, 3, 1, 3)]))
    turned = [
        with_segments(exif),
        with_segments(segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation='3'/>"), exif),
        with_segments(segment(0xFE, b"\xff\xd8" + other), b"\xff\xff", exif, b"\0\0", other),
        with_segments(segment(0xE1, b"Exif\0\0" + block[:15]), segment(0xE1, b"Exif\0\0" + block[15:])),
        with_segments(segment(0xE1, b"Exif\0\0Exif\0\0" + block)),
        with_segments(segment(0xE1, b"Exif\0\0" + tiff([(0x112, 4, 1, 6)]))),
        oddities.with_chunks(PNG, oddities.png_chunk(b"eXIf", block)),
        oddities.with_chunks(PNG, oddities.png_chunk(b"eXIf", b"Exif\0\0" + block)),
        oddities.with_chunks(PNG, oddities.png_chunk(b"tEXt", b"exif\0Exif\0\0" + block)),
    ]
    for data in turned:
        assert in_graph(data) == repair(data, Settings()).data == b"\6" + data
    late = oddities.with_chunks(PNG, after=oddities.png_chunk(b"eXIf", block))
    assert in_graph(late) == repair(late, Settings()).data == late


def test_damaged_exif_is_never_read_otherwise_than_in_a_build(in_graph):
    rng, outcomes = random.Random(0), []
    for _ in range(600):
        entries = [(0x10F, 2, 8, 50), (0x112, rng.choice([3, 3, 4, 9]), 1, rng.randrange(10)), (0x112, 3, 1, 8)]
        block = bytearray(tiff(entries, rng.choice("<>")))
        for _ in range(rng.randrange(3)):
            block[rng.randrange(46)] = rng.choice([0, 1, 2, 3, 4, 5, 42, 43, 255])
        data = with_segments(segment(0xE1, b"Exif\0\0" + block[: rng.choice([99, 99, rng.randrange(60)])]))
        try:
            found = in_graph(data)
        except tf.errors.InvalidArgumentError as error:
            assert "orientation is unclear" in error.message
            outcomes.append("refused")
        else:
            assert found == repair(data, Settings()).data, block
            outcomes.append(found[0])
    assert {*range(2, 9), 0xFF, "refused"} == set(outcomes) and outcomes.count("refused") < 120


@pytest.mark.parametrize(
    ("white", "options"), [(None, {}), (4095, {"value_range": (1000.5, 40000)}), (32767, {}), (None, {"alpha": "drop"})]
)
def test_deep_and_keyed_pngs(white, options):
    in_graph, rng = traced(white, **options), np.random.default_rng(0)
    for channels in (1, 2, 3, 4):
        values = rng.integers(0, 2**16, (30, 40, channels))
        values[0, :2] = [[0x1234], [0x1235]]  # the key, and a colour that shares its top 8 bits
        files = [oddities.deep_png(values)]
        if channels % 2:
            files.append(oddities.with_chunks(files[0], oddities.png_chunk(b"tRNS", b"\x12\x34" * channels)))
        for data in files:
            assert in_graph(data) == repair(data, Settings(**options), Decisions(white)).data
        if channels % 2 and not (white == 32767 or "alpha" in options):
            first_two = in_graph(files[1])[envelope.RAW_HEADER_BYTES :][:6]
            assert first_two[:3] == b"\xff" * 3 and max(first_two[3:]) < 30


def test_a_huge_transparent_png_is_averaged_down_as_in_a_build():
    noise = np.random.default_rng(0).integers(0, 256, (2050, 2063, 4), np.uint8)
    data = kit.encoded(Image.fromarray(noise), "PNG", compress_level=0)
    for resolution in (16, 170, 256):
        expected = repair(data, Settings(resolution=resolution)).data
        assert traced(resolution=resolution)(data) == expected and len(expected) < noise.size / 5


def test_under_convert_icc_only_srgb_passes():
    in_graph, srgb = traced(convert_icc=True), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    gamma = struct.pack(">I", round(2.4 * 2**16))[:3]
    assert gamma in srgb
    for name in ("JPEG", "PNG"):
        plain = kit.encoded(oddities.UPRIGHT, name, icc_profile=srgb)
        assert in_graph(plain) == plain and in_graph(JPEG) == JPEG
        for profile in (oddities.swapped_profile(), srgb.replace(gamma, b"\0\1\xcc")):
            with pytest.raises(tf.errors.InvalidArgumentError, match="colour profile other than sRGB"):
                in_graph(kit.encoded(oddities.UPRIGHT, name, icc_profile=profile))


def test_public_profiles_pass_exactly_where_a_build_converts_nothing():
    in_graph, outcomes = traced(convert_icc=True), []
    for path in sorted(kit.public("formats").glob("*/*.[jp][pn]g")):
        if (image := Image.open(path)).info.get("icc_profile") and image.mode != "CMYK":
            expected = repair(path.read_bytes(), Settings(convert_icc=True))
            outcomes.append("color_profile" in expected.repairs)
            if outcomes[-1]:
                with pytest.raises(tf.errors.InvalidArgumentError, match="colour profile"):
                    in_graph(path.read_bytes())
            else:
                assert in_graph(path.read_bytes()) == expected.data, path
    assert len(set(outcomes)) == 2


def test_float16_takes_what_the_build_has_settled_although_the_graph_alone_would_refuse_it(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    kit.put(built.input, "a/odd.jpg", with_segments(segment(0xE1, b"Exif\0\0" + tiff([(0x112, 1, 1, 6)]))))
    kit.put(built.input, "a/useless_profile.jpg", kit.encoded(oddities.UPRIGHT, "JPEG", icc_profile=b"no profile"))
    in_memory.build(built.input, built.output, encoding="float16", convert_icc=True)
    assert [row["repairs"] for row in built.rows.values()] == [[], []]
    for image in built.images(normalize=False).values():
        np.testing.assert_array_equal(image, tf.io.decode_jpeg(JPEG, dct_method="INTEGER_ACCURATE"))


def test_what_a_build_rejects_is_refused_by_name(in_graph):
    palette = kit.encoded(oddities.UPRIGHT.quantize(4), "PNG")
    at = palette.index(b"IDAT") - 4
    bad = {name: data for name, (data, _) in oddities.bad().items()}
    for data, words in [
        (b"", "is empty"),
        (b"images/cat/1.jpg", "not its path"),
        (bad["only_header.jpg"], "header is cut off"),
        (bad["reserved_space.jpg"], "may be truncated"),
        (PNG[:30], "header is cut off"),
        (bad["bomb.png"], "more than 250 megapixels"),
        (re.sub(b"(\xff\xc0...)....", b"\\1\xf0\0\xf0\0", JPEG, count=1, flags=re.DOTALL), "more than 250 megapixels"),
    ]:
        with pytest.raises(BadImage):
            repair(data, Settings())
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            in_graph(data)
    with pytest.raises(tf.errors.InvalidArgumentError, match="invalid tRNS"):
        in_graph(palette[:at] + oddities.png_chunk(b"tRNS", bytes(200)) + palette[at:])

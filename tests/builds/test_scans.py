"""The value range and the fourth band that a build chooses for a whole dataset."""

import json

import kit
import numpy as np
import oddities
import pytest
from in_memory import build
from oddities import tiff
from PIL import Image

from beam_pipeline import BuildError, UsageError
from beam_pipeline.imaging.decoding.facts import used_bits


@pytest.fixture
def built(tmp_path):
    return kit.Built(tmp_path / "in", tmp_path / "out")


def ramp(greatest, channels=1):
    return np.linspace(0, greatest, 40 * 48 * channels).reshape(40, 48, channels).astype(np.uint16)


def assert_scaled(built, expected, white):
    images = built.images(normalize=False)
    for path, values in expected.items():
        assert np.abs(images[path] - np.minimum(values / white, 1) * 255).max() <= 0.501, path


@pytest.mark.parametrize(("greatest", "bits"), [(3, 8), (255, 8), (1023, 10), (1100, 11), (4095, 12), (40000, 16)])
def test_the_bits_in_use_leave_out_hot_pixels_but_no_bright_spot(greatest, bits):
    values = np.tile(ramp(greatest), (10, 10, 1))
    assert used_bits(values) == bits
    values[[3, 90, 91, 200], [5, 7, 7, 300]] = 65535
    assert used_bits(values) == bits
    values[20:23, 20:23] = 65535
    assert used_bits(values) == 16


def test_one_range_holds_all_deep_images_and_those_with_a_white_of_their_own_keep_it(built, capsys):
    hot = ramp(900)
    hot[5, 5] = 65535
    expected = {"dim.tif": hot, "colour.tif": ramp(2000, 3), "bright.png": ramp(3000), "c.ppm": ramp(1500, 3)}
    kit.put(built.input, "bright.png", oddities.deep_png(expected["bright.png"]))
    kit.put(built.input, "c.ppm", oddities.netpbm(6, expected["c.ppm"], 65535))
    for name in ("dim.tif", "colour.tif"):
        kit.put(built.input, name, tiff(expected[name]))
    kit.put(built.input, "ten.pgm", oddities.netpbm(5, ramp(1023), 1023))
    kit.put(built.input, "float.tif", tiff(ramp(1000).astype(np.float32) / 1000))
    assert "0 to 4,095 becomes 0 to 255" in kit.cli(capsys, "plan", built.input)[1]
    build(built.input, built.output)
    assert_scaled(built, expected, 4095)
    assert_scaled(built, {"ten.pgm": ramp(1023)}, 1023)
    assert_scaled(built, {"float.tif": ramp(1000)}, 1000)
    assert built.manifest["decided"]["value_range"] == [0, 4095] and built.rows["dim.tif"]["used_bits"] == 10


def test_an_update_that_would_clip_needs_a_rebuild_or_the_range_stated(built, tmp_path):
    expected = {"a.tif": ramp(4000), "b.tif": ramp(300)}
    for name, values in expected.items():
        kit.put(built.input, name, tiff(values))
        build(built.input, built.output)
    kit.put(built.input, "c.tif", tiff(expected.setdefault("c.tif", ramp(9000))))
    with pytest.raises(BuildError, match=r"clip 1 new image: 'c.tif' uses 14 bits.*--rebuild.*--value-range 0:4095"):
        build(built.input, built.output)
    with pytest.raises(UsageError, match="--rebuild"):
        build(built.input, built.output, value_range="0:16383")
    other = built.copied_to(tmp_path / "other")
    build(built.input, built.output, value_range="0:4095")
    assert_scaled(built, expected, 4095)
    build(other.input, other.output, rebuild=True)
    assert_scaled(other, expected, 16383)


def test_deep_images_that_are_left_out_or_negative_have_no_say(built):
    kit.put(built.input, "a.tif", tiff(ramp(1000)))
    kit.put(built.input, "depth.tif", tiff(ramp(60000)))
    kit.put(built.input, "signed.tif", tiff(ramp(3000).astype(np.int16) - 1000))
    rows = kit.put(built.input, "rows.csv", b"file,kind\na.tif,x\nsigned.tif,y\n")
    build(built.input, built.output, table=rows, column="label=kind", max_rejected=0.5)
    assert_scaled(built, {"a.tif": ramp(1000)}, 1023)
    assert built.rows["signed.tif"]["reason"] == "unsupported_format"


def test_deep_images_that_come_later_choose_then_and_warn_of_the_stored_graph(small):
    kit.put(small.input, "cat/deep.png", oddities.deep_png(ramp(4000)[:20, :20] * 2))
    build(small.input, small.output)
    assert_scaled(small, {"cat/deep.png": ramp(4000)[:20, :20] * 2}, 4095)
    assert "graph is older than the dataset's deep images" in "".join(small.manifest["warnings"])


WATER = np.full((40, 48, 4), [20, 40, 70, 10], np.uint8)
FOREST = np.full((40, 48, 4), [30, 80, 30, 170], np.uint8)
FOREST[0, :10, 3], FOREST[30:] = 255, 0  # a bright roof, and the edge of the flight
CUT_OUT = np.zeros((40, 48, 4), np.uint8)
CUT_OUT[2:6, 2:6] = [200, 10, 10, 255]


def on_white(pixels):
    return pixels[..., :3] * (pixels[..., 3:] / 255) + 255 - pixels[..., 3:]


def assert_close(built, expected):
    images = built.images(normalize=False)
    for path, pixels in expected.items():
        assert np.abs(images[path] - pixels.astype(float)).max() <= 1, path


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("extra", [None, 0, 1, 2])
def test_a_band_of_data_is_dropped_whatever_the_header_calls_it(extra, compressed, built, capsys):
    for name, pixels in (("water", WATER), ("forest", FOREST)):
        kit.put(built.input, f"{name}.tif", tiff(pixels, compressed=compressed, extra=extra))
    kit.put(built.input, "deep.tif", tiff(WATER.astype(np.uint16) * 4 + 3, compressed=compressed, extra=extra))
    kit.put(built.input, "logo.png", kit.encoded(Image.fromarray(CUT_OUT), "PNG"))
    for command in (["plan", built.input], ["build", built.input, built.output]):
        assert "is data, such as near infrared, and is dropped" in kit.cli(capsys, *command)[1]
    deep = (WATER[..., :3] * 4.0 + 3) / 511 * 255
    assert_close(built, {"water.tif": WATER[..., :3], "forest.tif": FOREST[..., :3], "deep.tif": deep})
    assert_close(built, {"logo.png": on_white(CUT_OUT)})
    assert built.manifest["repairs"] == {"bit_depth": 1, "dropped_band": 3, "transparency": 1}
    data = built.open()
    served = data.preprocess((built.input / "water.tif").read_bytes()) * data.std + data.mean
    np.testing.assert_allclose(served, WATER[..., :3], atol=1e-3)


def test_forest_alone_is_not_taken_for_premultiplied(built):
    kit.put(built.input, "forest.tif", tiff(FOREST, extra=1))
    build(built.input, built.output)
    assert_close(built, {"forest.tif": FOREST[..., :3]})


def test_cut_outs_go_on_white_and_an_update_keeps_to_that_with_a_warning(built):
    kit.put(built.input, "logo.tif", tiff(CUT_OUT, extra=2))
    build(built.input, built.output)
    kit.put(built.input, "water.tif", tiff(WATER, extra=2))
    build(built.input, built.output)
    assert_close(built, {"logo.tif": on_white(CUT_OUT), "water.tif": on_white(WATER)})
    assert "such as 'water.tif', seems to be data" in "".join(built.manifest["warnings"])


@pytest.mark.parametrize("alpha", ["white", "drop"])
def test_the_option_overrules_in_every_format(alpha, built):
    files = {"a.tif": tiff(WATER, extra=2), "b.tif": tiff(WATER, extra=0)}
    files |= {f"c.{it}": kit.encoded(Image.fromarray(WATER), it, lossless=True) for it in ("png", "webp")}
    for name, data in files.items():
        kit.put(built.input, name, data)
    build(built.input, built.output, alpha=alpha)
    assert_close(built, dict.fromkeys(files, on_white(WATER) if alpha == "white" else WATER[..., :3]))
    assert built.manifest["repairs"] == {"transparency" if alpha == "white" else "dropped_band": 4}


def test_a_dataset_of_an_earlier_release_keeps_the_full_range_and_white(built):
    kit.put(built.input, "a.tif", tiff(ramp(65535)))
    kit.put(built.input, "logo.png", kit.encoded(Image.fromarray(CUT_OUT), "PNG"))
    build(built.input, built.output)
    kit.store_manifest(built, json.dumps({key: it for key, it in built.manifest.items() if key != "decided"}))
    kit.drop_columns(built, ["used_bits", "opaque_share"])
    kit.put(built.input, "b.tif", tiff(ramp(4095)))
    kit.put(built.input, "water.tif", tiff(WATER, extra=2))
    build(built.input, built.output)
    assert_close(built, {"b.tif": ramp(4095) / 257, "water.tif": on_white(WATER)})

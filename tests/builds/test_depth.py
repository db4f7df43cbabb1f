"""Images of more than 8 bits a channel, with and without --value-range."""

import kit
import numpy as np
import oddities
import pillow_heif
import pytest
from in_memory import build
from oddities import tiff

from beam_pipeline import BuildError, UsageError
from beam_pipeline.imaging.decoding.formats import BadImage
from beam_pipeline.imaging.decoding.repair import repair
from beam_pipeline.options.settings import Settings

COLOUR = np.random.default_rng(0).integers(0, 4096, (20, 30, 3)).astype(np.uint16)
COLOUR[0, :2] = [[0] * 3, [4095] * 3]
GREY, OPAQUE = COLOUR[..., :1], np.full((20, 30, 1), 65535, np.uint16)


UNSIGNED = {
    "grey.png": (oddities.deep_png(GREY), GREY),
    "grey_alpha.png": (oddities.deep_png(np.dstack([GREY, OPAQUE])), GREY),
    "colour.png": (oddities.deep_png(COLOUR), COLOUR),
    "colour_alpha.png": (oddities.deep_png(np.dstack([COLOUR, OPAQUE])), COLOUR),
    "grey.pgm": (oddities.netpbm(5, GREY, 65535), GREY),
    "colour.ppm": (oddities.netpbm(6, COLOUR, 65535), COLOUR),
    "white_is_zero.tif": (tiff(4095 - GREY, white_is_zero=True), GREY),
}
OTHERS = {}
for order, ending in (("<", "little"), (">", "big")):
    UNSIGNED[f"planes-{ending}.tif"] = (tiff(COLOUR, order, planes=True), COLOUR)
    for compressed in (False, True):
        for kind, values in (("grey", GREY), ("colour", COLOUR)):
            UNSIGNED[f"{kind}-{ending}-{compressed}.tif"] = (tiff(values, order, compressed), values)
        for kind in ("int16", "int32", "float32"):
            OTHERS[f"{kind}-{ending}-{compressed}.tif"] = (tiff(GREY.astype(kind), order, compressed), GREY)


def repaired(data, value_range=None):
    found = repair(data, Settings(value_range=value_range))
    return np.frombuffer(found.data[64:], np.uint8).reshape(20, 30, 3), found.levels


@pytest.mark.parametrize("name", UNSIGNED | OTHERS)
def test_the_value_range_becomes_0_to_255(name):
    data, values = (UNSIGNED | OTHERS)[name]
    pixels, levels = repaired(data, (-105, 4200))
    assert np.abs(pixels - (values + 105.0) * 255 / 4305).max() <= 0.501
    assert levels == pytest.approx((0, 4095, 4095 / 4305))
    assert np.abs(repaired(data, (1000, 3095))[0] - np.clip((values - 1000.0) * 255 / 2095, 0, 255)).max() <= 0.501


@pytest.mark.parametrize("name", sorted(UNSIGNED.keys() - {"white_is_zero.tif"}))
def test_without_it_the_formats_range_is_taken(name):
    pixels, levels = repaired(UNSIGNED[name][0])
    assert np.abs(pixels - UNSIGNED[name][1] / 257).max() < 1
    assert levels == pytest.approx((0, 4095, 1 / 16), abs=0.004)


def test_heic_counts_in_its_own_bits(tmp_path):
    grey = np.full((20, 30, 3), 256 << 6, np.uint16)
    pillow_heif.from_bytes("RGB;16", (30, 20), grey.tobytes()).save(tmp_path / "ten.heic", quality=-1)
    data = (tmp_path / "ten.heic").read_bytes()
    assert (repaired(data)[0].mean(), repaired(data, (0, 512))[0].mean()) == pytest.approx((64, 128), abs=2)


def test_what_cannot_be_read_in_full_is_refused():
    data = tiff(COLOUR, compressed=True, planes=True)
    assert np.abs(repaired(data)[0] - COLOUR / 257).max() < 1
    with pytest.raises(BadImage, match="compressed planes"):
        repaired(data, (0, 4095))
    assert np.abs(repaired(data, (0, 65535))[0] - COLOUR / 257).max() < 1
    with pytest.raises(BadImage, match="bands are not grey, RGB or CMYK"):
        repaired(tiff(np.dstack([COLOUR, GREY, GREY])))


def test_dark_scans_beside_a_bright_one_get_a_warning_whose_advice_works(tmp_path, capsys):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"photo": 2}), tmp_path / "out")
    for name in ("grey.png", "colour.png"):
        kit.put(built.input, f"scan/{name}", UNSIGNED[name][0])
    kit.put(built.input, "scan/bright.png", oddities.deep_png(GREY * 16))
    _, printed, _ = kit.cli(capsys, "build", built.input, built.output, "--shapes=48x48")
    assert "2 of 3 images deeper than 8 bits" in printed and "--value-range 0:4095" in printed
    photos = {path: image for path, image in built.images(normalize=False).items() if path.startswith("photo")}

    with pytest.raises(UsageError, match="--value-range is 0:4095, but was auto"):
        build(built.input, built.output, value_range=(0, 4095))
    _, printed, _ = kit.cli(capsys, "build", built.input, built.output, "--value-range", "0:4095", "--rebuild")
    assert "--value-range" not in printed
    kit.put(built.input, "scan/later.tif", OTHERS["float32-big-True.tif"][0])
    build(built.input, built.output)
    images, data = built.images(normalize=False), built.open()
    assert all(np.array_equal(images[path], image) for path, image in photos.items())
    for path, values in (("grey.png", GREY), ("colour.png", COLOUR), ("later.tif", GREY)):
        assert np.abs(images[f"scan/{path}"] - values / 4095 * 255).max() <= 0.501
    served = data.preprocess(UNSIGNED["colour.png"][0]) * data.std + data.mean
    np.testing.assert_allclose(served, images["scan/colour.png"], atol=1e-3)


def test_values_with_no_agreed_brightness_point_to_the_option(tmp_path, capsys):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    kit.put(built.input, "hounsfield.tif", tiff(GREY.astype(np.int16) - 1000))
    with pytest.raises(BuildError, match=r"from -1000 to 3095 .* give --value-range"):
        build(built.input, built.output)
    assert kit.cli(capsys, "build", built.input, built.output, "--value-range", "-1000:3095")[0] == 0
    assert np.abs(built.images(normalize=False)["hounsfield.tif"] - GREY / 4095 * 255).max() <= 0.501

"""Whatever a build stores, the reader decodes."""

import random

import kit
import numpy as np
import oddities
import pytest
import tensorflow as tf
from in_memory import build

from beam_pipeline.format.samples import Header, Stored
from beam_pipeline.imaging.encodings import encoding_of
from beam_pipeline.imaging.graph import encoder
from beam_pipeline.options.settings import Settings

GOOD = oddities.good()


def mutated(data, rng):
    """Damage at the start hits headers, and at the end checksums and end markers."""
    data, at = bytearray(data), rng.choice([rng.randrange(70), rng.randrange(len(data)), -rng.randrange(1, 24)])
    at %= len(data)
    match rng.randrange(5):
        case 0 | 1:
            data[at] ^= 1 << rng.randrange(8)
        case 2:
            data[at : at + 4] = rng.randbytes(4)
        case 3:
            del data[at : at + rng.choice([1, 12, 10**6])]
        case 4:
            data[at:at] = data[rng.randrange(len(data)) :][: rng.choice([2, 19, 200])]
    return bytes(data)


@pytest.mark.parametrize("seed", [0, 1])
def test_every_record_of_mutated_files_is_read_back(tmp_path, seed):
    built, rng = kit.Built(tmp_path / "in", tmp_path / "out"), random.Random(seed)
    for name, (data, *_) in GOOD.items():
        for number in range(25 if data.startswith(b"\x89PNG") else 8):
            kit.put(built.input, f"{number}-{name}", mutated(data, rng))
    build(built.input, built.output, shapes="64x64", max_rejected=1, max_megapixels=1)
    images, records, rows = built.images_of_both_readers(normalize=False), built.records, built.rows
    assert images.keys() == {path for path, row in rows.items() if row["status"] == "written"}
    assert {rows[path]["format"] for path in images} == {row["format"] for row in rows.values()} - {None}
    kept = [path for path in images if records[path]["image/encoded"] == (built.input / path).read_bytes()]
    assert len(kept) > 20 and built.manifest["repairs"]["lenient_decode"] > 20
    # Sums are taken before an image is encoded as a JPEG, so for those they are checked against a lossless build.
    lossless = kit.Built(built.input, tmp_path / "lossless")
    build(lossless.input, lossless.output, shapes="64x64", max_rejected=1, max_megapixels=1, encoding="png")
    exact = lossless.images(normalize=False)
    for path, image in images.items():
        is_exact = path in kept or records[path]["image/format"] == b"png"
        assert (image if is_exact else exact[path]).sum((0, 1)).tolist() == rows[path]["sums"][:3], path
        assert image.shape == exact[path].shape


def test_an_undecodable_record_of_an_older_release_is_named_and_fails_no_build(tmp_path, monkeypatch):
    built = kit.Built(kit.make_classes(tmp_path / "in", {"cat": 2, "dog": 2}), tmp_path / "out")
    kit.put(built.input, "cat/bad.png", GOOD["bad_checksum.png"][0])

    def keeping_every_source(image, data, sums, settings):
        return encoder.Encoded(
            image.sample._replace(stored=Stored(tuple(sums))), image.file, image.sample.header.format
        )

    with monkeypatch.context() as patch:
        patch.setattr(encoder, "_written", keeping_every_source)
        build(built.input, built.output, shapes="64x64")
    assert (built.output / built.manifest["report"]).read_text().count(
        "data:image/jpeg"
    ) == 2 * 4  # also as the smallest
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"cat/bad\.png.*{built.rows['cat/bad.png']['shard']}"):
        built.images_of_both_readers()
    build(built.input, built.output, rebuild=True)
    np.testing.assert_array_equal(built.images_of_both_readers(normalize=False)["cat/bad.png"], oddities.PIXELS)


def test_an_image_too_large_for_the_jpeg_decoder_is_stored_as_png():
    def stored_as(side):
        return encoding_of(
            kit.sample("", (side, side), bucket=0, header=Header("webp", side, side, lossy=True)), Settings()
        )

    assert (stored_as(13_000), stored_as(14_000)) == ("jpeg", "png")

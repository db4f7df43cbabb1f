"""Every kind of file ends as the right pixels or the right row."""

import errno
import json
import os
import random
import tracemalloc

import kit
import numpy as np
import oddities
import pytest
from in_memory import build
from PIL import Image

from beam_pipeline import BuildError, StorageError, UsageError
from beam_pipeline.filesystems import folder as storage
from beam_pipeline.filesystems.local import LocalFolder
from beam_pipeline.format.buckets import Buckets
from beam_pipeline.format.reasons import REASONS
from beam_pipeline.imaging.decoding.repair import repair
from beam_pipeline.imaging.graph.single import fit_one
from beam_pipeline.options.settings import Settings

GOOD, BAD = oddities.good(), oddities.bad()
NAMES = ["with space, [1] *?", "line\nbreak", "\u732b \u0642\u0637\u0629", "\x1b[31mred"]


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    built = kit.Built(tmp_path_factory.mktemp("in [1]"), tmp_path_factory.mktemp("odd") / "out [1] \u732b")
    for group, files in (("good", GOOD), ("bad", BAD)):
        for name, (data, *_) in files.items():
            kit.put(built.input, f"{group}/{name}", data)
    for name in NAMES:
        kit.put(built.input, f"{name}/{name}.png")
    kit.put(built.input, os.fsdecode(b"caf\xe9/\xff.png"))
    kit.put(built.input, "bad/\x1b]0;title\x07.jpg", b"")
    kit.put(built.input, "good/camera.txt", b"P2 721 0 609 44\n")
    kit.put(built.input, "good/strip.png", size=(10, 20_000))
    os.truncate(kit.put(built.input, "bad/huge.jpg"), 1_100_000_000)
    os.truncate(kit.put(built.input, "good/video.mp4", b"\0\0\0\x18ftypisom"), 1_100_000_000)
    build(built.input, built.output, resolution=64, buckets=8, encoding="raw", max_rejected=0.5)
    return built


@pytest.fixture(scope="module")
def found(odd):
    return odd.rows, odd.images_of_both_readers(normalize=False), odd.open()


@pytest.mark.parametrize("name", GOOD)
def test_good_files_look_as_in_a_viewer(found, name):
    (data, pixels, lossy, repairs), (rows, images, dataset) = GOOD[name], found
    row, image = rows[f"good/{name}"], images[f"good/{name}"]
    assert (row["status"], row["repairs"], row["lossy"]) == ("written", repairs, lossy)
    assert (row["height"], row["width"], 3) == image.shape == np.shape(pixels)
    assert kit.psnr(image, pixels) > (33 if lossy else 55)
    np.testing.assert_allclose(dataset.preprocess(data), (image - np.array(dataset.mean)) / dataset.std, atol=1e-4)


@pytest.mark.parametrize("name", BAD)
def test_bad_files_are_rejected_by_reason(found, name):
    rows, images, dataset = found
    assert (rows[f"bad/{name}"]["status"], rows[f"bad/{name}"]["reason"]) == ("rejected", BAD[name][1])
    assert f"bad/{name}" not in images
    if not name.endswith(".NEF"):  # only its name tells it from a TIFF
        with pytest.raises(UsageError, match="cannot be used"):
            dataset.preprocess(BAD[name][0])


def test_limits_and_totals(odd, found):
    rows, images, dataset = found
    assert (rows["bad/huge.jpg"]["reason"], rows["good/video.mp4"]["reason"]) == ("file_too_large", "sidecar")
    assert rows["good/strip.png"]["width"] == 20_000 and images["good/strip.png"].shape[1] <= 256
    assert len(rows) == sum(len(files) for _, _, files in os.walk(odd.input))
    assert odd.manifest["counts"] == {"written": len(images), "rejected": len(BAD) + 2, "ignored": 2}
    assert odd.manifest["non_srgb"] == 1
    pixels = np.concatenate([image.reshape(-1, 3) for image in images.values()])
    np.testing.assert_allclose(dataset.mean, pixels.mean(0), atol=1e-3)


def test_any_name_survives(odd, found):
    rows, _, dataset = found
    records = odd.records
    for name in NAMES:
        assert dataset.classes[records[f"{name}/{name}.png"]["image/class/label"]] == name
    assert rows["caf\\xe9/\\xff.png"]["raw_path"] == b"caf\xe9/\xff.png"
    assert not build(odd.input, odd.output).published


def test_info_lists_rejects_and_prints_no_control_character(odd, capsys):
    _, listed, _ = kit.cli(capsys, "info", odd.output, "--rejected")
    assert len(listed.splitlines()) == len(BAD) + 2
    assert "bad/empty.jpg\tempty" in listed and "bad/\\x1b]0;title\\x07.jpg" in listed
    assert "\x1b" not in listed + kit.cli(capsys, "info", odd.output)[1] + kit.cli(capsys, "plan", odd.input)[1]
    as_json = json.loads(kit.cli(capsys, "info", odd.output, "--rejected", "--json")[1])
    assert {"path": "bad/empty.jpg", "reason": "empty", "detail": None} in as_json


def test_profiles_are_converted_on_request_and_auto_follows_the_source(tmp_path):
    built = kit.Built(tmp_path / "in", tmp_path / "out")
    names = ["profile.png", "plain.jpg", "really_png.jpg", "turned6.JPEG", "plain.bmp", "lossy.webp"]
    for name in names:
        kit.put(built.input, name, GOOD[name][0])
    build(built.input, built.output, convert_icc=True)
    assert kit.psnr(built.images(normalize=False)["profile.png"], oddities.PIXELS[..., ::-1]) > 45
    assert built.rows["profile.png"]["repairs"] == ["color_profile"]
    records = built.records
    assert [records[name]["image/format"] for name in names] == [b"png", b"jpeg", b"png", b"jpeg", b"png", b"jpeg"]
    assert [name for name in names if records[name]["image/encoded"] == GOOD[name][0]] == [
        "plain.jpg",
        "really_png.jpg",
    ]
    assert {record["image/class/label"] for record in records.values()} == {-1}


def test_large_metadata_is_not_inflated_and_takes_no_orientation_or_profile_with_it():
    profile = oddities.swapped_profile().ljust(2 << 20, b"\0")
    sideways = oddities.UPRIGHT.transpose(Image.ROTATE_90)
    data = kit.encoded(sideways, "PNG", exif=oddities.exif(6), icc_profile=profile)
    bomb = oddities.with_chunks(data, *[oddities.text_chunk(50 << 20) * 10] * 2)
    tracemalloc.start()
    repaired = repair(bomb, Settings(convert_icc=True))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert repaired.repairs == ("orientation", "color_profile", "large_metadata") and peak < 20 << 20
    image, _ = fit_one(bomb, Buckets(((64, 64),)), Settings(convert_icc=True))
    assert kit.psnr(image, oddities.PIXELS[..., ::-1]) > 45


def test_a_hundred_megapixels_sideways(small):
    upright = kit.picture(120, 84)
    large = upright.resize((8400, 12_000), Image.NEAREST).transpose(Image.ROTATE_90)
    kit.put(small.input, "cat/large.jpg", kit.encoded(large, "JPEG", exif=oddities.exif(6)))
    kit.put(small.input, "cat/large.tif", kit.encoded(large.resize((3001, 2101)), "TIFF", exif=oddities.exif(6)))
    build(small.input, small.output)
    images, rows = small.images(normalize=False), small.rows
    for name, size in (("cat/large.jpg", (12_000, 8400)), ("cat/large.tif", (3001, 2101))):
        assert (rows[name]["height"], rows[name]["width"]) == size
        assert kit.psnr(images[name], upright.resize(images[name].shape[1::-1])) > 35
    assert small.open().preprocess((small.input / name).read_bytes()).shape == images[name].shape


def test_too_many_rejects_publish_nothing_until_allowed(small):
    for number in range(3):
        kit.put(small.input, f"cat/cut{number}.jpg", BAD["half.JPEG"][0])
    with pytest.raises(BuildError, match=r"(?s)3 of 27 images.*--max-rejected.*3 truncated.*cat/cut0\.jpg"):
        build(small.input, small.output)
    assert small.manifest["version"] == 1
    assert build(small.input, small.output, max_rejected=0.2).version == 2
    assert small.manifest["counts"] == {"written": 24, "rejected": 3, "ignored": 0}


@pytest.mark.parametrize("stage", ["header", "pixels"])
def test_a_read_error_is_retried_then_fails_the_run(small, monkeypatch, stage):
    kit.put(small.input, "cat/new.jpg", size=(900, 900))  # so large that its header is read apart
    read, faults = LocalFolder._read, [len(storage.RETRY_WAITS) + 2]

    def failing(self, name, start, length, expect):
        if name == "cat/new.jpg" and (length is None) == (stage == "pixels") and faults[0]:
            faults[0] -= 1
            raise OSError(errno.EIO, "Input/output error")
        return read(self, name, start, length, expect)

    monkeypatch.setattr(LocalFolder, "_read", failing)
    monkeypatch.setattr(storage.time, "sleep", lambda _: None)
    with pytest.raises(StorageError, match=r"cat/new\.jpg.*Input/output error"):
        build(small.input, small.output)
    assert faults == [1] and small.manifest["version"] == 1
    build(small.input, small.output)
    assert faults == [0] and small.rows["cat/new.jpg"]["status"] == "written"


@pytest.mark.parametrize("seed", [0, 1])
def test_every_listed_file_has_one_row(small, seed):
    rng = random.Random(seed)
    contents = [data for data, *_ in (*GOOD.values(), *BAD.values())]
    for number in range(200):
        data = bytearray(rng.choice(contents))
        for _ in range(rng.choice([0, 1, 5]) if data else 0):
            data[rng.randrange(min(len(data), rng.choice([60, 10**6])))] = rng.randrange(256)
        name = rng.choice(["cat", "dog/deep/er/still", ".cache", "cat/@eaDir"]) + rng.choice(["/", "/", "/._"])
        kit.put(small.input, name + str(number) + rng.choice([".jpg", ".PNG", ".xml", ""]), bytes(data))
    build(small.input, small.output, max_rejected=1, max_megapixels=1)
    rows, counts = small.rows, small.manifest["counts"]
    assert rows.keys() == {str(path.relative_to(small.input)) for path in small.input.rglob("*") if path.is_file()}
    assert sum(counts.values()) == len(rows) and min(counts.values()) > 10
    assert all((row["reason"] in REASONS) == (row["status"] != "written") for row in rows.values())
    assert small.images().keys() == {path for path, row in rows.items() if row["status"] == "written"}

"""An input that is renamed, or whose disk goes away, at each stage of a run."""

import contextlib
import itertools
import threading

import kit
import numpy as np
import pytest
from in_memory import build

from beam_pipeline import BuildError, StorageError
from beam_pipeline.imaging.decoding import headers
from beam_pipeline.imaging.graph import encoder
from beam_pipeline.sources.inputs import listing

OPTIONS = {"shapes": "48x48", "shard_mb": 0.01}


@contextlib.contextmanager
def gone(folder, module, function, after, back_after=None):
    """Renames the folder once the product has called one of its own functions that often."""
    real, calls, lock, away = getattr(module, function), itertools.count(), threading.Lock(), folder.with_name("away")

    def counting(*arguments):
        with lock:
            if (number := next(calls)) == after:
                folder.rename(away)
            if back_after and back_after(number, *arguments) and away.exists():
                away.rename(folder)
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, function, counting)
        yield
    assert next(calls) > after
    if away.exists():
        away.rename(folder)


@pytest.fixture
def new(tmp_path):
    return kit.Built(kit.make_classes(tmp_path / "images", {"cat": 20, "dog": 20}), tmp_path / "out")


def test_a_first_build_freezes_no_statistics_of_a_fragment(new):
    with gone(new.input, encoder, "encode", after=2), pytest.raises(BuildError, match=r"of 40 images .* vanished"):
        build(new.input, new.output, **OPTIONS)
    assert not (new.output / "manifest.json").exists() and not list(new.output.glob("versions/*"))

    assert build(new.input, new.output, **OPTIONS).version == 1
    pixels = np.concatenate([image.reshape(-1, 3) for image in new.images(normalize=False).values()])
    assert len(new.records) == 40 and new.manifest["mean"] == pytest.approx(pixels.mean(0), abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"rebuild": True}, {"allow_removals": True, "max_rejected": 1}])
def test_the_whole_version_stays_current(small, options):
    kit.make_classes(small.input, {"cat": 40}, first=100)
    before = small.manifest
    with gone(small.input, encoder, "encode", after=1), pytest.raises(BuildError, match="nothing was published"):
        build(small.input, small.output, shard_mb=0.005, **options)
    assert small.manifest == before and len(small.images()) == 24
    assert build(small.input, small.output, shard_mb=0.005, **options).version == 2 and len(small.records) == 64


def test_float16_statistics_are_not_taken_from_a_fragment(new):
    """The input is back in time for the second pass, which writes."""
    seen = set()

    def second_pass(_, root, rows, *rest):
        again = not seen.isdisjoint(paths := {row.path for row in rows})
        seen.update(paths)
        return again

    with gone(new.input, encoder, "encode", 2, second_pass), pytest.raises(BuildError, match="vanished"):
        build(new.input, new.output, encoding="float16", **OPTIONS)
    assert not (new.output / "manifest.json").exists()


def test_while_headers_are_read(new):
    with gone(new.input, headers, "probe", after=30), pytest.raises(BuildError, match="10 of 40 images"):
        build(new.input, new.output, **OPTIONS)


def test_while_folders_are_listed(new):
    with gone(new.input, listing, "scan", after=2), pytest.raises(StorageError, match="vanished while the input"):
        build(new.input, new.output, **OPTIONS)
    assert not (new.output / "manifest.json").exists()

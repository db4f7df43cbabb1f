"""With tiny blocks, a few hundred files take the paths of a hundred million: many keys, parts and processes."""

import shutil

import alike
import kit
import pytest
from in_memory import TINY, build, build_in_tiny_blocks

from beam_pipeline.build import carry_out, make_request
from beam_pipeline.progress import Progress

SAME = ("classes", "buckets", "mean", "std", "measured", "counts", "class_counts", "duplicates", "changes", "listing")
SAME += ("look_alikes", "warnings")


def first_files(root):
    kit.make_classes(root, {"cat": 90, "dog": 50, "deep/er/and/deeper": 10})
    for number in range(40):
        kit.put(root, f"cat/{number}.txt", b"a caption")
        kit.put(root, f"dog/scan{number}.bmp", kit.bordered_bmp(number % 36))
    for number in range(12):
        shutil.copy(root / "cat/000.png", root / f"{('cat', 'dog')[number % 2]}/copy{number}.png")
    for number, frame in enumerate(alike.frames(0, 30)):
        kit.put(root, f"film/{number}.jpg", alike.saved(frame))
    for number, copy in enumerate(alike.COPIES.values()):
        kit.put(root, f"cat/twin{number}.jpg", copy(alike.photo(number % 3)))
    kit.put(root, "dog/empty.jpg", b"")
    (root / "unfilled").mkdir()


def later_files(root):
    kit.make_classes(root, {"ant": 15, "cat": 15}, first=200)
    for path in sorted(root.glob("dog/0*"))[::7]:
        path.unlink()
    kit.put(root, "cat/001.jpg", size=(20, 20))
    kit.put(root, "ant/scan.bmp", kit.bordered_bmp(20))
    kit.put(root, "ant/twin.jpg", alike.saved(alike.photo(0)))
    shutil.copy(root / "cat/003.jpg", root / "ant/copy.jpg")
    (root / "cat/005.jpg").rename(root / "dog/moved.jpg")


def build_in_processes(built, **options):
    """On Beam, where such blocks start several workers of each kind."""
    carry_out(make_request(built.input, built.output, options, workers=2, sizes=TINY), Progress())


@pytest.mark.parametrize(
    ("build_tiny", "options"),
    [
        (build_in_processes, {"split": "train=0.7,val=0.3"}),
        (build_in_tiny_blocks, {"drop_duplicates": True, "encoding": "float16"}),
        (build_in_tiny_blocks, {"split": "train=0.7,val=0.3", "look_alikes": "drop"}),
    ],
    ids=["in processes", "in memory", "dropping"],
)
def test_the_dataset_does_not_depend_on_the_block_sizes(tmp_path, build_tiny, options):
    normal, tiny = (kit.Built(tmp_path / "in", tmp_path / name) for name in ("normal", "tiny"))
    options |= {"resolution": 64, "buckets": 3, "shard_mb": 0.03}
    for version, change in enumerate((first_files, later_files), 1):
        change(normal.input)
        build(normal.input, normal.output, **options)
        build_tiny(tiny, **options)
        assert tiny.manifest["version"] == version
        assert tiny.shard_bytes == normal.shard_bytes and tiny.rows == normal.rows
        assert {key: tiny.manifest[key] for key in SAME} == {key: normal.manifest[key] for key in SAME}
        assert len(tiny.manifest["files"]) > len(normal.manifest["files"])  # so the sizes did reach the job

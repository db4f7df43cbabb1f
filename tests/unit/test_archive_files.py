"""Zips and tars as people make them, and as they arrive when something has gone wrong."""

import bz2
import contextlib
import gzip
import hashlib
import io
import lzma
import os
import random
import struct
import tarfile
import tracemalloc
import zipfile
import zlib

import kit
import pytest
import zstandard
from labelled import draw, planned
from packing import contents, image, pack, packed, run, zip_of_windows

from beam_pipeline import BuildError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.plan import preview
from beam_pipeline.sources.archives import copies, limits


def digests(root, **options):
    """Of each image, as it is read whole."""
    samples = planned(root, look_alikes="group", **options).values()
    return {it.path: it.sha256 for it in samples if it.is_image}


def digests_of(files):
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def reasons(root, **options):
    return {path: sample.reason for path, sample in planned(root, **options).items() if sample.left_out}


@pytest.fixture
def source(tmp_path):
    root = kit.make_classes(tmp_path / "source", {"cat": 4, "caf\u00e9 \u732b": 4})
    kit.put(root, f"cat/{'long ' * 30}/{'name ' * 30}.jpg")
    kit.put(root, "cat/large.png", kit.encoded(kit.picture(700, 900), "PNG", compress_level=0))
    return root


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *(("x.zip", [flag]) for flag in ("-6", "-0", "-fz", "-fd", "-D", "-Zbzip2")),  # Zip64, streamed, no folders
        *(("x.tar", [f"--format={format}"]) for format in ("gnu", "pax")),
        ("x.tar.gz", []),
        ("x.tgz", ["--blocking-factor=1"]),
    ],
)
def test_what_zip_and_tar_write(source, tmp_path, monkeypatch, name, flags):
    monkeypatch.setattr(copies, "PIECE_BYTES", 50_000)  # so that members lie across pieces
    assert digests(packed(tmp_path / name, source, flags=flags)) == digests_of(contents(source))


@pytest.mark.parametrize("ending", ["bz2", "xz", "zst", "gz"])
def test_other_compressions_and_a_name_that_misleads(source, tmp_path, ending):
    plain = packed(tmp_path / "x.tar", source).read_bytes()
    data = {"bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress, "gz": bytes}[ending](plain)
    assert digests(kit.put(tmp_path, f"x.tar.{ending}", data)) == digests_of(contents(source))


def test_lzma_in_a_zip_with_a_comment_and_a_program_in_front(source, tmp_path):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_LZMA) as archive:
        archive.comment = b"Made for a test"
        for name, data in contents(source).items():
            archive.writestr(name, data)
    assert digests(kit.put(tmp_path, "x.zip", buffer.getvalue())) == digests_of(contents(source))
    assert digests(kit.put(tmp_path, "y.zip", b"#!/bin/sh\n" + buffer.getvalue())) == digests_of(contents(source))


def test_deflate64_is_read_and_leaves_nothing_in_memory(source, tmp_path):
    kit.put(source, "cat/repeats.bmp", bitmap := kit.encoded(kit.picture(2, 2).resize((900, 700), 0), "BMP"))
    run("7z", "a", "-tzip", "-mm=Deflate64", archive := tmp_path / "x.zip", ".", cwd=source)
    assert zipfile.ZipFile(archive).getinfo("cat/large.png").compress_type == 9
    assert digests(archive) == digests_of(contents(source) | {"cat/repeats.bmp": bitmap})
    tracemalloc.start()
    digests(archive)
    kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/zips.py")]).statistics("filename")
    tracemalloc.stop()
    assert sum(it.size for it in kept) < archive.stat().st_size / 4


def test_windows_backslashes_and_macos_unflagged_names(source, tmp_path):
    files = contents(source)
    members = {f"C:/pets/{name}".replace("/", "\\").encode(): data for name, data in files.items()}
    archive = zip_of_windows(tmp_path / "x.zip", members | {b"__MACOSX/pets/cat/._001.jpg": b"\0\5\x16\7"})
    assert digests(archive) == digests_of(files)
    assert reasons(archive) == {".": "opened_archive", "__MACOSX/pets/cat/._001.jpg": "system"}


def test_names_in_a_code_page(tmp_path):
    def classes(names, encoding, **options):
        members = {f"{name}\\1.jpg".encode(encoding): image(f"{name}.jpg") for name in names}
        plan = preview(open_folder(zip_of_windows(tmp_path / "x.zip", members)), options)
        return plan["classes"], any("--text-encoding gbk" in warning for warning in plan["warnings"])

    assert classes(["caf\u00e9", "k\u00e4se"], "cp850", text_encoding="windows-1252") == (
        ["caf\u00e9", "k\u00e4se"],
        True,
    )
    assert classes(["\u732b", "\u8868"], "shift_jis", text_encoding="shift_jis") == (["\u732b", "\u8868"], False)


@pytest.mark.parametrize(("name", "flags"), [("x.tar", []), ("x.tar.gz", []), ("x.zip", ["-y"])])
def test_links_give_what_they_would_on_a_disk_and_never_lead_out(tmp_path, name, flags):
    root = draw(tmp_path / "source", ".all/1.jpg .all/dogs/1.jpg cat/0.jpg")
    os.link(root / "cat/0.jpg", root / "cat/hard.jpg")
    links = {"cat/1.jpg": "../.all/1.jpg", "cat/2.jpg": "1.jpg", "dog": ".all/dogs", ".all/dogs/2.jpg": "../1.jpg"}
    for link, target in (links | {"cat/up": "..", "cat/gone.jpg": "no.jpg", "cat/self.jpg": "self.jpg"}).items():
        (root / link).symlink_to(target)
    expected = digests(root)
    (root / "cat/out.jpg").symlink_to(kit.put(tmp_path, "private.jpg"))
    (root / "cat/above.jpg").symlink_to("../../private.jpg")
    archive = packed(tmp_path / name, root, flags=flags)
    assert digests(archive) == expected and len(expected) == 6
    found = {path: reason for path, reason in reasons(archive).items() if path.startswith("cat/")}
    broken = {f"cat/{name}.jpg": "broken_link" for name in ("gone", "self", "out", "above")}
    assert found == broken | {"cat/up": "link_loop"}


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("name", ["x.zip", "x.tar"])
def test_of_a_name_that_occurs_twice_the_later_counts_and_both_have_a_row(tmp_path, name):
    members = [
        ("cat/1.jpg", image("a")),
        ("dog/1.jpg", image("b")),
        ("cat/1.jpg", image("c")),
        ("cat/1.jpg", image("d")),
    ]
    pack(tmp_path / name, members)
    assert digests(tmp_path) == digests_of(dict(members))
    assert reasons(tmp_path) == {
        name: "opened_archive",
        f"{name}:cat/1.jpg": "repeated",
        f"{name}:cat/1.jpg:2": "repeated",
    }


def test_tars_that_were_joined_are_all_read(tmp_path):
    joined = b"".join(pack(tmp_path / f"{name}.tar", f"{name}/1.jpg").read_bytes() for name in ("cat", "dog"))
    assert digests(kit.put(tmp_path, "x.tar", joined)).keys() == {"cat/1.jpg", "dog/1.jpg"}


def header_offsets(data):
    return [member.offset for member in tarfile.open(fileobj=io.BytesIO(data))]


DAMAGE = {
    "zip cut": ("x.zip", lambda data: data[: len(data) // 2], "is cut off"),
    "zip directory": ("x.zip", lambda data: data.replace(b"PK\1\2", b"PK\1\3"), "has a damaged directory"),
    "tar cut in a member": ("x.tar", lambda data: data[: header_offsets(data)[5] + 600], "is cut off after"),
    "tar cut in a header": ("x.tar", lambda data: data[: header_offsets(data)[5] + 100], "is cut off after"),
    "tar cut between two": ("x.tar", lambda data: data[: header_offsets(data)[5]], "is cut off after"),
    "tar not yet arrived": ("x.tar", lambda data: data[: header_offsets(data)[5]] + bytes(5 << 20), "is cut off after"),
    "tar header": ("x.tar", lambda data: data.replace(b"cat/002", b"cat/00X"), "has a damaged header"),
    "gzip cut": ("x.tar.gz", lambda data: data[: len(data) // 2], "is cut off"),
    "gzip checksum": ("x.tar.gz", lambda data: data[:-8] + bytes(4) + data[-4:], "fails its checksum"),
    "no bytes": ("x.zip", lambda data: b"", "is empty"),
    "a pointer": ("x.tar", lambda data: b"version https://git-lfs.github.com/spec/v1\n", "starts with b'version"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_archive_is_named_and_stops_the_build_whatever_else_is_there(tmp_path, damage):
    name, change, cause = DAMAGE[damage]
    source = kit.make_classes(tmp_path / "source", {"cat": 10})
    root = kit.make_classes(tmp_path / "in", {"dog": 40})
    kit.put(root, name, change(packed(tmp_path / name, source, flags=["--sort=name"] * (name != "x.zip")).read_bytes()))
    with pytest.raises(BuildError, match=f"'{name}' {cause}.*how many it hides is not known"):
        planned(root)
    row = planned(root, max_rejected=1)[name]
    assert (row.status, row.reason) == ("rejected", "bad_archive")
    read = {path: digest for path, digest in digests(root, max_rejected=1).items() if path.startswith("cat")}
    assert read.items() <= digests_of(contents(source)).items() and bool(read) == damage.startswith("tar")


def test_no_cut_of_a_zip_that_holds_a_zip_passes_for_whole(tmp_path):
    inner = pack(tmp_path / "cat.zip", "1.jpg").read_bytes()
    whole = pack(tmp_path / "x.zip", {"cat.zip": inner, "dog/1.jpg": image("1.jpg")}).read_bytes()
    for length in random.Random(0).sample(range(len(whole)), 40):
        with pytest.raises(BuildError, match=r"x\.zip"):
            planned(kit.put(tmp_path, "x.zip", whole[:length]))


@pytest.mark.parametrize(("parts", "is_refused"), [(4, True), (25, False)])
def test_a_part_that_is_cut_off_counts_for_as_many_as_the_others_have(tmp_path, parts, is_refused):
    for part in range(parts):
        last = pack(tmp_path / f"part{part}.zip", " ".join(f"cat/{part}-{number}.jpg" for number in range(8)))
    last.write_bytes(last.read_bytes()[:-30])
    warnings = "\n".join(preview(open_folder(tmp_path), {})["warnings"])
    assert f"'{last.name}' is cut off, which hides about 8 images" in warnings
    assert ("exceed --max-rejected" in warnings) == is_refused


def test_each_image_of_an_encrypted_zip_is_rejected_in_its_name(source, tmp_path):
    archive = packed(tmp_path / "x.zip", source, flags=["-Psecret"])
    with pytest.raises(BuildError, match=r"10 bad_archive .*png' in '.*x\.zip' is encrypted"):
        planned(archive)


@pytest.mark.parametrize("name", ["x.rar", "x.7z", "x.zip.001", "x.zip"])
def test_a_kind_that_is_not_read_stops_the_build(tmp_path, name):
    root = draw(tmp_path / "in", "cat/1.jpg")
    if name == "x.zip":
        kit.put(tmp_path, "big/1.bmp", random.Random(0).randbytes(200_000))
        packed(root / name, tmp_path / "big", flags=["-s64k"])
    else:
        kit.put(root, name, {"x.rar": b"Rar!\x1a\7\0", "x.7z": b"7z\xbc\xaf\x27\x1c"}.get(name, b"PK\3\4") + bytes(99))
    with pytest.raises(BuildError, match=f"'{name}' is .* which is not read. Unpack it"):
        planned(root)


def gzip_of_zeros(header, gigabytes):
    return gzip.compress(header) + gzip.compress(bytes(10**7)) * (100 * gigabytes)


def header(name, size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def nested(tmp_path):
    data = image("1.jpg")
    for name in ("1.jpg", "a.zip", "b.zip", "c.zip"):
        data = pack(tmp_path / "level.zip", {name: data}).read_bytes()
    return data


def with_many_entries(tmp_path):
    data = packed(tmp_path / "a.zip", draw(tmp_path / "a", "1.jpg"), flags=["-fz"]).read_bytes()
    at = data.index(b"PK\6\6") + 32
    return data[:at] + struct.pack("<Q", 10**9) + data[at + 8 :]


def with_huge_members(tmp_path):
    data = pack(tmp_path / "a.zip", {f"{number}.jpg": b"12345" for number in range(9)}).read_bytes()
    true = struct.pack("<III", zlib.crc32(b"12345"), 5, 5)
    return data.replace(true, true[:8] + struct.pack("<I", 4 * 10**9))


def with_linked_folders(tmp_path):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("0/1.jpg"))
        for level, link in ((level, link) for level in range(1, 12) for link in range(9)):
            info = tarfile.TarInfo(f"{level}/{link}")
            info.type, info.linkname = tarfile.SYMTYPE, f"../{level - 1}"
            archive.addfile(info)
    return buffer.getvalue()


BOMBS = {
    "zeros": ("x.tar.gz", lambda _: gzip_of_zeros(header("1.jpg", 8 * 10**9), 8), "inflates to over"),
    "headers": ("x.tar.gz", lambda _: gzip.compress(header("1.jpg", 0) * 10**5), "members plus one for each 10 bytes"),
    "long header": (
        "x.tar.gz",
        lambda _: gzip_of_zeros(header("x", 10**9, tarfile.XHDTYPE), 1),
        "has a header of over",
    ),
    "long name": ("x.tar", lambda _: header("a" * 5000, 0) + bytes(1024), "has a name of over 4,096"),
    "nesting": ("x.zip", nested, "more than 3 deep"),
    "entries": ("x.zip", with_many_entries, "has over 20,000,000 members"),
    "declared": ("x.zip", with_huge_members, "inflates to over 16 GB plus 200 times"),
    "overlap": (
        "x.zip",
        lambda it: zip_of_windows(it / "a.zip", {b"1.jpg": image("1")}, 99).read_bytes(),
        "share their",
    ),
    "links": ("x.tar", with_linked_folders, "members plus one for each 10 bytes"),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_an_archive_past_a_limit_is_refused_in_bounded_memory(tmp_path, monkeypatch, bomb):
    monkeypatch.setattr(limits, "COPIED_BYTES", 10**7)  # the real ones take seconds
    monkeypatch.setattr(limits, "_FREE_MEMBERS", 100)
    monkeypatch.setattr(limits, "RATIO", 20 if bomb == "zeros" else limits.RATIO)
    name, make, cause = BOMBS[bomb]
    archive = kit.put(tmp_path, name, make(tmp_path))
    tracemalloc.start()
    try:
        with pytest.raises(BuildError, match=f"{name}' .*{cause}"):
            planned(archive)
        assert tracemalloc.get_traced_memory()[1] < 80e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["x.zip", "x.tar", "x.tar.gz"])
def test_random_damage_never_gives_a_crash_or_a_wrong_image_of_a_checked_archive(tmp_path, name):
    source = kit.make_classes(tmp_path / "source", {"cat": 2, "dog": 2})
    whole, good, rng = packed(tmp_path / name, source).read_bytes(), digests_of(contents(source)), random.Random(0)
    assert digests(tmp_path / name) == good
    for _ in range(60):
        data = bytearray(whole)
        data[rng.choice([rng.randrange(len(data)), -rng.randrange(1, 400)])] ^= 1 << rng.randrange(8)
        with contextlib.suppress(BuildError):
            found = digests(kit.put(tmp_path, name, data), max_rejected=1)
            assert name == "x.tar" or set(found.values()) <= set(good.values())  # a plain tar has no checksum

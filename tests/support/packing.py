"""Archives, made by the programs and libraries that people make them with."""

import io
import os
import shutil
import struct
import subprocess
import tarfile
import zipfile
import zlib

import kit

os.environ.setdefault("HF_HUB_OFFLINE", "1")


def run(program, *words, cwd):
    subprocess.run([kit.tool(program), *map(str, words)], cwd=cwd, check=True, capture_output=True)


def packed(archive, folder, *names, flags=()):
    """With `zip` or `tar`, from inside the folder."""
    archive.parent.mkdir(parents=True, exist_ok=True)
    if archive.suffix == ".zip":
        archive.unlink(missing_ok=True)
        run("zip", "-r", *flags, archive, *names or ["."], cwd=folder)
    else:
        run("tar", *flags, "-caf", archive, *names or ["."], cwd=folder)
    return archive


def moved_into(archive, folder, *names, **options):
    packed(archive, folder, *names, **options)
    for name in names:
        shutil.rmtree(folder / name) if (folder / name).is_dir() else (folder / name).unlink()
    return archive


def image(name):
    """Different for each name."""
    return kit.encoded(kit.picture(seed=name), "PNG" if name.endswith(".png") else "JPEG")


def pack(path, members):
    """`members` maps names to bytes, or is a text of names. Each of those is an image of its own, or a line of text."""
    if isinstance(members, str):
        members = {it: image(path.name + it) if it.endswith((".jpg", ".png")) else b"text\n" for it in members.split()}
    pairs = members.items() if isinstance(members, dict) else members
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in pairs:
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, data in pairs:
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def contents(root, prefix=""):
    return {prefix + str(path.relative_to(root)): path.read_bytes() for path in sorted(root.rglob("*.[jp][pn]g"))}


def zip_of_windows(path, members, copies=1):
    """With names as raw bytes that no flag explains. `copies` of the directory share the data."""
    body, directory = b"", b""
    for name, data in members.items():
        stored = zlib.compress(data, wbits=-15)
        common = struct.pack("<HHHHHIIIHH", 21, 0, 8, 0, 33, zlib.crc32(data), len(stored), len(data), len(name), 0)
        directory += (b"PK\1\2\x15\0" + common + struct.pack("<HHHII", 0, 0, 0, 0, len(body)) + name) * copies
        body += b"PK\3\4" + common + name + stored
    count = len(members) * copies
    end = b"PK\5\6" + struct.pack("<HHHHIIH", 0, 0, count, count, len(directory), len(body), 0)
    return kit.put(path.parent, path.name, body + directory + end)


def webdataset(pattern, samples, per_shard=1000):
    import webdataset as library

    pattern.parent.mkdir(parents=True, exist_ok=True)
    with library.ShardWriter(str(pattern), maxcount=per_shard, verbose=0) as writer:
        for sample in samples:
            writer.write(sample)


def hub_parquet(path, images, classes=None, **columns):
    """`images` are (path, bytes). `classes` has the names for each column of ids."""
    import datasets

    datasets.disable_progress_bars()
    rows = datasets.Dataset.from_dict({"image": [{"path": name, "bytes": data} for name, data in images], **columns})
    rows = rows.cast_column("image", datasets.Image())
    for column, names in (classes or {}).items():
        kind = datasets.ClassLabel(names=names)
        rows = rows.cast_column(column, datasets.List(kind) if isinstance(columns[column][0], list) else kind)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.to_parquet(path, batch_size=5)
    return path


def as_stored(built):
    """Each record's class, bucket and bytes, by the digest of its source, whatever its path is."""
    rows = built.rows
    return {
        rows[path]["sha256"]: (rows[path]["label"], it["image/class/label"], it["shard"]["shape"], it["image/encoded"])
        for path, it in built.records.items()
    }

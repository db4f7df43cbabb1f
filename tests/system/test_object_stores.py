"""S3 on a real SeaweedFS server, and GCS on an emulator, each behind a proxy that watches and can fail."""

import contextlib
import gzip
import itertools
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import unquote

import annotated
import kit
import labelled
import packing
import pandas as pd
import pytest
import servers
from google.cloud import storage
from in_memory import build

from beam_pipeline import BuildError, DatasetError, StorageError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Missing, Stamp
from beam_pipeline.format import locks, versions
from beam_pipeline.plan import preview
from beam_pipeline.reader import open_dataset
from beam_pipeline.sources.inputs import listing


@pytest.fixture(scope="module", params=["s3", "gs"])
def store(request, tmp_path_factory):
    store = SimpleNamespace(url=f"{request.param}://bucket", requests=[], faults={})
    server = servers.seaweed(tmp_path_factory.mktemp("weed")) if request.param == "s3" else servers.gcs_emulator()

    def relay(method, path, headers, body):
        for words, left in store.faults.items():
            if left and words in unquote(path) + str(body[:400]):
                store.faults[words] -= 1
                return 503, {}, b""
        response = servers.forward(port, method, path, headers, body)
        store.requests.append((method, unquote(path), len(response[2])))
        return response

    with server as port, servers.serving(relay) as proxy, pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"):
            patch.setenv(name, f"http://127.0.0.1:{proxy}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        yield store


def download(url, folder):
    remote = open_folder(url)
    for name, _ in remote.walk(""):
        kit.put(folder, name, remote.read(name))
    return folder


def test_a_large_prefix_is_listed_in_ranges_that_lose_and_repeat_nothing(store):
    root = open_folder(f"{store.url}/ranges")

    def add(names):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: root.write(name, b"x"), names))
        return names

    def parts():
        first = list(listing.scan(root, listing.Visit("a/", frozenset()), share_size=300))
        visits = [found for found in first if isinstance(found, listing.Visit)]
        walked = [[sample.path for sample in listing.walk(root, visit)] for visit in visits]
        return [[found.path for found in first if found not in visits], *walked]

    names = add([*(f"a/{number:07d}.jpg" for number in range(2300)), "a/0004.jpg", "a/001", "a/zebra.jpg", "a/é.jpg"])
    store.requests.clear()
    assert sorted(itertools.chain(*(found := parts()))) == sorted(names)
    assert max(map(len, found)) == 1000 and len(store.requests) < 60

    names += add([f"a/{folder}/deep.jpg" for folder in ("0001", "0002", "0002100", "0003-x", "0004")])
    assert sorted(itertools.chain(*parts())) == sorted(names)


def test_build_update_verify_and_prune(store, tmp_path, capsys):
    local = kit.Built(kit.make_classes(tmp_path / "in", {"many": 60, "odd [1] +%": 4}), tmp_path / "out")
    large = kit.put(local.input, "many/large.bmp", kit.encoded(kit.picture(500, 600), "BMP"))
    kit.put(local.input, "many/empty.jpg", b"")
    source, output = open_folder(f"{store.url}/in"), f"{store.url}/out"
    with ThreadPoolExecutor(8) as pool:
        files = [path for path in local.input.rglob("*") if path.is_file()]
        list(pool.map(lambda path: source.write(str(path.relative_to(local.input)), path.read_bytes()), files))
    for marker in ("many/", "many_$folder$"):
        source.write(marker, b"")

    store.requests.clear()
    store.faults.update({"many/007.jpg": 2, "versions/1.json": 1})
    first = kit.command("build", source.root, output, "--resolution=64", "--workers=2")  # so with worker processes
    assert first.returncode == 0, first.stderr
    build(local.input, local.output, resolution=64)
    remote = kit.Built(local.input, download(output, tmp_path / "first"))
    assert remote.shard_bytes == local.shard_bytes and remote.rows.keys() == local.rows.keys()
    assert not any(store.faults.values())
    reads = sorted(size for method, path, size in store.requests if method == "GET" and "large.bmp" in path)
    assert reads == [16 << 10, large.stat().st_size]

    for name in ("many/001.jpg", "new/1.jpg"):
        source.write(name, kit.put(local.input, name, size=(20, 30)).read_bytes())
    source.delete("many/002.png")
    (local.input / "many/002.png").unlink()
    store.requests.clear()
    assert build(source.root, output).version == build(local.input, local.output).version == 2
    fetched = {path.partition("?")[0].rpartition("in/")[2] for method, path, _ in store.requests if method == "GET"}
    assert {path for path in fetched if path.endswith((".jpg", ".png"))} == {"many/001.jpg", "new/1.jpg"}
    assert not build(source.root, output).published

    assert "Deleted 1 version" in kit.cli(capsys, "prune", output, "--keep=1")[1]
    assert kit.cli(capsys, "verify", output)[0] == 0
    remote = kit.Built(local.input, download(output, tmp_path / "second"))
    assert remote.shard_bytes == local.shard_bytes and len(remote.images()) == 65
    assert {it.name for it in remote.output.glob("[!.]*")} == {
        "transforms",
        *(it.name for it in local.output.glob("[!.]*")),
    }
    open_folder(output).delete(gone := remote.manifest["shards"][0]["path"])
    assert kit.cli(capsys, "verify", output)[:2] == (1, f"{gone} is missing\n")
    assert json.loads(kit.cli(capsys, "info", output, "--json")[1])["version"] == 2


def test_ranks_that_share_a_cache_fetch_each_shard_once_and_both_readers_use_it(store, demo, tmp_path):
    remote, cache = open_folder(f"{store.url}/for training"), tmp_path / "cache"
    for name, content in kit.snapshot(demo.output).items():
        if content:
            remote.write(name, content)
    program = f"""
import sys
from beam_pipeline.reader import open_dataset

data = open_dataset({remote.root!r}, cache={str(cache)!r})
print(flush=True)
sys.stdin.read()
for batch in data.loader(num_workers=3, worker_index=int(sys.argv[1])):
    print(*batch["path"][: int(batch["weight"].sum())])
assert "tensorflow" not in sys.modules
"""
    with contextlib.ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        ranks = [stack.enter_context(servers.running(sys.executable, "-c", program, n, **pipes)) for n in range(3)]
        assert [rank.stdout.readline() for rank in ranks] == ["\n"] * 3
        store.requests.clear()
        for rank in ranks:  # all at once
            rank.stdin.close()
        paths = sorted(path for rank in ranks for path in rank.stdout.read().split())
        assert [rank.wait() for rank in ranks] == [0] * 3
    assert paths == sorted(path for path, row in demo.rows.items() if row["split"] == "train")

    data = open_dataset(remote.root, cache=cache)
    assert sorted(path.decode() for batch in data.batches().as_numpy_iterator() for path in batch["path"]) == paths
    assert len(list(data.loader(balance=True))) == data.steps("train", balance=True)
    for shard in demo.manifest["shards"]:
        sizes = [size for _, path, size in store.requests if shard["path"] in path and size > 2000]
        assert sizes == [shard["bytes"]] * (shard["split"] == "train" and shard["bytes"] > 2000)
    with pytest.raises(DatasetError, match=r"no version 2\. It keeps 1"):
        open_dataset(remote.root, 2, cache=cache)


def test_both_readers_stream_and_a_fork_does_too(store, demo, tmp_path):
    remote = open_folder(f"{store.url}/for streaming [1]")
    for name, content in kit.snapshot(demo.output).items():
        if content:
            remote.write(name, content)
    train = sorted(path for path, row in demo.rows.items() if row["split"] == "train")
    store.requests.clear()
    store.faults[demo.rows[train[0]]["shard"]] = 6
    batches = open_dataset(remote.root).batches().as_numpy_iterator()
    assert sorted(path.decode() for batch in batches for path in batch["path"]) == train
    downloaded = sum(size for _, path, size in store.requests if ".tfrecord" in path and ".idx" not in path)
    assert downloaded == sum(shard["bytes"] for shard in demo.manifest["shards"] if shard["split"] == "train")
    program = f"""
import os, sys
from beam_pipeline.reader import open_dataset

loader = open_dataset({remote.root!r}).loader(epoch=0)
before = [batch["path"] for batch in loader]
if child := os.fork():
    os.waitpid(child, 0)
print(before == [batch["path"] for batch in loader], sum(map(len, before)), "tensorflow" in sys.modules)
"""
    with servers.running(sys.executable, "-c", program, stdout=subprocess.PIPE) as process:
        assert process.communicate(timeout=60)[0] == f"True {len(train)} False\n" * 2


def test_annotations_and_masks_are_read_from_the_store(store, tmp_path):
    """YOLO's paths lead up and down in the bucket, and the masks lie outside the input."""
    local, drawn, top = kit.Built(tmp_path / "pets/in", tmp_path / "out"), annotated.scenes(4), f"{store.url}/pets"
    annotated.yolo(local.input, drawn)
    for stem, scene in drawn.items():
        annotated.put_mask(tmp_path, f"pets/masks/{stem}.png", scene)
    for name, data in kit.snapshot(tmp_path / "pets").items():
        if data:
            open_folder(top).write(name, data)
    build(f"{top}/in", f"{top}/out", annotations=f"{top}/in/data.yaml", masks=f"{top}/masks")
    annotated.assert_as_drawn(kit.Built(None, download(f"{top}/out", local.output)), drawn)


def test_tables_and_captions_are_read_from_the_store(store, tmp_path):
    local = kit.Built(tmp_path / "in", tmp_path / "out")
    options, source, output = labelled.everything(local.input), open_folder(f"{store.url}/scans"), f"{store.url}/labels"
    for name, data in kit.snapshot(local.input).items():
        if data:
            source.write(name, data)
    build(source.root, output, **options | {"table": source.url("scans.csv")})
    build(local.input, local.output, **options)
    remote = kit.Built(local.input, download(output, tmp_path / "first"))
    assert remote.shard_bytes == local.shard_bytes and remote.manifest["settings"]["table"] == ["scans.csv"]

    rows, tables = pd.read_csv(options["table"], sep=";"), open_folder(f"{store.url}/tables")
    for version, content in ((2, rows), (3, rows.replace("spot", "mark"))):  # moved out of the input, and then edited
        tables.write("scans.parquet", content.to_parquet())
        store.requests.clear()
        for folders in ((source.root, output), (local.input, local.output)):
            assert build(*folders, table=tables.url("scans.parquet")).version == version
    assert not [path for _, path, _ in store.requests if ".png" in path or ".txt" in path]
    remote = kit.Built(local.input, download(output, tmp_path / "second"))
    assert remote.shard_bytes == local.shard_bytes and remote.manifest["classes"] == ["clear", "spot", "mark"]
    assert not build(source.root, output).published
    tables.delete("scans.parquet")
    with pytest.raises(BuildError, match=r"tables/scans.parquet' does not exist"):
        build(source.root, output)


@pytest.mark.parametrize("name", ["x.zip", "x.tar", "x.tar.gz", "x.parquet"])
def test_an_archive_on_the_store_is_read_in_few_requests_and_not_at_all_in_an_update(store, tmp_path, name):
    local = kit.Built(kit.make_classes(tmp_path / "files", {"cat": 40, "dog": 40}), tmp_path / "local")
    build(local.input, local.output, resolution=32)
    if name == "x.parquet":
        files = packing.contents(local.input)
        packing.hub_parquet(tmp_path / name, files.items(), label=[path[:3] for path in files])
    else:
        packing.packed(tmp_path / name, local.input)
    source, output = open_folder(f"{store.url}/packed {name}/in"), f"{store.url}/packed {name}/out"
    source.write(name, (tmp_path / name).read_bytes())
    store.requests.clear()
    build(source.url(name), output, resolution=32)
    reads = [
        path for method, path, _ in store.requests if method == "GET" and (f"in/{name}" in path or "unpacked/" in path)
    ]
    assert 0 < len(reads) < 30  # for 80 headers and 80 images
    remote = kit.Built(None, download(output, tmp_path / "copy"))
    assert packing.as_stored(remote) == packing.as_stored(local) and not (remote.output / "work").exists()

    store.requests.clear()
    assert not build(source.url(name), output).published
    assert not [path for _, path, size in store.requests if f"in/{name}" in path and size > 2000]


def test_work_records_go_once_the_output_is_free_and_the_next_runs_stay(store):
    output = open_folder(f"{store.url}/cleared")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: output.write(f"work/{number}.done", b"{}"), range(150)))
    with versions.clearing_work(output):
        assert len(list(output.walk("work/"))) == 150
        output.write("work/next.done", b"{}")
        store.requests.clear()
    assert [method for method, *_ in store.requests] == (["POST"] if store.url.startswith("s3") else ["DELETE"] * 150)
    assert [name for name, _ in output.walk("")] == ["work/next.done"]


def test_conditions_hold_on_the_server(store):
    folder = open_folder(f"{store.url}/conditions")
    assert folder.write("file", b"first", replace=False) and not folder.write("file", b"other", replace=False)
    (entry,) = folder.entries()
    assert folder.read("file", 1, 3, entry.stamp) == b"irs"
    folder.write("file", b"later")
    with pytest.raises(Missing):
        folder.read("file", expect=entry.stamp)


def test_a_lease_keeps_a_second_run_out_and_a_refusal_frees_it(store):
    source, output = open_folder(f"{store.url}/text"), open_folder(f"{store.url}/leased")
    source.write("notes.txt", b"text")
    locks.Lease(output, "other").acquire()
    with pytest.raises(BuildError, match="holds the lease"):
        build(source.root, output.root)
    assert output.size("lease.json")
    with pytest.raises(BuildError, match="no images"):
        build(source.root, output.root, break_lease=True)
    assert output.size("lease.json") is None
    if store.url.startswith("s3"):
        with pytest.raises(UsageError, match="--transform-temp"):
            build(source.root, output.root, beam_args=["--runner=PortableRunner"])


def test_a_mistyped_bucket_is_named_as_such(store, small, capsys):
    absent = f"{store.url}-typo/folder"
    for words in (["build", absent, small.output], ["build", small.input, absent], ["plan", absent], ["info", absent]):
        status, _, message = kit.cli(capsys, *words)
        assert status == 1 and f"The bucket of '{absent}' does not exist" in message, words
    with pytest.raises(BuildError, match="is empty"):
        build(f"{store.url}/typo", small.output)


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_each_build_of_a_process_uses_its_own_storage_options(store, small):
    source, seen = f"{store.url}/nothing", []
    with pytest.raises(BuildError, match="is empty"):
        build(source, small.output)

    def other_endpoint(method, path, headers, body):
        seen.append(path)
        return servers.forward(int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]), method, path, headers, body)

    with servers.serving(other_endpoint) as port, pytest.raises(BuildError, match="is empty"):
        build(source, small.output, beam_args=[f"--s3_endpoint_url=http://127.0.0.1:{port}"])
    assert seen


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_beams_storage_options_reach_a_table_when_input_and_output_are_local(store, tmp_path, monkeypatch):
    built, endpoint = (
        kit.Built(labelled.draw(tmp_path / "in", "a.jpg"), tmp_path / "out"),
        os.environ["AWS_ENDPOINT_URL"],
    )
    open_folder(f"{store.url}/flagged").write("labels.csv", b"file,kind\na.jpg,cat\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{servers.free_ports(1)[0]}")
    flags = [f"--table={store.url}/flagged/labels.csv", "--column=label=kind", f"--s3_endpoint_url={endpoint}"]
    result = kit.command("build", built.input, built.output, *flags, "--workers=1")
    assert result.returncode == 0 and built.manifest["classes"] == ["cat"], result.stderr


def upload_as_gzip(name, data):
    blob = storage.Client.create_anonymous_client().bucket("bucket").blob(name)
    blob.content_encoding = "gzip"
    blob.upload_from_string(data)


@pytest.mark.parametrize("store", ["gs"], indirect=True)
def test_gzip_encoded_objects_build_as_the_files_that_were_uploaded(store, tmp_path):
    local = kit.Built(kit.make_classes(tmp_path / "in", {"cat": 4, "dog": 4}), tmp_path / "out")
    kit.put(local.input, "cat/notes.txt", b"A sidecar. " * 1000)
    kit.put(local.input, "cat/empty.txt", b"")
    for name, format in (("cat/scan.tif", "TIFF"), ("dog/scan.bmp", "BMP")):  # far larger than they are stored
        kit.put(local.input, name, kit.encoded(kit.picture(5, 6, name).resize((600, 500), 0), format))
    kit.put(local.input, "dog/z copy.bmp", (local.input / "dog/scan.bmp").read_bytes())
    source, output = open_folder(f"{store.url}/zipped"), f"{store.url}/unzipped"
    for name, _ in open_folder(local.input).walk(""):
        data = (local.input / name).read_bytes()
        if name == "dog/z copy.bmp":
            source.write(name, data)
        else:  # two have the header and are not compressed
            upload_as_gzip(f"zipped/{name}", data if name.endswith("001.jpg") else gzip.compress(data))

    build(source.root, output, resolution=64, drop_duplicates=True)
    build(local.input, local.output, resolution=64, drop_duplicates=True)
    remote = kit.Built(local.input, download(output, tmp_path / "copy"))
    assert remote.shard_bytes == local.shard_bytes and remote.rows["dog/z copy.bmp"]["reason"] == "duplicate"
    for column in ("bytes", "status", "reason", "sha256", "fingerprint"):
        assert all(remote.rows[path][column] == row[column] for path, row in local.rows.items()), column
    assert not build(source.root, output).published


@pytest.mark.parametrize("store", ["gs"], indirect=True)
def test_a_damaged_gzip_object_is_named_and_never_read_in_part(store, monkeypatch):
    monkeypatch.setattr("beam_pipeline.filesystems.folder.RETRY_WAITS", ())
    whole, folder = gzip.compress(bytes(range(256)) * 40), open_folder(f"{store.url}/damaged")
    damaged = {"cut.png": whole[:-20], "joined.png": whole * 2, "garbled.png": whole[:12] + bytes(20) + whole[32:]}
    for name, data in damaged.items():
        upload_as_gzip(f"damaged/{name}", data)
    entries = list(folder.entries())
    assert len(entries) == 3
    for entry in entries:
        with pytest.raises(StorageError, match=f"Could not read '{folder.url(entry.name)}'"):
            folder.read(entry.name, expect=entry.stamp)


@pytest.mark.parametrize("store", ["gs"], indirect=True)
def test_a_lifecycle_rule_changes_nothing_and_stamps_with_a_time_stay_valid(store, tmp_path, monkeypatch):
    source, output = open_folder(f"{store.url}/aging"), f"{store.url}/aged"
    for name in ("cat/1.jpg", "dog/1.jpg"):
        source.write(name, kit.put(tmp_path, name).read_bytes())
    with monkeypatch.context() as patch:  # as earlier releases stored them
        patch.setattr(
            "beam_pipeline.filesystems.gcs._stamp_of", lambda blob, size: Stamp(size, 1, str(blob.generation))
        )
        build(source.root, output)
    stamp, port = source.stamp("cat/1.jpg"), int(os.environ["STORAGE_EMULATOR_HOST"].rpartition(":")[2])

    def aged(method, path, headers, body):
        """The emulator has no lifecycle rules."""
        status, sent, content = servers.forward(port, method, path, headers, body)
        if "aging" in path:
            content = re.sub(rb'("updated": ?")20\d\d', rb"\g<1>2099", content)
            moved.append(b'"2099-' in content)
        return status, sent, content

    with servers.serving(aged) as proxy:
        moved = []
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{proxy}")
        assert open_folder(source.root).stamp("cat/1.jpg") == stamp and moved == [True]
        store.requests.clear()
        assert not build(source.root, output).published
    assert not [path for _, path, _ in store.requests if ".jpg" in path]


@pytest.mark.parametrize("store", ["s3"], indirect=True)
def test_objects_in_glacier_are_all_named_before_any_is_read(store, tmp_path, monkeypatch):
    """SeaweedFS has no archive tier, so a proxy marks objects as S3's documentation says that S3 does."""
    source, port = open_folder(f"{store.url}/cold"), int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2])
    for name in ("cat/warm.jpg", "cat/thawed.jpg", *(frozen := [f"dog/frozen{number}.jpg" for number in range(5)])):
        source.write(name, kit.put(tmp_path, name).read_bytes())
    restored = b"<RestoreStatus><RestoreExpiryDate>2100-01-01T00:00:00Z</RestoreExpiryDate></RestoreStatus>"

    def glacier(method, path, headers, body):
        if "frozen" in path:
            return 403, {}, b"<Error><Code>InvalidObjectState</Code></Error>"
        status, sent, content = servers.forward(port, method, path, headers, body)
        if "list-type" in path:
            content = re.sub(rb"((?:frozen|thawed)(?:(?!STANDARD).)*)STANDARD", rb"\1GLACIER", content)
            if "x-amz-optional-object-attributes" in headers:
                content = content.replace(b"thawed.jpg</Key>", b"thawed.jpg</Key>" + restored)
        return status, sent | {"Content-Length": len(content)} if "list-type" in path else sent, content

    with servers.serving(glacier) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy}")
        with pytest.raises(BuildError, match=r"(?s)5 objects in an archive tier.*restore-object.*--exclude") as refusal:
            preview(open_folder(source.root), {})
        assert all(name in str(refusal.value) for name in frozen)
        assert preview(open_folder(source.root), {"exclude": "frozen*"})["counts"]["written"] == 2
        with pytest.raises(StorageError, match=r"frozen0\.jpg' is in an archive tier"):
            open_folder(source.root).read(frozen[0])

"""S3 on a real SeaweedFS server, and GCS on an emulator, each behind a proxy that watches and can fail."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import unquote

import kit
import pytest
import servers

from beam_pipeline import BuildError, UsageError, build
from beam_pipeline.storage import open_folder
from beam_pipeline.storage.folder import Missing
from beam_pipeline.store import locks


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


def test_build_update_verify_and_prune(store, tmp_path, capsys):
    local = kit.Built(kit.make_classes(tmp_path / "in", {"many": 1010, "odd [1] +%": 4}), tmp_path / "out")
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
    build(source.root, output, resolution=64)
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
    assert remote.shard_bytes == local.shard_bytes and len(remote.images()) == 1015
    assert {path.name for path in remote.output.glob("[!.]*")} == {path.name for path in local.output.glob("[!.]*")}
    open_folder(output).delete(gone := remote.manifest["shards"][0]["path"])
    assert kit.cli(capsys, "verify", output)[:2] == (1, f"{gone} is missing\n")
    assert json.loads(kit.cli(capsys, "info", output, "--json")[1])["version"] == 2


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

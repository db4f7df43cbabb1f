"""A dataset at a URL that TensorFlow reads in place, such as gs://."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

from beam_pipeline.format import names, versions
from beam_pipeline.format.manifest import Manifest, Shard
from beam_pipeline.reader.files import Files, check_size


class RemoteFiles(Files):
    def manifest(self, version: int | None) -> Manifest:
        """As `versions.load`, which would need the cloud's own library."""
        url = f"{self.root}/{names.MANIFEST if version is None else names.version(version)}"
        try:
            with tf.io.gfile.GFile(url, "rb") as stream:
                return Manifest.parse(stream.read(), url)
        except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError):
            folder = f"{self.root}/{names.VERSIONS}"
            found = tf.io.gfile.listdir(folder) if tf.io.gfile.isdir(folder) else []
            raise versions.absent(self.root, version, sorted(filter(None, map(names.version_number, found)))) from None

    def holds(self, name: str) -> bool:
        return bool(tf.io.gfile.exists(f"{self.root}/{name}"))

    def provide_shards(self, shards: Sequence[Shard]) -> None:
        def check(shard: Shard) -> None:
            path = f"{self.root}/{shard.path}"
            try:
                size = tf.io.gfile.stat(path).length
            except tf.errors.NotFoundError:
                size = None
            check_size(path, size, shard)

        with ThreadPoolExecutor(32) as pool:
            list(pool.map(check, shards))

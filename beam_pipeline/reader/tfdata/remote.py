"""A dataset at a URL that TensorFlow reads in place, such as gs://."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

from beam_pipeline.format.manifest import Shard
from beam_pipeline.reader.files import Files, check_size


class RemoteFiles(Files):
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

    def _read(self, name: str) -> bytes | None:
        try:
            with tf.io.gfile.GFile(f"{self.root}/{name}", "rb") as stream:
                return bytes(stream.read())
        except (tf.errors.NotFoundError, tf.errors.FailedPreconditionError):
            return None

    def _names_in(self, folder: str) -> list[str]:
        path = f"{self.root}/{folder}"
        return list(tf.io.gfile.listdir(path)) if tf.io.gfile.isdir(path) else []

"""Reading one shard in tf.data, with errors that name their cause."""

import tensorflow as tf

from beam_pipeline.format import names
from beam_pipeline.reader.storage.files import DAMAGED, Files, pruned_message
from beam_pipeline.reader.tfdata.shares import ShardShare

_READ_BUFFER = 64 << 10


class ShardReader:
    def __init__(self, files: Files, version: int) -> None:
        self.root, self._pruned = files.root, pruned_message(files.location, version)
        self._own, self._current = (f"{files.root}/{name}" for name in (names.version(version), names.MANIFEST))

    def read(
        self, share: ShardShare, path: tf.Tensor, start: tf.Tensor, count: tf.Tensor, take: tf.Tensor
    ) -> tf.data.Dataset:
        """The worker's records of one shard, each with the shard's path, in one pass over the file.

        TensorFlow's error for a damaged record leaves out the file's name. So errors only end the records, and asking
        for one more then fails by name.
        """
        data = tf.data.Dataset
        records = _until_an_error(tf.data.TFRecordDataset(path, buffer_size=_READ_BUFFER), count)
        marked = data.zip(records, data.from_tensor_slices((share.mask(start, count), tf.fill([count], path))))
        own = marked.filter(lambda _, marks: marks[0]).map(lambda record, marks: (record[0], marks[1]))
        return own.concatenate(self._causes(path).map(_failing)).take(take)

    def _causes(self, path: tf.Tensor) -> tf.data.Dataset:
        """Its first element is the message. The rule for a pruned version is that of `Files.noticing_pruning`."""
        data = tf.data.Dataset
        own, current = (
            data.zip(_until_an_error(_bytes_of(name), 1), data.from_tensors(name == self._current))
            for name in (self._own, self._current)
        )
        pruned = own.concatenate(current).take(1).filter(lambda _, is_current: is_current).map(lambda *_: self._pruned)
        damaged = data.from_tensors(tf.strings.join(["The shard", path, DAMAGED], " ")).repeat()
        reopened = data.zip(_bytes_of(path).concatenate(data.from_tensors("")), damaged).map(lambda _, words: words)
        return pruned.concatenate(reopened)


def _failing(message: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    with tf.control_dependencies([tf.Assert(tf.size(message) < 0, [message])]):
        return tf.identity(message), tf.identity(message)


def _until_an_error(items: tf.data.Dataset, most: tf.Tensor | int) -> tf.data.Dataset:
    """Each with its number. Without the range, `ignore_errors` would try for ever to open a file that it cannot."""
    return tf.data.Dataset.zip(items, tf.data.Dataset.range(most)).ignore_errors()


def _bytes_of(path: tf.Tensor | str) -> tf.data.Dataset:
    """If the file cannot be opened, its error says why."""
    return tf.data.FixedLengthRecordDataset(path, record_bytes=1, buffer_size=1)

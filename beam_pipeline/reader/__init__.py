"""Datasets as batches: through tf.data, or for PyTorch and JAX through a loader that needs no TensorFlow."""

from beam_pipeline.reader.dataset import ImageDataset, open_dataset

__all__ = ["ImageDataset", "open_dataset"]

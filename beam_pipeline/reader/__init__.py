"""Datasets as tf.data batches. Needs TensorFlow and nothing else."""

from beam_pipeline.reader.dataset import ImageDataset, open_dataset

__all__ = ["ImageDataset", "open_dataset"]

"""The sequence as a PyTorch Dataset. Lightning's `from_datasets` takes any other sequence for a list of datasets."""

from torch.utils.data import Dataset

from beam_pipeline.reader.examples.sequence import Examples


class TorchExamples(Examples, Dataset):
    pass

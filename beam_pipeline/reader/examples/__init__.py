"""A split as a sequence of single images, for PyTorch's DataLoader and the trainers that are built on it.

`sequence.py` is what a user holds. It reads records as the loader does. `sampling.py` orders them as the loader would,
and `collating.py` makes a batch of any of them. Only those two and `pytorch.py` need PyTorch.
"""

"""The reader for numpy, JAX and PyTorch. It reads records by position, and needs no TensorFlow.

`loader.py` is what a user holds. For each pass, `source.py` takes the steps that ../epochs/ plans, and `assembling.py`
makes each batch of what `reading.py` reads, in the processes of `processes.py`. `pytorch.py` and `device.py` alone need
PyTorch.
"""

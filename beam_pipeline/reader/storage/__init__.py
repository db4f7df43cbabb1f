"""Where the readers get a dataset's bytes.

`files.py` reads a folder, `cache.py` a whole local copy, and `streamed.py` ranges of a store, which `range_cache.py`
may keep. `index.py` finds a record, `payloads.py` checks it, and `read_ahead.py` has a stream's records there in time.
"""

"""What a process of processes.py runs. It is sent tasks, and puts each one's pixels in a slot of shared memory."""

import mmap
import os
import pickle
import queue
import sys
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from beam_pipeline.errors import BeamPipelineError
from beam_pipeline.reader.loader.assembling import Assembler, BatchTask
from beam_pipeline.reader.loader.slots import PATH_BYTES


def main() -> NoReturn:
    """Of a new interpreter, which is sent its Assembler first."""
    parent, pipe, memory = map(int, sys.argv[1:])
    serve(parent, Connection(pipe), mmap.mmap(memory, 0), None)


def serve(parent: int, pipe: Connection, memory: mmap.mmap, assembler: Assembler | None) -> NoReturn:
    # Once glibc has freed a block this large, it keeps freed memory. Fetching it anew for each batch costs 4%.
    np.empty(30 << 20, np.uint8)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(parent, pipe, inbox), daemon=True).start()
    pickled = b"" if assembler else inbox.get()
    while True:
        task, offset, room, lengths = pickle.loads(inbox.get())
        if lengths:  # of the records that are in the slot
            memory.seek(offset)
            task = task._replace(records=task.records._replace(payloads=list(map(memory.read, lengths))))
        try:
            assembler = assembler or pickle.loads(pickled)
            reply = _reply(assembler, task, memory, offset, room)
        except Exception as error:  # noqa: BLE001  # the caller raises it
            # Another library's error might not unpickle.
            reply = error if isinstance(error, BeamPipelineError) else BeamPipelineError(f"A loader failed: {error!r}")
            reply.add_note(f"In the loader's process:\n{traceback.format_exc()}")
        try:
            pipe.send(reply)
        except OSError:
            os._exit(0)


def _receive(parent: int, pipe: Connection, inbox: queue.SimpleQueue[bytes]) -> NoReturn:
    """Takes tasks as they come, so that neither end can block the other. Ends the process if its parent has gone.

    The pipe alone would not tell, since the parent's other children may hold its end.
    """
    try:
        while os.getppid() == parent:
            if pipe.poll(0.5):
                inbox.put(pipe.recv_bytes())
    finally:
        os._exit(0)


def _reply(assembler: Assembler, task: BatchTask, memory: mmap.mmap, offset: int, room: int) -> Any:
    """The batch. For an `image` that is in the slot it has None if that is an array, and else its pickle's length."""

    def in_slot(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        return np.ndarray(shape, dtype, memory, offset)

    def working_on(path: str) -> None:
        text = path.encode()[: PATH_BYTES - 1] + b"\0"
        memory[: len(text)] = text

    batch = assembler.batch(task, in_slot, working_on)
    working_on("")
    if isinstance(batch["image"], np.ndarray):
        return batch | {"image": None}
    if len(pickled := pickle.dumps(batch["image"], pickle.HIGHEST_PROTOCOL)) > room:
        return batch
    memory[offset : offset + len(pickled)] = pickled
    return batch | {"image": len(pickled)}

"""Making batches in other processes, which last for one pass. process_main.py is their end.

Threads would share the interpreter's lock with each other, with a Python `augment` and with the training loop.
A process writes a batch's pixels into a slot of shared memory, and the caller's array is a view of that slot.
"""

import collections
import contextlib
import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Generator, Iterable
from multiprocessing.connection import Connection, Pipe

import cloudpickle

from beam_pipeline.errors import BeamPipelineError, UsageError
from beam_pipeline.process import interpreter_environment
from beam_pipeline.reader.loader.assembling import Assembler, BatchTask
from beam_pipeline.reader.loader.process_main import serve
from beam_pipeline.reader.loader.reading import Batch
from beam_pipeline.reader.loader.slots import PATH_BYTES, Slots
from beam_pipeline.text import how_it_ended, quoted

_AHEAD = 2  # tasks that each process has in hand
_LENT = 2  # slots of each that the caller may hold. A caller who keeps more batches gets copies
SLOTS = _AHEAD + _LENT
_PROGRAM = "from beam_pipeline.reader.loader.process_main import main; main()"
_ONE_CORE_AND_NO_GPU = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_PLATFORMS": "cpu",
}


def in_processes(
    assembler: Assembler, tasks: Iterable[BatchTask], count: int, slot_bytes: int, after_fork: Callable[[], None] | None
) -> Generator[Batch, None, None]:
    """The tasks' batches, in order. The processes end as the iterator does, or as it is closed.

    With `after_fork` they are forks, which start at once and have PyTorch loaded. Otherwise they are new interpreters,
    since JAX and TensorFlow do not survive a fork. Neither kind runs the caller's script again.
    """
    with contextlib.ExitStack() as stack:
        pickled = b"" if after_fork else _pickled(assembler)
        processes = [
            stack.enter_context(contextlib.closing(_Process(assembler, slot_bytes, after_fork))) for _ in range(count)
        ]
        for process in processes if pickled else ():
            process.send(pickled)
        waiting: collections.deque[_Process] = collections.deque()
        for number, (process, task) in enumerate(zip(itertools.cycle(processes), tasks)):
            done = [waiting.popleft().result()] if len(waiting) == _AHEAD * count else []
            process.submit(task)
            waiting.append(process)
            if not number and task.records.payloads:  # a stream's first batch does not wait for the next ones' bytes
                done = [waiting.popleft().result()]
            yield from done
        while waiting:
            yield waiting.popleft().result()


def _pickled(assembler: Assembler) -> bytes:
    try:
        return bytes(cloudpickle.dumps(assembler))
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        raise UsageError(f"augment cannot be sent to another process: {error}. Give processes=0.") from error


class _Process:
    def __init__(self, assembler: Assembler, slot_bytes: int, after_fork: Callable[[], None] | None) -> None:
        self._assembler, self._parent = assembler, os.getpid()
        self._slots = Slots(SLOTS, slot_bytes)
        self._submitted: collections.deque[tuple[BatchTask, int]] = collections.deque()
        self._pipe, theirs = Pipe()
        with theirs:
            try:
                self._process = self._fork(theirs, after_fork) if after_fork else self._spawn(theirs)
            except OSError as error:
                raise BeamPipelineError(
                    f"Could not start a process for the loader: {error.strerror}. Give a lower processes=."
                ) from error

    def send(self, message: bytes) -> None:
        with contextlib.suppress(OSError):  # it has died, as `result` will say
            self._pipe.send_bytes(message)

    def submit(self, task: BatchTask) -> None:
        """A stream's records go into the slot, if they fit. The process takes them out before it writes any pixel."""
        offset, room, payloads = self._slots.free.pop(), self._slots.slot_bytes, task.records.payloads or []
        lengths = list(map(len, payloads)) if sum(map(len, payloads)) <= room else []
        if lengths:
            task = task._replace(records=task.records._replace(payloads=None))
            self._slots.memory.seek(offset)
            for payload in payloads:
                self._slots.memory.write(payload)
        self._submitted.append((task, offset))
        self.send(pickle.dumps((task, offset, room, lengths)))

    def result(self) -> Batch:
        try:
            reply = self._pipe.recv()
        except (EOFError, OSError):
            raise self._died() from None
        if isinstance(reply, Exception):
            raise reply
        task, offset = self._submitted.popleft()
        slots, assembler = self._slots, self._assembler
        if reply["image"] is None and task.shape:
            take = slots.lent if len(slots.free) + len(self._submitted) >= _AHEAD else slots.copied
            return dict(
                reply, image=take(offset, assembler.image_shape(len(task.repeats), task.shape), assembler.dtype)
            )
        if isinstance(reply["image"], int):
            reply["image"] = pickle.loads(memoryview(slots.memory)[offset : offset + reply["image"]])
        slots.free.append(offset)
        return dict(reply)

    def close(self) -> None:
        if os.getpid() != self._parent:  # a fork of the caller's, which is ending
            return
        self._process.kill()
        self._process.wait()
        self._pipe.close()
        self._slots.close()

    def _spawn(self, pipe: Connection) -> subprocess.Popen[bytes]:
        variables = interpreter_environment(_ONE_CORE_AND_NO_GPU)
        descriptors = pipe.fileno(), self._slots.file.fileno()
        words = [sys.executable, "-P", "-c", _PROGRAM, *map(str, (self._parent, *descriptors))]
        # In a group of its own, so that Ctrl-C reaches only the caller.
        return subprocess.Popen(words, stdin=subprocess.DEVNULL, pass_fds=descriptors, env=variables, process_group=0)

    def _fork(self, pipe: Connection, after_fork: Callable[[], None]) -> "_Fork":
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()  # or the fork might write the same text again
        if pid := os.fork():
            return _Fork(pid)
        try:
            gc.freeze()  # the caller's garbage may hold memory of a GPU, which a fork must not free
            for number in signal.valid_signals():
                if callable(signal.getsignal(number)):  # Ctrl-C, or a handler that saves a checkpoint
                    signal.signal(number, lambda *_: None)
            after_fork()
            serve(self._parent, pipe, self._slots.memory, self._assembler)
        finally:
            os._exit(1)

    def _died(self) -> BeamPipelineError:
        what = how_it_ended(self._process.wait())
        path = self._slots.memory[:PATH_BYTES].partition(b"\0")[0].decode(errors="replace")
        advice = "If memory ran out, give a lower processes=. With processes=0, the work is done in your own process."
        return BeamPipelineError(f"A process of the loader {what}{path and f' at the image {quoted(path)}'}. {advice}")


class _Fork:
    """Has the two methods of Popen that are needed."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._status: int | None = None

    def kill(self) -> None:
        if self._status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)

    def wait(self) -> int:
        if self._status is None:
            self._status = 0
            with contextlib.suppress(ChildProcessError):  # a program that ignores SIGCHLD is given no status
                self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status

"""The shared memory into which one process writes batches, and whose slots the caller borrows as arrays."""

import contextlib
import ctypes
import math
import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

PATH_BYTES = 1 << 16  # the memory starts with the path of the image in hand; a whole number of pages
_MREMAP_TO_ADDRESS = 3  # Linux's MREMAP_MAYMOVE | MREMAP_FIXED


class _Mapping(mmap.mmap):
    """One slot, mapped by itself."""

    lent_bytes = 0  # of the array that the caller holds
    is_shared = True


_mappings: weakref.WeakSet[_Mapping] = weakref.WeakSet()


class Slots:
    """A slot is known by its offset."""

    def __init__(self, count: int, least_bytes: int) -> None:
        self.slot_bytes = (least_bytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        self._offsets = range(PATH_BYTES, PATH_BYTES + count * self.slot_bytes, self.slot_bytes)
        self.free = list(self._offsets)
        # Unlike a file in /dev/shm, which is small in containers, this has no name that could stay behind.
        self.file = open(os.memfd_create("beam-pipeline-batches"), "r+b")  # noqa: SIM115  # until `close`
        self.file.truncate(self._offsets.stop)
        self.memory = mmap.mmap(self.file.fileno(), 0)
        self._mappings: dict[int, _Mapping] = {}

    def copied(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """The slot is free again at once."""
        image = np.ndarray(shape, dtype, self.memory, offset).copy()
        self.free.append(offset)
        return image

    def lent(self, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """The slot is free again once the array, and every view and tensor that shares its memory, has gone."""
        mapping = self._mappings.get(offset)
        if mapping is None or not mapping.is_shared:
            mapping = self._mappings[offset] = _Mapping(self.file.fileno(), self.slot_bytes, offset=offset)
            _mappings.add(mapping)
        image = np.frombuffer(mapping, dtype, math.prod(shape))
        mapping.lent_bytes = image.nbytes
        weakref.finalize(image, _give_back, mapping, self.free, offset)
        return image.reshape(shape)

    def close(self) -> None:
        """A batch that is kept holds only its own slot from now on."""
        for offset in self._offsets:
            if offset not in self._mappings or not self._mappings[offset].lent_bytes:
                with contextlib.suppress(OSError):
                    self.memory.madvise(mmap.MADV_REMOVE, offset, self.slot_bytes)
        self._mappings.clear()
        self.memory.close()
        self.file.close()


def _give_back(mapping: _Mapping, free: list[int], offset: int) -> None:
    mapping.lent_bytes = 0
    free.append(offset)


def _unshare_lent_slots() -> None:
    """Runs before each fork. A child would go on sharing a lent slot, and so see the later batches that go into it.

    So a private copy takes the slot's place, at the same address and in one step, since a thread may be reading it.
    """
    for mapping in [each for each in _mappings if each.lent_bytes and each.is_shared]:
        libc, size = ctypes.CDLL(None, use_errno=True), ctypes.c_size_t(mapping.lent_bytes)
        libc.mmap.restype = libc.mremap.restype = ctypes.c_ssize_t
        address = ctypes.c_void_p(np.frombuffer(mapping, np.uint8).ctypes.data)
        access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        copy = ctypes.c_void_p(_succeeded(libc.mmap(None, size, access, kind, -1, ctypes.c_long(0))))
        ctypes.memmove(copy, address, size.value)
        _succeeded(libc.mremap(copy, size, size, _MREMAP_TO_ADDRESS, address))
        mapping.is_shared = False


def _succeeded(result: int) -> int:
    if result == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if hasattr(os, "memfd_create"):
    os.register_at_fork(before=_unshare_lent_slots)

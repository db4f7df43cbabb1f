"""The loader as a PyTorch IterableDataset: its rank, torchvision's transforms, and life inside a DataLoader."""

import contextlib
import dataclasses
import functools
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
import torch
import torch.distributed
from PIL import Image
from torch.utils.data import IterableDataset, get_worker_info

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.format.samples import stable_hash
from beam_pipeline.reader.annotated import Marks
from beam_pipeline.reader.files import Files
from beam_pipeline.reader.loader.assembling import Assembler, Batch
from beam_pipeline.reader.loader.augmenting import Augmenter
from beam_pipeline.reader.loader.device import Sender
from beam_pipeline.reader.loader.loader import Latest, Loader, Options
from beam_pipeline.reader.loader.passes import CELLS, Position
from beam_pipeline.reader.request import Keywords


class TorchAugmenter(Augmenter):
    """`augment` gets a uint8 tensor [C, h, w], as from torchvision's own decoders."""

    @contextlib.contextmanager
    def random_states_kept(self) -> Iterator[None]:
        with super().random_states_kept(), torch.random.fork_rng(devices=[]):
            yield

    def seed_generators(self, seed: int) -> None:
        super().seed_generators(seed)
        torch.default_generator.manual_seed(seed)

    def _given(self, image: Any) -> Any:
        if isinstance(image, np.ndarray):
            image = torch.from_numpy(np.require(image, requirements="W"))
        return image.permute(2, 0, 1)

    def _taken(self, returned: Any, image: Any) -> Any:
        if isinstance(returned, Image.Image):
            returned = torch.from_numpy(np.atleast_3d(np.array(returned))).permute(2, 0, 1)
        if not isinstance(returned, torch.Tensor) or returned.dtype != torch.uint8:
            found = returned.dtype if isinstance(returned, torch.Tensor) else type(returned).__name__
            raise UsageError(
                f"It must return a uint8 tensor or a PIL image; found {found}. The loader makes floats and normalizes "
                "them, so leave out ToTensor, ToDtype and Normalize, or end with ToDtype(torch.uint8, scale=True)."
            )
        result = returned.as_subclass(torch.Tensor).movedim(0, -1)
        return result.numpy() if isinstance(image, np.ndarray) else result.to(image.device)

    def _given_marks(self, marks: Marks, given: Any) -> Marks:
        return {key: torch.from_numpy(value).to(given.device) for key, value in marks.items()}

    def _taken_marks(self, returned: Marks) -> Marks:
        return {key: torch.as_tensor(value).as_subclass(torch.Tensor).cpu().numpy() for key, value in returned.items()}


def _distributed_rank() -> tuple[int, int]:
    """The number of ranks, and this one."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size(), torch.distributed.get_rank()
    return 1, 0


class TorchLoader(Loader, IterableDataset):
    def __init__(self, files: Files, manifest: Manifest, given: Keywords, options: Options, latest: Latest) -> None:
        self._is_rank_given = given.has_rank
        self._shared = torch.zeros(CELLS, dtype=torch.int64, device="cpu").share_memory_()
        if not self._is_rank_given:
            count, index = _distributed_rank()
            given = given._replace(num_workers=count, worker_index=index)
        self._passes_as_copy = 0
        super().__init__(files, manifest, given, options, latest)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._shared.share_memory_()  # a deep copy's is private

    def __iter__(self) -> Iterator[Any]:
        schedule, worker = self._request.schedule, get_worker_info()
        if not self._is_rank_given and _distributed_rank()[0] not in (1, schedule.num_workers):
            raise UsageError("This loader was made before init_process_group(), and so has no rank. Make it after.")
        if worker is None:
            return super().__iter__()
        if self._sender.device.type != "cpu":
            raise UsageError("A DataLoader's workers cannot use a GPU. Use the loader by itself, or leave device= out.")
        self._passes_as_copy += 1
        token = stable_hash(f"{worker.seed - worker.id}/{worker.num_workers}/{self._passes_as_copy}")
        start = self._start(self._passes.join(worker.id, worker.num_workers, token))
        # The DataLoader asks its workers in turn, so the batches keep their order.
        batches = self._source.batches(start._replace(step=start.step + worker.id), worker.num_workers, here=True)
        return map(self._finished, batches)

    def state_dict(self) -> dict[str, Any]:
        if get_worker_info() or self._passes.is_with_copies:
            raise UsageError(
                "A DataLoader's workers read ahead, so the loader cannot tell how many batches were used. "
                "Use it without a DataLoader, or count them and resume with epoch= and start_step=."
            )
        return super().state_dict()

    def _assembler(self, files: Files, options: Options) -> Assembler:
        assembler = Assembler.of(files, self._request, TorchAugmenter)
        self._sender = Sender(assembler, options.device, options.decode_on_device, self._request.mask)
        if self._sender.takes_stored_pixels:
            return dataclasses.replace(assembler, normalize=False, leaves_jpegs=options.decode_on_device)
        return dataclasses.replace(assembler, channels_first=True)

    def _cells(self) -> Any:
        return self._shared

    def _batches(self, start: Position) -> Generator[Batch, None, None]:
        return self._source.batches(start, after_fork=functools.partial(torch.set_num_threads, 1))

    def _converted(self, batch: Batch) -> Batch:
        return self._sender.sent(batch)

"""The loader as a PyTorch IterableDataset: its rank, torchvision's transforms, and life inside a DataLoader."""

import contextlib
import dataclasses
import functools
from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np
import torch
import torch.distributed
from PIL import Image
from torch.utils.data import IterableDataset, get_worker_info

from beam_pipeline.errors import UsageError
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.reader.epochs.planner import Handover, Position
from beam_pipeline.reader.loader import trainers
from beam_pipeline.reader.loader.assembling import Assembler
from beam_pipeline.reader.loader.augmenting import Augmenter
from beam_pipeline.reader.loader.device import DeviceCopier
from beam_pipeline.reader.loader.loader import Latest, Loader, Options
from beam_pipeline.reader.loader.passes import CELLS
from beam_pipeline.reader.loader.reading import Batch
from beam_pipeline.reader.moving import SpatialTargets
from beam_pipeline.reader.request import Keywords
from beam_pipeline.reader.storage.files import Files
from beam_pipeline.text import stable_hash

_USE_EXAMPLES = (
    "Use data.examples(split): as the Trainer's dataset, or for Accelerate in "
    "DataLoader(examples, batch_sampler=examples.batch_sampler(32), collate_fn=examples.collate)."
)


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

    def _given_targets(self, targets: SpatialTargets, given: Any) -> SpatialTargets:
        return {key: torch.from_numpy(value).to(given.device) for key, value in targets.items()}

    def _taken_targets(self, returned: SpatialTargets) -> SpatialTargets:
        return {key: torch.as_tensor(value).as_subclass(torch.Tensor).cpu().numpy() for key, value in returned.items()}


def distributed_rank() -> tuple[int, int]:
    """The number of ranks, and this one."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size(), torch.distributed.get_rank()
    return 1, 0


class TorchLoader(Loader, IterableDataset):
    def __init__(self, files: Files, manifest: Manifest, given: Keywords, options: Options, latest: Latest) -> None:
        self._is_rank_given = given.has_rank
        self._shared = torch.zeros(CELLS, dtype=torch.int64, device="cpu").share_memory_()
        if not self._is_rank_given:
            count, index = distributed_rank()
            given = given._replace(num_workers=count, worker_index=index)
        self._passes_as_copy = 0
        self._has_met_lightning = False
        super().__init__(files, manifest, given, options, latest)

    def __getstate__(self) -> dict[str, Any]:
        self._check_ranks()  # a spawned worker cannot tell who started it
        return self.__dict__

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._shared.share_memory_()  # a deep copy's is private

    def __len__(self) -> int:
        """Lightning asks for it before it starts a DataLoader's workers, which is the only chance to resume those."""
        if not self._has_met_lightning:
            self._follow_trainer()
        return super().__len__()

    def set_epoch(self, epoch: int) -> None:
        self._check_ranks()  # Accelerate calls this on every rank, but may read on the first alone
        super().set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:
        self._check_ranks()
        if (worker := get_worker_info()) is None:
            return super().__iter__()
        if self._copier.device.type != "cpu":
            raise UsageError("A DataLoader's workers cannot use a GPU. Use the loader by itself, or leave device= out.")
        self._passes_as_copy += 1
        token = stable_hash(f"{worker.seed - worker.id}/{worker.num_workers}/{self._passes_as_copy}")
        start, handover = self._begun(self._passes.join(worker.id, worker.num_workers, token))
        if self._passes.count > 1:  # the copies of the first pass have done that
            self._source.stop_watching()
        # The DataLoader asks its workers in turn, so the batches keep their order.
        first = start._replace(step=start.step + worker.id)
        batches = self._source.batches(first, handover, worker.num_workers, here=True)
        return map(self._finished, batches)

    def state_dict(self) -> dict[str, Any]:
        if get_worker_info() or self._passes.is_with_copies:
            raise UsageError(
                "A DataLoader's workers read ahead, so the loader cannot tell how many batches were used. "
                "Use it without a DataLoader, or count them and resume with epoch= and start_step=."
            )
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._follow_trainer()  # Lightning may take the epoch for finished, and never ask for a batch

    def _check_ranks(self) -> None:
        """Refuses whatever would give the ranks other shares than this loader reckons with."""
        ranks = self._request.schedule.num_workers
        is_divided = ranks > 1 or not self._is_rank_given
        if is_divided and (trainers.accelerate_processes() or 1) > 1:
            if trainers.is_called_by_accelerate():
                raise UsageError(
                    "Accelerate, which Hugging Face's Trainer uses too, would divide this loader's batches among the "
                    f"ranks. The loader has done that itself, so most images would be lost. {_USE_EXAMPLES}"
                )
            is_for_training = self._request.shuffle or self._request.split == "train"
            if is_for_training and trainers.has_scheduler_for_all_ranks():
                raise UsageError(
                    "A scheduler that Accelerate has prepared counts the batches of all ranks, but len(loader) counts "
                    f"one rank's, so it would end too early. {_USE_EXAMPLES} Or leave the scheduler out of prepare()."
                )
        if not self._is_rank_given and distributed_rank()[0] not in (1, ranks):
            raise UsageError(
                "This loader was made before init_process_group(), and so has no rank. Make it after: under "
                "Lightning, in train_dataloader() or val_dataloader(). Or use data.examples, which may come first."
            )

    def _follow_trainer(self) -> None:
        """Lightning calls `set_epoch` only on samplers, and loads a state only in some cases."""
        request, trainer = self._request, trainers.calling_lightning()
        if trainer and (not self._has_met_lightning or trainers.counts_batches_of(trainer, self)):
            self._has_met_lightning = True
            if not self._passes.is_fixed:
                for state in trainers.lightning_states(trainer):  # only that tells how other ranks dealt the images
                    with contextlib.suppress(UsageError):  # it is another loader's
                        self._passes.hand_over(self._states.loaded(state)[1])
                self._passes.go_to(trainers.lightning_position(trainer, self, request.pass_steps, request.epochs))
            self._check_length_is_kept()

    def _check_length_is_kept(self) -> None:
        """Lightning goes on counting the steps of the old ranks, and ends the epoch at `len` of this loader."""
        handover, upcoming, steps = self._passes.handover, self._passes.upcoming, self._request.pass_steps
        if not (handover and handover.steps and handover.position.epoch == upcoming.epoch):
            return
        if (upcoming.step or upcoming.series) and (needed := self._planner.pass_steps(handover)) != steps:
            raise UsageError(
                f"On these ranks the resumed epoch would have {needed:,} steps, and Lightning counts {steps:,}, so "
                "images would be lost or repeated. Resume on as many ranks as before, or from the end of an epoch."
            )

    def _assembler(self, files: Files, options: Options) -> Assembler:
        assembler = Assembler.of(files, self._request, TorchAugmenter)
        self._copier = DeviceCopier(assembler, options.device, options.decode_on_device, self._request.mask)
        if self._copier.takes_stored_pixels:
            return dataclasses.replace(assembler, normalize=False, leaves_jpegs=options.decode_on_device)
        return dataclasses.replace(assembler, channels_first=True)

    def _cells(self) -> Any:
        return self._shared

    def _batches(self, start: Position, handover: Handover | None) -> Generator[Batch, None, None]:
        after_fork = functools.partial(torch.set_num_threads, 1)
        return self._source.batches(start, handover, after_fork=after_fork)

    def _converted(self, batch: Batch) -> Batch:
        return self._copier.sent(batch)

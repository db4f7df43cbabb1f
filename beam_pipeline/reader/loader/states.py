"""A loader's position in plain values, which a checkpoint can hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from beam_pipeline.errors import UsageError
from beam_pipeline.reader.arguments import whole_number
from beam_pipeline.reader.epochs.planner import Dealing, Handover, PassPlanner, Position
from beam_pipeline.reader.selection.chosen import selection_digest

_SIZES, _WINDOW = "batch size of each bucket", "shuffle_bytes of a stream"
_ADVICE = "or start the epoch anew with set_epoch()."


class _Saved(NamedTuple):
    position: Position
    order: dict[str, Any]
    dealing: Dealing
    handover: Handover | None


def _parsed(state: Any) -> _Saved:
    try:
        position, order = Position(*(state[name] for name in Position._fields)), dict(state["order"])
        dealing = Dealing(order["num_workers"], tuple(order[_SIZES]), order.get(_WINDOW))
        return _Saved(
            position, order, dealing, Handover.from_json(state["handover"]) if state.get("handover") else None
        )
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"load_state_dict() takes all of what state_dict() returned; found {state!r:.200}.") from None


class States:
    def __init__(self, planner: PassPlanner, balance: bool, batch_pixels: int | None) -> None:
        self._planner, request, (workers, sizes, shuffle_bytes) = planner, planner.request, planner.dealing
        self._fixed = {  # what the images of an epoch follow from
            "version": request.manifest.version,
            "split": request.split,
            "selection": selection_digest(request.groups.all_shards),
            "seed": request.seed,
            "shuffle": request.shuffle,
            "balance": balance,
            "remainder": request.schedule.remainder,
            "images of each bucket": list(request.schedule.counts),
        }
        self._pixels = batch_pixels and int(batch_pixels)
        self._dealing = {
            "num_workers": workers,
            _SIZES: list(sizes),
            "batch_pixels": self._pixels,
            _WINDOW: shuffle_bytes,
        }

    def saved(self, position: Position, handover: Handover | None) -> dict[str, Any]:
        return position._asdict() | {"order": self._fixed | self._dealing, "handover": handover and handover.to_json()}

    def loaded(self, state: Mapping[str, Any]) -> tuple[Position, Handover | None]:
        """Where this loader goes on."""
        saved, planner = _parsed(state), self._planner
        for name, value in self._fixed.items():
            if (theirs := saved.order.get(name)) != value:
                raise UsageError(
                    f"The state is of another order: its {name} is {theirs!r}, and this loader's is {value!r}. Open "
                    f"the same version and selection and keep every keyword, {_ADVICE}"
                )
        (epoch, step, series), dealing, handover = saved.position, saved.dealing, saved.handover
        self._check_global_batch(dealing, saved.order.get("batch_pixels"))
        step = whole_number("The state's step", step, 0, planner.pass_steps(handover, dealing))
        if step and dealing.workers > 1 and "handover" not in state:
            raise UsageError(
                "The state is from the middle of an epoch of an earlier release, which divided the images among the "
                f"ranks in another way. Finish the epoch with that release, {_ADVICE}"
            )
        position = Position(planner.request.checked_epoch(epoch), step, whole_number("The state's series", series, 0))
        handover = handover if handover and handover.holds_at(position) else None
        return position, planner.taken_over(position, dealing, handover)

    def _check_global_batch(self, saved: Dealing, saved_pixels: int | None) -> None:
        """A schedule of learning rates counts steps, so they must stay as large. Pixels may not divide evenly."""
        own = self._planner.dealing
        theirs, ours = ([size * it.workers for size in it.sizes] for it in (saved, own))
        if saved_pixels and self._pixels:
            theirs, ours = [saved_pixels * saved.workers], [self._pixels * own.workers]
            if abs(theirs[0] - ours[0]) < max(saved.workers, own.workers):
                return
        if theirs != ours and saved[:2] != own[:2]:
            unit = "pixels" if saved_pixels and self._pixels else "images"
            then, now = next(pair for pair in zip(theirs, ours, strict=True) if pair[0] != pair[1])
            raise UsageError(
                f"The state has another global batch size: {then:,} {unit} where num_workers is {saved.workers}, and "
                f"this loader has {now:,} where it is {own.workers}. "
                f"Divide the same global batch among the ranks, {_ADVICE}"
            )

"""One function for each command. Each returns the exit status."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from beam_pipeline.build import carry_out, make_request
from beam_pipeline.cli import display
from beam_pipeline.cli.meters import meter
from beam_pipeline.errors import BuildError, StorageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.filesystems.folder import Folder
from beam_pipeline.format import names, versions
from beam_pipeline.format import prune as pruning
from beam_pipeline.format import verify as checks
from beam_pipeline.format.manifest import Manifest
from beam_pipeline.text import byte_size, counted, printable, quoted


def build(args: Namespace) -> int:
    run_options = ("rebuild", "allow_removals", "break_lease", "workers", "beam_args", "wait", "transform_temp")
    _build(
        args.input, args.output, args.options, **{name: getattr(args, name) for name in (*run_options, "owns_process")}
    )
    return 0


def _build(input: str, output: str, options: Mapping[str, Any], **run_options: Any) -> None:
    started = time.monotonic()
    with meter(sys.stderr) as listener:
        outcome = carry_out(make_request(input, output, options, **run_options), listener)
    print(display.outcome(outcome, output, time.monotonic() - started))


def plan(args: Namespace) -> int:
    from beam_pipeline.plan import preview

    found = preview(open_folder(args.input), args.options)
    print(json.dumps(found, indent=1) if args.json else display.plan(found))
    return 0


def info(args: Namespace) -> int:
    output, manifest = _open(args)
    if not (args.rejected or args.unmatched or args.lists_look_alikes):
        print(json.dumps(manifest.to_json(), indent=1) if args.json else display.info(manifest, args.output))
        return 0
    from beam_pipeline.cli import listings  # it loads pyarrow

    chosen = listings.rejected if args.rejected else listings.unmatched if args.unmatched else listings.look_alikes
    listings.show(chosen(output, manifest), args.json)
    return 0


def verify(args: Namespace) -> int:
    output, manifest = _open(args)
    if not (problems := checks.verify(output, manifest)):
        print(f"Version {manifest.version} is whole: {counted(len(list(manifest.paths())), 'file')} checked.")
        return 0
    for problem in problems:
        print(f"{printable(problem.path)} {problem.what}")
    checks.leave_note(output, problems)
    only_shards = all(problem.path.startswith(names.SHARDS) for problem in problems)
    remedy = (
        "`beam-pipeline build` to restore them" if only_shards else "`beam-pipeline build --rebuild`, or use a backup"
    )
    print(
        f"beam-pipeline: Version {manifest.version} has {counted(len(problems), 'bad file')}. Run {remedy}.",
        file=sys.stderr,
    )
    return 1


def prune(args: Namespace) -> int:
    pruned = pruning.prune(open_folder(args.output), args.keep, args.dry_run, args.break_lease)
    if args.dry_run:
        print(*map(printable, pruned.files), sep="\n")
    print(
        f"{'Would delete' if args.dry_run else 'Deleted'} {counted(len(pruned.versions), 'version')} and "
        f"{counted(len(pruned.files) - len(pruned.versions), 'other file')}, {byte_size(sum(pruned.files.values()))}."
    )
    return 0


def demo(args: Namespace) -> int:
    from beam_pipeline.cli.demo import CLASSES, draw_demo

    images, dataset = Path(args.folder, "images"), Path(args.folder, "dataset")
    versions.check_ours(open_folder(dataset))
    if images.is_dir() and {path.name for path in images.glob("[!.]*")} - CLASSES.keys():
        raise BuildError(f"{quoted(str(images))} holds other images than the demo's. Give the demo a new folder.")
    try:
        draw_demo(images)
    except OSError as error:
        raise StorageError(
            f"Could not write in {quoted(args.folder)}: {error.strerror}. Give another folder."
        ) from error
    print(f"Drew the demo images in {printable(str(images))}", flush=True)
    _build(str(images), str(dataset), {"resolution": 128, "split": "train=0.8,val=0.2"})

    from beam_pipeline.reader import open_dataset

    print("\nOne epoch of train:")
    for batch in open_dataset(dataset).batches("train", batch_size=32, epoch=0):
        print(f"  image {batch['image'].shape.as_list()}  label {batch['label'][:8].numpy().tolist()} ...")
    return 0


def _open(args: Namespace) -> tuple[Folder, Manifest]:
    output = open_folder(args.output)
    return output, versions.load(output, args.version)

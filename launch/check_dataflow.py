"""What dataflow.sh checks before it stages anything: `check_dataflow.py BUCKET IMAGE INPUT OUTPUT [options]`."""

import sys
from pathlib import Path

from beam_pipeline import StorageError, UsageError
from beam_pipeline.filesystems import open_folder
from beam_pipeline.pipeline import flags
from beam_pipeline.pipeline.remote import dataflow


def main(bucket: str, image: str, *words: str) -> int:
    try:
        flags.check_secrets("DataflowRunner", flags.values(words))
        if image:
            dataflow.check_image_python(image, Path(__file__).with_name("Dockerfile").read_text(encoding="utf-8"))
        folder = open_folder(bucket)
        folder.write("temp/access-check", b"ok")
        folder.delete("temp/access-check")
    except UsageError as error:
        print(f"dataflow.sh: {error}", file=sys.stderr)
        return 2
    except StorageError as error:
        print(f"dataflow.sh: BUCKET must exist and be writable. {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

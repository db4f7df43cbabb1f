"""Which code this is. A version number is kept by hand and can be forgotten, so a digest of the source goes with it."""

import functools
import hashlib
from pathlib import Path

from beam_pipeline import __version__

_SHIPPED = (".py", ".html", ".css")


@functools.cache
def identity() -> str:
    """Such as 1.1.0+3f2a9c41d07e. A checkout, a wheel and an image of one commit have the same."""
    return f"{__version__}+{source_digest(Path(__file__).parent)}"


def source_digest(package: Path) -> str:
    """Bytecode, editors' hidden files and Windows line ends make no difference."""
    files = {path.relative_to(package).as_posix(): path for path in package.rglob("*") if path.suffix in _SHIPPED}
    digest = hashlib.sha256()
    for name in sorted(files):
        if "/." not in f"/{name}":
            digest.update(name.encode() + b"\0" + files[name].read_bytes().replace(b"\r\n", b"\n") + b"\0")
    return digest.hexdigest()[:12]

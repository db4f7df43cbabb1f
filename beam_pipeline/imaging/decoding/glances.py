"""From a source file to what its look-alike hash is made from."""

import numpy as np

from beam_pipeline.format.decisions import Decisions
from beam_pipeline.format.samples import Header
from beam_pipeline.imaging import geometry
from beam_pipeline.imaging.decoding.repair import repair_if_needed
from beam_pipeline.imaging.decoding.shrinking import shrunk
from beam_pipeline.imaging.looks import spectrum
from beam_pipeline.imaging.looks.hashes import Glance
from beam_pipeline.options.settings import Settings
from beam_pipeline.sources import signatures


def glance(data: bytes, header: Header, settings: Settings, decided: Decisions) -> Glance:
    """Of the image as the build repairs it. Raises BadImage."""
    repaired = repair_if_needed(data, header, settings, decided)
    file, turn = repaired.data[repaired.orientation > 1 :], repaired.orientation
    name = signatures.sniff(file[: signatures.SIGNATURE_BYTES])
    assert name
    spectra = spectrum.of_pixels(*shrunk(file, name))
    if turn > 1:
        down, across = geometry.REVERSED_AXES[turn]
        spectra = spectrum.oriented(spectra, np.array(4 * (turn > 4) + 2 * down + across))
    return Glance(spectra, (header.height, header.width), "orientation" in header.repairs)

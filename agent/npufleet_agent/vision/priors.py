"""An SSD's priors in a layout. There are thousands, but they repeat, so they are kept compressed."""

from __future__ import annotations

import base64
import functools
import zlib

import numpy as np

from npufleet_agent.vision.records import Array


def pack_priors(priors: Array) -> str:
    """Rows of centre x, centre y, width and height, in 0..1, as text."""
    return base64.b64encode(zlib.compress(priors.T.astype("<f4").tobytes())).decode("ascii")


@functools.lru_cache(maxsize=64)
def unpack_priors(text: str) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), "<f4").reshape(4, -1).T

"""Compiled with the inner loops, and quick to import. It uses the same parts of librt, so it loads only if they do."""

from librt.strings import read_u32_le
from librt.vecs import vec
from mypy_extensions import i64

SAMPLE = vec[i64]([int(read_u32_le(bytes(4), 0))])[0]

"""Constant bytes, identified by their content."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from ..kernels import Array, Shape
from ..support.errors import NpucError


@dataclass(frozen=True)
class Blob:
    """Compares and hashes by its digest alone, so large weights cost a pass nothing.

    A blob that was parsed from a dump has a digest and no bytes.
    """

    digest: str
    payload: bytes | None = field(default=None, compare=False, repr=False)

    @staticmethod
    def of(content: Array | bytes) -> "Blob":
        data = content if isinstance(content, bytes) else content.tobytes()
        return Blob(hashlib.sha256(data).hexdigest()[:16], data)

    @property
    def data(self) -> bytes:
        if self.payload is None:
            raise NpucError(
                "the weights are elided in this dump; write the IR whole with "
                "`npuc compile --target-ir` or `npuc-opt -o`"
            )
        return self.payload

    def array(self, dtype: str, shape: Shape = (-1,)) -> Array:
        """A read-only view of the bytes."""
        return np.frombuffer(self.data, dtype).reshape(shape)

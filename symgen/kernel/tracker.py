"""The compiled tracker and its memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from symgen.errors import SpecError
from symgen.kernel import build
from symgen.kernel.kernel import REASONS, doubles
from symgen.spec.schema import Spec

ALIGNMENT = 64


class CompiledTracker:
    """`settings` has the fields of sg_tracker_settings, and the sizes `window` and `history`."""

    def __init__(self, spec: Spec, settings: Mapping[str, Any]) -> None:
        sizes = settings["window"], settings["history"]

        def source() -> str:
            from symgen.codegen.companions import tracker_source
            from symgen.symbolic.derivation import Derivation

            return tracker_source(Derivation(spec), *sizes)

        self._code = build.load((build.structure(spec), "tracker", sizes), source, folder="export")
        ffi, size = build.interface("export"), self._code.sg_tracker_bytes()
        room = np.zeros(size + ALIGNMENT, np.uint8)
        self.memory = room[-room.ctypes.data % ALIGNMENT :][:size]
        self._pointer = ffi.from_buffer(self.memory)
        fields = {
            name: ffi.new(f"{field.type.item.cname}[]", value) if isinstance(value, list) else value
            for name, field in ffi.typeof("sg_tracker_settings").fields
            for value in [len(settings["free"]) if name == "count" else settings[name]]
        }
        if status := self._code.sg_tracker_init(
            self._pointer, size, ffi.new("sg_tracker_settings *", fields)
        ):
            raise SpecError(f"the tracker cannot start at these values: {REASONS[status]}")

    def values(self, count: int) -> list[float]:
        self._code.sg_tracker_values(self._pointer, doubles(values := np.empty(count)))
        return values.tolist()

    def update(self, y: np.ndarray, u: np.ndarray, predicted: np.ndarray) -> None:
        self._code.sg_tracker_update(self._pointer, len(y), *map(doubles, (y, u, predicted)))

"""What an export wrote. It imports nothing of the `onnx` extra."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, repr=False)
class Exported:
    path: Path
    inputs: dict[str, str]
    outputs: list[str]
    actions: list[str]
    step: Path | None
    unstepped: list[str]
    notes: list[str]

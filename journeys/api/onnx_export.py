"""`export`, which writes a model as ONNX."""

from collections.abc import Iterator
from importlib.util import find_spec

import pandas as pd

from journeys.api.arguments import PathLike, as_path
from journeys.api.display import Part
from journeys.api.result import Result, command
from journeys.errors import InputError, counted, listed
from journeys.exporting.exported import Exported


class OnnxExport(Result, Exported):
    """The files that were written. `to_frame()` has a row for each input.

    Attributes:
        path: The scoring graph.
        inputs: Its inputs by name, each "float" or "string".
        outputs: The names of its outputs.
        actions: The action of each column of `q`.
        step: The graph that updates a customer's memory, or None where the model has none.
        unstepped: The features from events that the model reads and the step does not give.
        notes: What deserves a look.
    """

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.inputs.items(), columns=["input", "type"])

    def _parts(self) -> Iterator[Part]:
        inputs = counted(len(self.inputs), "input")
        yield f"The model is in {self.path}. It takes {inputs}, and gives {listed(self.outputs)}."
        if self.step:
            yield f"The step that updates a customer's memory is in {self.step}."
        yield from self._note_lines()


@command
def export(model: PathLike, out: PathLike) -> OnnxExport:
    """Write a model as ONNX, with its encoder and eligibility inside. No live rule is included.

    Args:
        model: The model folder.
        out: An .onnx file. Only an earlier export is replaced. A model with a memory also gets its
            step, in a .step.onnx file beside it.
    """
    folder, path = as_path(model, "model"), as_path(out, "out")
    if not find_spec("onnx"):
        raise InputError(
            'Exporting needs onnx. Install the `onnx` extra: pip install ".[onnx]" in a clone, or '
            "pip install onnx."
        )
    from journeys.exporting.onnx_files import export_into

    return OnnxExport(**vars(export_into(path, folder)))

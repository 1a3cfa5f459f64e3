"""Writes a model's graphs, each whole or not at all, over nothing but an earlier export."""

import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from journeys.errors import InputError, listed, quoted
from journeys.exporting.exported import Exported
from journeys.exporting.graph import PRODUCER
from journeys.exporting.input_columns import input_names
from journeys.exporting.scoring_graph import SCORING, scoring_graph
from journeys.exporting.step_graph import STEP, step_graph
from journeys.io.scratch import folder_beside
from journeys.model.folder import OtherKind, load_model
from journeys.os_errors import os_errors_at


def export_into(path: Path, folder: Path) -> Exported:
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise InputError(f"{path}: --out takes a file that ends in .onnx.")
    _check_replaceable(path, SCORING)
    try:
        model = load_model(folder)
    except OtherKind as error:
        raise InputError(
            f"{error} Rankers and saved bandits cannot be exported: only a model that `journeys "
            "score` takes can."
        ) from None
    config, step_path = model.config, path.with_suffix(f".{STEP}{path.suffix}")
    if "q" in config.part_columns:
        raise InputError(f"{folder} has a part 'q', which is the name of an output. Rename it.")
    if step := step_graph(model):
        _check_replaceable(step_path, STEP)
    (graph, notes), actions = scoring_graph(model), list(config.actions)
    metadata = {"model_version": model.version, "actions": actions}
    files = {step_path: step.graph.serialised(metadata)} if step else {}
    files[path] = graph.serialised(metadata)
    with folder_beside(path) as beside:
        for place, content in files.items():
            with (beside / place.name).open("wb") as draft:
                draft.write(content)
                draft.flush()
                os.fsync(draft.fileno())
        if not step and _holds(step_path, STEP):
            step_path.unlink()  # it was an earlier model's
        for place in files:
            (beside / place.name).replace(place)

    inputs = {}
    for column, name in input_names(config).items():
        if name != column:
            notes.append(f"{quoted(column)} is also an output, so its input is {quoted(name)}.")
        is_text = graph.inputs[name].type.tensor_type.elem_type == onnx.TensorProto.STRING
        inputs[name] = "string" if is_text else "float"
    unstepped = step.unstepped if step else [*config.features.derived, *config.features.running]
    if step and unstepped:
        notes.append(f"The step cannot give {listed(unstepped)}. Compute those yourself.")
    step_file = step_path if step else None
    return Exported(path, inputs, [*graph.outputs], actions, step_file, unstepped, notes)


def _check_replaceable(path: Path, graph: str) -> None:
    with os_errors_at(path):
        if path.exists() and (path.is_dir() or path.stat().st_size) and not _holds(path, graph):
            raise InputError(
                f"{path} is not an earlier output of this command, and would be lost. Choose "
                "another --out, or remove it first."
            )


def _holds(path: Path, graph: str) -> bool:
    try:
        found = onnx.load_model_from_string(path.read_bytes() if path.is_file() else b"")
    except DecodeError:
        return False
    return (found.producer_name, found.graph.name) == (PRODUCER, graph)

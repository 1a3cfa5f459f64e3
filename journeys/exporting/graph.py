"""Builds an ONNX graph from expressions that read like NumPy's."""

from __future__ import annotations

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from journeys.errors import InputError
from journeys.version import VERSION

PRODUCER, ML = "journeys", "ai.onnx.ml"
_OPSETS, _IR_VERSION = {"": 17, ML: 3}, 8  # all three came with ONNX 1.12
_MOST_BYTES = 2_000_000_000  # protobuf's limit, less room for the nodes
_INNER = "journeys/node/"  # no column is called so

Dimensions = Sequence[str | int]


def free_name(name: str, taken: Container[str], suffix: str = "_") -> str:
    while name in taken:
        name += suffix
    return name


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. A plain number or a list beside it takes its type."""

    graph: Graph
    name: str
    dtype: np.dtype

    def op(self, kind: str, *others: Any, dtype: DTypeLike | None = None, **keys: Any) -> Tensor:
        inputs = [self, *(self.graph.constant(each, self.dtype) for each in others)]
        return self.graph.node(kind, inputs, [dtype or self.dtype], **keys)[0]

    def __add__(self, other: Any) -> Tensor:
        return self.op("Add", other)

    def __sub__(self, other: Any) -> Tensor:
        return self.op("Sub", other)

    def __mul__(self, other: Any) -> Tensor:
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> Tensor:
        return self.op("Div", other)

    def __matmul__(self, other: Any) -> Tensor:
        return self.op("MatMul", other)

    def __and__(self, other: Any) -> Tensor:
        return self.op("And", other)

    def __or__(self, other: Any) -> Tensor:
        return self.op("Or", other)

    def __invert__(self) -> Tensor:
        return self.op("Not")

    def __lt__(self, other: Any) -> Tensor:
        return self.op("Less", other, dtype=bool)

    def __gt__(self, other: Any) -> Tensor:
        return self.op("Greater", other, dtype=bool)

    def __le__(self, other: Any) -> Tensor:
        return (self < other) | self.equals(other)

    def __ge__(self, other: Any) -> Tensor:
        return (self > other) | self.equals(other)

    def equals(self, other: Any) -> Tensor:
        return self.op("Equal", other, dtype=bool)

    def is_in(self, values: Iterable[Any]) -> Tensor:
        """For numbers. NaN is in nothing."""
        keys = np.unique(np.array(list(values), self.dtype)).tolist()
        if not keys:
            return self < self
        listed = {"keys_floats" if self.dtype.kind == "f" else "keys_int64s": keys}
        return self.labelled([1] * len(keys), 0, **listed) > 0

    def labelled(self, labels: Sequence[int], otherwise: int, **keys: Any) -> Tensor:
        keys |= {"values_int64s": labels, "default_int64": otherwise}
        return self.op("LabelEncoder", dtype=np.int64, domain=ML, **keys)

    def is_nan(self) -> Tensor:
        return ~self.equals(self)  # older runtimes have no IsNaN for doubles

    def cast(self, dtype: DTypeLike) -> Tensor:
        return self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=_code(dtype))

    def where(self, condition: Tensor, otherwise: Any) -> Tensor:
        """Itself where the condition holds."""
        inputs = [condition, self, self.graph.constant(otherwise, self.dtype)]
        return self.graph.node("Where", inputs, [self.dtype])[0]

    def take(self, positions: Any, axis: int = 0) -> Tensor:
        return self.op("Gather", self._indices(positions), axis=axis)

    def columns(self, positions: Any) -> Tensor:
        return self.take(positions, 1)

    def along_rows(self, positions: Tensor) -> Tensor:
        """[n, k], [n, m] -> [n, m]"""
        return self.op("GatherElements", positions, axis=1)

    def unsqueezed(self, axis: int) -> Tensor:
        return self.op("Unsqueeze", self._indices([axis]))

    def reshaped(self, *shape: int) -> Tensor:
        return self.op("Reshape", self._indices(shape))

    def shape(self, **ends: int) -> Tensor:
        return self.op("Shape", dtype=np.int64, **ends)

    def sum(self, axis: int, keep: bool = False) -> Tensor:
        return self.op("ReduceSum", self._indices([axis]), keepdims=int(keep))

    def reduced(self, how: str, axis: int, keep: bool = False) -> Tensor:
        """`how` is Max or Min."""
        return self.op(f"Reduce{how}", axes=[axis], keepdims=int(keep))

    def argmax(self, axis: int, keep: bool = False) -> Tensor:
        """The first of equals."""
        return self.op("ArgMax", dtype=np.int64, axis=axis, keepdims=int(keep))

    def _indices(self, positions: Any) -> Tensor:
        return self.graph.constant(positions, np.int64)


class Graph:
    """Equal expressions share one node, and those that no output needs are left out."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self.outputs: dict[str, onnx.ValueInfoProto] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._known: dict[bytes, list[Tensor]] = {}

    def input(self, name: str, dtype: DTypeLike, shape: Dimensions, default: Any = None) -> Tensor:
        self.inputs[name] = helper.make_tensor_value_info(name, _code(dtype), shape)
        if default is not None:
            self._constants[name] = numpy_helper.from_array(np.array(default, dtype), name)
        return Tensor(self, name, np.dtype(dtype))

    def output(self, name: str, value: Tensor, shape: Dimensions) -> None:
        self.outputs[name] = helper.make_tensor_value_info(name, _code(value.dtype), shape)
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))

    def constant(self, value: Any, dtype: DTypeLike = float) -> Tensor:
        if isinstance(value, Tensor):
            return value
        stored = numpy_helper.from_array(np.array(value, dtype))
        if (key := stored.SerializeToString()) not in self._known:
            [tensor] = self._known[key] = self._named([dtype])
            stored.name = tensor.name
            self._constants[tensor.name] = stored
        return self._known[key][0]

    def node(
        self, kind: str, inputs: Sequence[Tensor], dtypes: Sequence[DTypeLike], **keys: Any
    ) -> list[Tensor]:
        node = helper.make_node(kind, [each.name for each in inputs], [], **keys)
        if (key := node.SerializeToString()) not in self._known:
            self._known[key] = self._named(dtypes)
            node.output.extend(each.name for each in self._known[key])
            self._nodes.append(node)
        return self._known[key]

    def _named(self, dtypes: Sequence[DTypeLike]) -> list[Tensor]:
        stem = f"{_INNER}{len(self._known)}"
        return [Tensor(self, f"{stem}.{at}", np.dtype(each)) for at, each in enumerate(dtypes)]

    def serialised(self, metadata: Mapping[str, object]) -> bytes:
        """Metadata that is not text is stored as JSON."""
        needed, nodes = {*self.outputs, *self.inputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [each for name, each in self._constants.items() if name in needed]
        if sum(each.ByteSize() for each in constants) > _MOST_BYTES:
            raise InputError("An ONNX file holds at most 2 GB. Train with fewer features.")
        ends = [*self.inputs.values()], [*self.outputs.values()]
        model = helper.make_model(
            helper.make_graph(nodes[::-1], self.name, *ends, constants),
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name=PRODUCER,
            producer_version=VERSION,
        )
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in metadata.items()}
        helper.set_model_props(model, texts)
        return bytes(model.SerializeToString())


def joined(tensors: Sequence[Tensor], axis: int = 1) -> Tensor:
    return tensors[0].op("Concat", *tensors[1:], axis=axis) if len(tensors) > 1 else tensors[0]


def _code(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

"""Writing a graph as arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from streamgda.errors import InputError
from streamgda.kernels.arrays import Indices

Operand: TypeAlias = "Value | ArrayLike"

PRODUCER = "streamgda"
ML = "ai.onnx.ml"

_IR_VERSION = 9
_OPSETS = {"": 20, ML: 4}
_MOST_BYTES = 2_000_000_000  # Protobuf can't hold more.


class Graph:
    def __init__(self) -> None:
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._bytes = 0

    def input(self, name: str, kind: int, width: int, meaning: str) -> "Value":
        self.inputs[name] = helper.make_tensor_value_info(name, kind, ["rows", width], meaning)
        return Value(self, name)

    def output(self, name: str, value: "Value", kind: int, *widths: int) -> None:
        if name in self.inputs:
            raise InputError(f"The column {name!r} has the name of an output. Rename it.")
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *widths]))

    def _new_name(self) -> str:
        return f"/{PRODUCER}/{len(self._nodes) + len(self._constants)}"

    def value(self, given: Operand) -> "Value":
        if isinstance(given, Value):
            return given
        array = np.asarray(given)
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES:
            raise InputError("This model is over the 2 GB of an ONNX file. Use LDA or naive Bayes.")
        name = self._new_name()
        self._constants.append(numpy_helper.from_array(array, name))
        return Value(self, name)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> "Value":
        names = [self.value(operand).name for operand in operands]
        name = self._new_name()
        self._nodes.append(helper.make_node(kind, names, [name], **attributes))
        return Value(self, name)

    def join(self, parts: Sequence[Operand]) -> "Value":
        """Side by side."""
        return self.op("Concat", *parts, axis=1)

    def to_bytes(self, about: str) -> bytes:
        inputs = list(self.inputs.values())
        used = {name for node in self._nodes for name in node.input}
        constants = [constant for constant in self._constants if constant.name in used]
        graph = helper.make_graph(self._nodes, PRODUCER, inputs, self._outputs, constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=opsets,
            producer_name=PRODUCER,
            doc_string=about,
        )
        return model.SerializeToString()


@dataclass(frozen=True)
class Value:
    """A tensor whose first axis is the rows. Plain numbers beside it must be floats."""

    graph: Graph
    name: str

    def op(self, kind: str, *others: Operand, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: Operand) -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.op("Div", other)

    def __matmul__(self, other: Operand) -> "Value":
        return self.op("MatMul", other)

    def where(self, if_true: Operand, otherwise: Operand) -> "Value":
        return self.op("Where", if_true, otherwise)

    def doubles(self) -> "Value":
        return self.op("Cast", to=TensorProto.DOUBLE)

    def is_nan(self) -> "Value":
        return self.op("IsNaN")

    def clip(self, low: Operand, high: Operand) -> "Value":
        return self.op("Max", low).op("Min", high)

    def take(self, places: "Value | Indices | Sequence[int]", axis: int = 1) -> "Value":
        indices = places if isinstance(places, Value) else np.array(places, np.int64)
        return self.op("Gather", indices, axis=axis)

    def with_axis(self, axis: int) -> "Value":
        return self.op("Unsqueeze", [axis])

    def sum(self, axis: int, *, keep: bool = False) -> "Value":
        return self.op("ReduceSum", [axis], keepdims=int(keep))

    def squared_lengths(self, axis: int, *, keep: bool = False) -> "Value":
        return self.op("ReduceSumSquare", [axis], keepdims=int(keep))

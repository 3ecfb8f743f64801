"""A pack as Numba and LLVM see it, and the pieces of code that `simd` is made of."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.core.typing import Signature
from numba.extending import models, register_model

Values: TypeAlias = Sequence[ir.Value]
Emitter: TypeAlias = Callable[..., ir.Value]
Typed: TypeAlias = tuple[Signature, Emitter]  # what an intrinsic gives Numba

LANES = 8

DOUBLE = ir.DoubleType()
INT = ir.IntType(32)
LONG = ir.IntType(64)
REGISTER = ir.VectorType(DOUBLE, LANES)
BITS = ir.VectorType(LONG, LANES)
FLAGS = ir.VectorType(ir.IntType(1), LANES)


class PackType(types.Type):
    def __init__(self, registers: int) -> None:
        self.registers = registers
        super().__init__(f"Pack{registers}")


@register_model(PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, pack: PackType) -> None:
        super().__init__(manager, pack, ir.ArrayType(REGISTER, pack.registers))


def split(builder: ir.IRBuilder, pack: ir.Value) -> list[ir.Value]:
    return [builder.extract_value(pack, i) for i in range(pack.type.count)]


def join(builder: ir.IRBuilder, registers: Iterable[ir.Value]) -> ir.Value:
    return cgutils.pack_array(builder, list(registers))


def shuffle(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Sequence[int]
) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.VectorType(INT, LANES)(list(lanes)))


def broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.VectorType(scalar.type, LANES)(None), scalar, INT(0))
    return shuffle(builder, vector, vector, [0] * LANES)


def call(builder: ir.IRBuilder, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return call(builder, "llvm.fmuladd.v8f64", REGISTER, a, b, c)


def register_at(builder: ir.IRBuilder, pointer: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.bitcast(builder.gep(pointer, [offset]), REGISTER.as_pointer())


def first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", BITS(list(range(LANES))), broadcast(builder, count))

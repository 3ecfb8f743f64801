"""Pointers and explicit vectors for Numba.

A `Pack` is a fixed number of registers of eight float64 lanes. Arithmetic is lane by lane, and a
float operand is broadcast. LLVM splits the registers on processors with narrower ones, so the order
of every sum is set by the source and not by the machine.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.core.typing import signature as signature_of
from numba.extending import intrinsic, lower_builtin, type_callable

from streamgda.kernels.registers import (
    BITS,
    FLAGS,
    INT,
    LONG,
    REGISTER,
    Emitter,
    PackType,
    Typed,
    Values,
    broadcast,
    call,
    first_lanes,
    join,
    multiply_add,
    register_at,
    shuffle,
    split,
)
from streamgda.kernels.registers import LANES as LANES

# These two exist only in compiled code, where Python's types don't reach.
Pack: TypeAlias = Any
Pointer: TypeAlias = Any

# Whether 32 full-width registers exist. It sets how many sums a loop keeps in flight.
WIDE = "+avx512f" in (
    binding.get_host_cpu_features().flatten()
    if numba.config.CPU_FEATURES is None
    else numba.config.CPU_FEATURES
)


# Pointers. Whoever calls a kernel keeps the memory behind them alive.


@intrinsic
def pointer(_: object, array: types.Type) -> Typed:
    """The first element of a contiguous array."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def pointer_at(_: object, address: types.Type, element: types.Type) -> Typed:
    """An integer address, or another pointer, as a pointer to `element`, a NumPy scalar type."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        convert = builder.bitcast if isinstance(address, types.CPointer) else builder.inttoptr
        return convert(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(element.instance_type)(address, element), emit


@intrinsic
def aligned(_: object, start: types.Type) -> Typed:
    """The first cache line boundary from `start` on."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        address = builder.add(builder.ptrtoint(values[0], LONG), LONG(63))
        return builder.inttoptr(builder.and_(address, LONG(-64)), values[0].type)

    return start(start), emit


@type_callable(operator.add)
def _type_advance(_: object) -> Callable[..., types.Type | None]:
    def typer(start: types.Type, offset: types.Type) -> types.Type | None:
        if isinstance(start, types.CPointer) and isinstance(offset, types.Integer):
            return start
        return None

    return typer


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _advance(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
) -> ir.Value:
    offset = context.cast(builder, values[1], signature.args[1], types.int64)
    return builder.gep(values[0], [offset])


@intrinsic
def prefetch(_: object, start: types.Type) -> Typed:
    """Ask for a cache line. Any address is safe."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> None:
        line = builder.bitcast(values[0], cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), line, INT(0), INT(2), INT(1))

    return types.void(start), emit


# Moving packs.


@intrinsic(prefer_literal=True)
def splat(_: object, value: types.Type, registers: types.Type) -> Typed:
    """`value` in every lane."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return join(builder, [broadcast(builder, values[0])] * registers.literal_value)

    return PackType(registers.literal_value)(types.float64, registers), emit


@intrinsic(prefer_literal=True)
def load(_: object, start: types.Type, registers: types.Type) -> Typed:
    """Consecutive values from memory."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        offsets = range(0, registers.literal_value * LANES, LANES)
        places = [register_at(builder, values[0], LONG(offset)) for offset in offsets]
        return join(builder, (builder.load(place, align=1) for place in places))

    return PackType(registers.literal_value)(start, registers), emit


@intrinsic
def store(_: object, start: types.Type, pack: types.Type) -> Typed:
    """Consecutive values to memory."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> None:
        for i, register in enumerate(split(builder, values[1])):
            builder.store(register, register_at(builder, values[0], LONG(i * LANES)), align=1)

    return types.void(start, pack), emit


@intrinsic
def load_first(_: object, start: types.Type, count: types.Type) -> Typed:
    """One register that holds `count` values, then zeros. Memory past them is not touched."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        place = register_at(builder, values[0], LONG(0))
        mask = first_lanes(builder, values[1])
        name = "llvm.masked.load.v8f64.p0"
        register = call(builder, name, REGISTER, place, INT(1), mask, REGISTER(None))
        return join(builder, [register])

    return PackType(1)(start, types.int64), emit


@intrinsic
def store_first(_: object, start: types.Type, pack: types.Type, count: types.Type) -> Typed:
    """The first `count` lanes of one register to memory."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> None:
        place = register_at(builder, values[0], LONG(0))
        mask = first_lanes(builder, values[2])
        [register] = split(builder, values[1])
        call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), register, place, INT(1), mask)

    return types.void(start, pack, types.int64), emit


@intrinsic
def transposed(_: object, square: types.Type) -> Typed:
    """The transpose of a tuple of eight registers."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        rows = [split(builder, pack)[0] for pack in split(builder, values[0])]
        for span in (1, 2, 4):  # Swap the off-diagonal blocks of each size.
            upper = [LANES + j - span if j & span else j for j in range(LANES)]
            lower = [LANES + j if j & span else j + span for j in range(LANES)]
            rows = [
                shuffle(builder, rows[i & ~span], rows[i | span], lower if i & span else upper)
                for i in range(LANES)
            ]
        return join(builder, (join(builder, [row]) for row in rows))

    return square(square), emit


# Arithmetic.


def _lanewise(operation: Emitter) -> Emitter:
    """Code that applies `operation` to matching registers, broadcasting scalar operands."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        operands = [
            split(builder, value)
            if isinstance(kind, PackType)
            else [broadcast(builder, context.cast(builder, value, kind, types.float64))]
            * signature.return_type.registers
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return join(builder, (operation(builder, *row) for row in zip(*operands, strict=True)))

    return emit


def _pack_among(*operands: types.Type) -> PackType | None:
    return next((operand for operand in operands if isinstance(operand, PackType)), None)


for _operators, _instruction in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
):
    for _operator in _operators:
        type_callable(_operator)(lambda _: lambda a, b: _pack_among(a, b))
        for _pair in ((PackType, PackType), (PackType, types.Float), (types.Float, PackType)):
            lower_builtin(_operator, *_pair)(_lanewise(_instruction))


@intrinsic
def fma(_: object, a: types.Type, b: types.Type, c: types.Type) -> Typed:
    """a·b + c."""
    return signature_of(_pack_among(a, b, c), a, b, c), _lanewise(multiply_add)


@intrinsic
def if_less(
    _: object, a: types.Type, b: types.Type, then: types.Type, otherwise: types.Type
) -> Typed:
    """`then` in the lanes where a < b, `otherwise` in the rest and where either is NaN."""

    def choose(
        builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value
    ) -> ir.Value:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return signature_of(_pack_among(a, b), a, b, then, otherwise), _lanewise(choose)


@intrinsic
def if_bit(_: object, bits: types.Type, then: types.Type, otherwise: types.Type) -> Typed:
    """One register of `then` in the lanes whose bit is set, and a number in the rest."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        mask = builder.bitcast(builder.trunc(values[0], ir.IntType(LANES)), FLAGS)
        [register] = split(builder, values[1])
        return join(builder, [builder.select(mask, register, broadcast(builder, values[2]))])

    return then(types.int64, then, types.float64), emit


@intrinsic
def nan_bits(_: object, pack: types.Type) -> Typed:
    """A bit for each lane of one register, which is set where it is NaN."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        [register] = split(builder, values[0])
        flags = builder.fcmp_unordered("uno", register, register)
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), LONG)

    return types.int64(pack), emit


@intrinsic
def power_of_two(_: object, pack: types.Type) -> Typed:
    """2**n for whole numbers n from -1022 to 1023."""

    def build(builder: ir.IRBuilder, register: ir.Value) -> ir.Value:
        # Adding 2**52 leaves the biased exponent in the lowest bits.
        biased = builder.fadd(register, REGISTER([2.0**52 + 1023] * LANES))
        bits = builder.shl(builder.bitcast(biased, BITS), BITS([52] * LANES))
        return builder.bitcast(bits, REGISTER)

    return pack(pack), _lanewise(build)


@intrinsic
def exponent(_: object, pack: types.Type) -> Typed:
    """floor(log2(x)) of positive normal numbers."""

    def extract(builder: ir.IRBuilder, register: ir.Value) -> ir.Value:
        biased = builder.lshr(builder.bitcast(register, BITS), BITS([52] * LANES))
        return builder.sitofp(builder.sub(biased, BITS([1023] * LANES)), REGISTER)

    return pack(pack), _lanewise(extract)


@intrinsic
def outer_add(_: object, sums: types.Type, scalars: types.Type, pack: types.Type) -> Typed:
    """Add scalars[i]·pack to the i-th pack-sized part of `sums`: one step of a matrix product."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        factors = split(builder, values[2])
        results = []
        for i, total in enumerate(split(builder, values[0])):
            part, register = divmod(i, pack.registers)
            scalar = broadcast(builder, builder.load(builder.gep(values[1], [LONG(part)])))
            results.append(multiply_add(builder, scalar, factors[register], total))
        return join(builder, results)

    return sums(sums, scalars, pack), emit


@intrinsic
def add_squares(_: object, sums: types.Type, parts: types.Type) -> Typed:
    """Add to `sums` the square of each sums-sized part of `parts`."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        totals = split(builder, values[0])
        for i, register in enumerate(split(builder, values[1])):
            place = i % sums.registers
            totals[place] = multiply_add(builder, register, register, totals[place])
        return join(builder, totals)

    return sums(sums, parts), emit


@intrinsic
def lane_sum(_: object, pack: types.Type) -> Typed:
    """The sum of all lanes, added pairwise."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        total, *others = split(builder, values[0])
        for register in others:
            total = builder.fadd(total, register)
        for span in (4, 2, 1):
            swapped = shuffle(builder, total, total, [j ^ span for j in range(LANES)])
            total = builder.fadd(total, swapped)
        return builder.extract_element(total, INT(0))

    return types.float64(pack), emit

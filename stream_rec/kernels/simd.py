"""What numba does not do by itself: vector arithmetic on the fields of rows, and prefetching.

numba unrolls a short loop of known length and then leaves it scalar, several times slower.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from stream_rec.kernels.jit import inner
from stream_rec.state.ragged import Pool

CACHE_LINE = 64  # bytes


@intrinsic
def mix(typing: Any, kept: Any, target: Any, scale: Any, source: Any) -> Any:
    """target = kept · target + scale · source"""
    lanes = _lanes(target, source)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def term(at: int) -> Any:
            first = builder.insert_element(lanes(None), values[at], ir.IntType(32)(0))
            address = _address(context, builder, signature.args[at + 1], values[at + 1], lanes)
            factor = _pick(builder, first, [0] * lanes.count)
            return builder.fmul(factor, builder.load(address, align=4, typ=lanes))

        address = _address(context, builder, target, values[1], lanes)
        builder.store(builder.fadd(term(0), term(2)), address, align=4)

    return numba.void(numba.float32, target, numba.float32, source), emit


@intrinsic
def multiply_add(typing: Any, target: Any, first: Any, second: Any, added: Any) -> Any:
    """target = first ⊙ second + added"""
    lanes = _lanes(target, first, second, added)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pairs = zip(signature.args, values, strict=True)
        address, *sources = (_address(context, builder, *pair, lanes) for pair in pairs)
        *factors, term = (builder.load(at, align=4, typ=lanes) for at in sources)
        builder.store(builder.fadd(builder.fmul(*factors), term), address, align=4)

    return numba.void(target, first, second, added), emit


@intrinsic
def dot(typing: Any, first: Any, second: Any) -> Any:
    """Summed by halves, in an order that is the same on every CPU."""
    lanes = _lanes(first, second)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        addresses = (_address(context, builder, *pair, lanes) for pair in pairs)
        terms = builder.fmul(*(builder.load(at, align=4, typ=lanes) for at in addresses))
        while (count := terms.type.count) > 1:
            half = 1 << (count - 1).bit_length() - 1
            upper = [min(at, count) for at in range(half, 2 * half)]  # lane `count` is a zero
            terms = builder.fadd(_pick(builder, terms, range(half)), _pick(builder, terms, upper))
        return builder.extract_element(terms, ir.IntType(32)(0))

    return numba.float32(first, second), emit


@intrinsic
def combine(typing: Any, target: Any, scales: Any, rows: Any, start: Any) -> Any:
    """target = Σₖ scales[k] · rows[k, start:], in order of k. The sum stays in registers."""
    lanes = _lanes(target)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        factors = context.make_array(scales)(context, builder, values[1])
        matrix = context.make_array(rows)(context, builder, values[2])
        count, width = cgutils.unpack_tuple(builder, matrix.shape)
        total = cgutils.alloca_once_value(builder, lanes(None))
        with cgutils.for_range(builder, count) as loop:
            scale = builder.load(builder.gep(factors.data, [loop.index]), align=4)
            first = builder.insert_element(lanes(None), scale, ir.IntType(32)(0))
            row = builder.gep(matrix.data, [builder.add(builder.mul(loop.index, width), values[3])])
            terms = builder.load(builder.bitcast(row, lanes.as_pointer()), align=4, typ=lanes)
            terms = builder.fmul(_pick(builder, first, [0] * lanes.count), terms)
            builder.store(builder.fadd(builder.load(total), terms), total)
        builder.store(
            builder.load(total), _address(context, builder, target, values[0], lanes), align=4
        )

    return numba.void(target, scales, rows, numba.int64), emit


def _lanes(*vectors: Any) -> Any:
    """All are contiguous float32. One must be a row's field, and it gives the length."""
    field = next(vector for vector in vectors if isinstance(vector, numba.types.NestedArray))
    return ir.VectorType(ir.FloatType(), field.nitems)


def _address(context: Any, builder: Any, kind: Any, value: Any, lanes: Any) -> Any:
    array = context.make_array(kind)(context, builder, value)
    return builder.bitcast(array.data, lanes.as_pointer())


def _pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """These lanes of the vector, which goes on with zeros."""
    mask = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
    return builder.shuffle_vector(vector, vector.type(None), mask)


@intrinsic
def prefetch(typing: Any, record: Any) -> Any:
    """Start loading a record into the CPU's cache, so that several loads overlap."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(arguments[0], ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]  # to be read, kept close, data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (start, *hints)])
        call = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        for offset in [*range(0, record.size - 1, CACHE_LINE), record.size - 1]:
            builder.call(call, [builder.gep(start, [ir.IntType(64)(offset)]), *hints])

    return numba.void(record), emit


@inner
def prefetch_rows(table: np.ndarray, rows: np.ndarray) -> None:
    for row in rows:
        prefetch(table[row])


@inner
def prefetch_cells(pool: Pool, rows: np.ndarray) -> None:
    """The start of each ragged row; the CPU follows on by itself."""
    for row in rows:
        prefetch(pool.cells[pool.spans[row].start])

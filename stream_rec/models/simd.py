"""What numba does not do by itself: vector arithmetic on the fields of rows, and prefetching.

numba unrolls a short loop of known length and then leaves it scalar, several times slower.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from stream_rec.jit import inner
from stream_rec.state.ragged import Pool

CACHE_LINE = 64  # bytes


@intrinsic
def mix(typing: Any, kept: Any, target: Any, scale: Any, source: Any) -> Any:
    """target = kept · target + scale · source

    Both are contiguous float32. The length is the target's if that is a row's field, else the
    source's, which then must be one.
    """
    width = (target if isinstance(target, numba.types.NestedArray) else source).nitems
    lanes = ir.VectorType(ir.FloatType(), width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(at: int) -> Any:
            array = context.make_array(signature.args[at])(context, builder, values[at])
            return builder.bitcast(array.data, lanes.as_pointer())

        def term(at: int) -> Any:
            first = builder.insert_element(lanes(None), values[at], ir.IntType(32)(0))
            factor = builder.shuffle_vector(
                first, first, ir.VectorType(ir.IntType(32), width)(None)
            )
            return builder.fmul(factor, builder.load(address(at + 1), align=4, typ=lanes))

        builder.store(builder.fadd(term(0), term(2)), address(1), align=4)

    return numba.void(numba.float32, target, numba.float32, source), emit


@intrinsic
def product(typing: Any, first: Any, second: Any) -> Any:
    """The dot product of two float32 fields of one length."""
    lanes = ir.VectorType(ir.FloatType(), first.nitems)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = (context.make_array(first)(context, builder, value) for value in values)
        loaded = (
            builder.load(builder.bitcast(a.data, lanes.as_pointer()), align=4, typ=lanes)
            for a in arrays
        )
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), lanes])
        total = builder.module.declare_intrinsic(
            f"llvm.vector.reduce.fadd.v{lanes.count}f32", fnty=kind
        )
        return builder.call(
            total, [ir.FloatType()(0), builder.fmul(*loaded)], fastmath=("reassoc",)
        )

    return numba.float32(first, first), emit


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

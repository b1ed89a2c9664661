"""Vector arithmetic on the fields of rows.

numba unrolls a short loop of known length and then leaves it scalar, several times slower.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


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

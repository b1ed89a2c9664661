"""Calling one method of objects of different types from a kernel, which numba has no loop for."""

from typing import Any

import numba
from numba import types
from numba.extending import intrinsic


@intrinsic(prefer_literal=True)
def call_each(typing: Any, name: Any, objects: Any, arguments: Any, default: Any) -> Any:
    """The tuple of `each.name(*arguments)` for the objects, or `default` for one with no `name`.

    The objects are named tuples, and their methods are kernels. An argument that is a plain tuple
    holds a value for each object.
    """
    if not isinstance(name, types.StringLiteral):
        return None
    zipped = [isinstance(kind, types.BaseAnonymousTuple) for kind in arguments]

    def call(at: int) -> Any:
        if (method := getattr(objects[at].instance_class, name.literal_value, None)) is None:
            return None
        own = [kind[at] if each else kind for kind, each in zip(arguments, zipped, strict=True)]
        kernel = numba.typeof(method)
        return kernel, typing.resolve_function_type(kernel, (objects[at], *own), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given, results = [builder.extract_value(values[2], k) for k in range(len(zipped))], []
        for at, found in enumerate(calls):
            if found is None:
                context.nrt.incref(builder, default, values[3])
                results.append(values[3])
                continue
            own = [
                builder.extract_value(value, at) if each else value
                for value, each in zip([values[1], *given], [True, *zipped], strict=True)
            ]
            results.append(context.get_function(*found)(builder, own))
        return context.make_tuple(builder, signature.return_type, results)

    calls = [call(at) for at in range(len(objects))]
    results = [found[1].return_type if found else default for found in calls]
    return types.BaseTuple.from_types(results)(name, objects, arguments, default), emit

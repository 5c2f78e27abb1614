"""Vectors of floats that stay in the processor's registers, and matrix products made of them.

BLAS would do the products, but the order of its sums depends on the size of the batch, and its
threads can only be limited for the whole process. Here every sum runs in one fixed order.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model
from numpy.typing import NDArray

from newscap_bench.system.kernels import compiled

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

# A product is made tile by tile. A tile's sums fill twelve registers with AVX2 or AVX-512.
TILE_ROWS = 6
_FEATURES = vars(numba.config)["CPU_FEATURES"]  # Empty under NUMBA_CPU_NAME=generic.
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
_TILE_COLUMNS = 32 if "+avx512f" in _FEATURES else 16
BLOCK_ROWS = 8 * TILE_ROWS
"""This many rows and a tile's weights fit in the first-level cache together."""

_intrinsic: Callable[[Any], Any] = intrinsic
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(_FLOAT, lanes)
        super().__init__(f"Vector{lanes}")


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of matrix[row, column], which are the first three arguments."""
    matrix = context.make_array(signature.args[0])(context, builder, values[0])
    row, column = (context.cast(builder, values[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(matrix.shape, 1)
    return builder.gep(matrix.data, [builder.add(builder.mul(row, width), column)])


def _repeated(builder: Any, number: Any, llvm: Any) -> Any:
    single = builder.insert_element(llvm(None), number, _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, llvm.count)(None))


def _call(builder: Any, name: str, result: Any, values: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    name = f"llvm.{name}.v{values[-1].type.count}f32"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, name), values, **options
    )


def loader(lanes: int) -> Any:
    """`load(matrix, row, column)`, which gives the `lanes` numbers from there on."""
    vector = _Vector(lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values)
        return builder.load(builder.bitcast(address, vector.llvm.as_pointer()), align=4)

    return _intrinsic(lambda _, matrix, row, column: (vector(matrix, row, column), generate))


@_intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values)
        builder.store(values[3], builder.bitcast(address, vector.llvm.as_pointer()), align=4)

    return types.void(matrix, row, column, vector), generate


@_intrinsic
def add_product(_: Any, matrix: Any, row: Any, column: Any, vector: Any, sums: Any) -> Any:
    """matrix[row, column] * vector + sums."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number = builder.load(_address(context, builder, signature, values))
        factor = _repeated(builder, number, vector.llvm)
        return _call(builder, "fmuladd", vector.llvm, [factor, values[3], values[4]])

    return vector(matrix, row, column, vector, sums), generate


@_intrinsic
def total(_: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_FLOAT(-0.0), values[0]]
        return _call(builder, "vector.reduce.fadd", _FLOAT, operands, fastmath=["reassoc"])

    return types.float32(vector), generate


@_intrinsic
def zeros_like(_: Any, vector: Any) -> Any:
    return vector(vector), lambda *_: vector.llvm(None)


def _lane_by_lane(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of a vector and either another vector or a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (first, second), kind = values, signature.args[1]
        if not isinstance(kind, _Vector):
            number = context.cast(builder, second, kind, types.float32)
            second = _repeated(builder, number, first.type)
        return operation(builder, first, second)

    return _intrinsic(lambda _, first, second: (first(first, second), generate))


add = _lane_by_lane(lambda builder, a, b: builder.fadd(a, b))
subtract = _lane_by_lane(lambda builder, a, b: builder.fsub(a, b))
times = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b))
maximum = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_load_tile_row = loader(_TILE_COLUMNS)


def aligned(array: NDArray[Any]) -> Floats:
    """A float32 copy that starts on a cache line, so that no vector straddles two."""
    memory = np.empty(array.size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    copy = memory[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def packed(weights: NDArray[Any]) -> Floats:
    """Weights [..., outputs, inputs] in the order in which `multiply` reads them."""
    *stack, _, inputs = weights.shape
    tiles = weights.reshape(*stack, -1, _TILE_COLUMNS, inputs).swapaxes(-1, -2)
    return aligned(tiles.reshape(*stack, -1, _TILE_COLUMNS))


@compiled
def whole_tiles(rows: int) -> int:
    return -(-rows // TILE_ROWS) * TILE_ROWS


@compiled
def multiply(rows: Floats, weights: Floats, products: Floats) -> None:
    """products = rows @ weights.T, for `packed` weights and a whole number of tiles of rows."""
    inputs = rows.shape[1]
    for block in range(0, len(rows), BLOCK_ROWS):
        for tile in range(len(weights) // inputs):
            for row in range(block, min(block + BLOCK_ROWS, len(rows)), TILE_ROWS):
                a = b = c = d = e = f = zeros_like(_load_tile_row(weights, 0, 0))
                for k in range(inputs):
                    weight = _load_tile_row(weights, tile * inputs + k, 0)
                    a = add_product(rows, row, k, weight, a)
                    b = add_product(rows, row + 1, k, weight, b)
                    c = add_product(rows, row + 2, k, weight, c)
                    d = add_product(rows, row + 3, k, weight, d)
                    e = add_product(rows, row + 4, k, weight, e)
                    f = add_product(rows, row + 5, k, weight, f)
                column = tile * _TILE_COLUMNS
                store(products, row, column, a)
                store(products, row + 1, column, b)
                store(products, row + 2, column, c)
                store(products, row + 3, column, d)
                store(products, row + 4, column, e)
                store(products, row + 5, column, f)

"""Maps that compute with the distance between a row and a column, which diagonals share."""

import operator
import unittest

import numpy as np
from harness import run, split_by_target
from tile_ops.matmul import TILE_TARGETS

ROWS, COLUMNS = 64, 128
PREDICATES = {"eq": "eq", "ne": "ne", "sle": "le", "sgt": "gt", "ult": "lt", "uge": "ge"}
SOURCE = """
!out = memref<2x64x128xi32>
!acc = !lane.acc<64x128xi32>
!target = !lane.descriptor<64x128xi32>
gpu.module @m {{
  gpu.func @k(%out: !out, %bound: index) kernel attributes {{known_block_size = array<i32: 128, 1, 1>}} {{
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %zero = arith.constant 0 : i32
    %empty = lane.acc_splat %zero : !acc
    %masks = lane.acc_map %empty : (!acc) -> !acc {{
    ^bb0(%bits0: i32, %i: index, %j: index):
      %across = arith.subi %j, %i : index
      %down = arith.subi %i, %j : index
      {tests}
      lane.yield %bits{count} : i32
    }}
    %distances = lane.acc_map %empty : (!acc) -> !acc {{
    ^bb0(%unused: i32, %i: index, %j: index):
      %key = arith.addi %j, %bound : index
      %wide = arith.subi %i, %key : index
      %distance = arith.index_cast %wide : index to i32
      %row = arith.index_cast %i : index to i32
      %column = arith.index_cast %j : index to i32
      %other = arith.subi %column, %row : i32
      %both = arith.xori %distance, %other : i32
      lane.yield %both : i32
    }}
    %target = lane.descriptor %out : !out -> !target
    lane.acc_store %masks, %target(%c0, %c0, %c0) : !acc, !target
    lane.acc_store %distances, %target(%c1, %c0, %c0) : !acc, !target
    gpu.return
  }}
}}"""
TEST = """
      %test{0} = arith.cmpi {2}, {3} : index
      %bit{0} = arith.extui %test{0} : i1 to i32
      %twice{0} = arith.addi %bits{0}, %bits{0} : i32
      %bits{1} = arith.ori %twice{0}, %bit{0} : i32"""
TESTS = [(own, sides) for own in PREDICATES for sides in (("across", "bound"), ("bound", "down"))]


def expect(bound):
    i, j = np.indices((ROWS, COLUMNS))
    values = {"across": j - i, "down": i - j, "bound": np.full_like(i, bound)}
    masks = 0
    for predicate, sides in TESTS:
        kind = np.uint64 if predicate.startswith("u") else np.int64
        compare = getattr(operator, PREDICATES[predicate])
        masks = 2 * masks + compare(*(values[own].astype(kind) for own in sides))
    return np.stack([masks, (i - j - bound) ^ (j - i)]).astype(np.int32)


@split_by_target
class DiagonalTest(unittest.TestCase):
    def test_comparisons_and_distances(self):
        tests = (
            TEST.format(number, number + 1, predicate, "%{}, %{}".format(*sides))
            for number, (predicate, sides) in enumerate(TESTS)
        )
        source = SOURCE.format(tests="".join(tests), count=len(TESTS))
        for target in TILE_TARGETS:
            for bound in -(2**32) - 3, -40, 70, 2**31 + 5:
                with self.subTest(target=target, bound=bound):
                    [out] = run(source, target, "k", ["2x64x128xi32", f"index={bound}"], [0])
                    np.testing.assert_array_equal(out, expect(bound))

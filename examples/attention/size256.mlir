// The head size is 64 or 256. The larger needs smaller tiles.

#large = 256 : index

func.func private @tiles(%d: index) -> (index, index, index) {
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %is_large_chip = lane.target_is feature "multicast"
  %memory = lane.workgroup_memory_limit
  %fitting = affine.min affine_map<(bytes) -> (64, bytes floordiv 49152 * 32)>(%memory)
  %bm = arith.select %is_large_chip, %c128, %fitting : index
  %few = affine.min affine_map<(bytes) -> (32, bytes floordiv 49152 * 16)>(%memory)
  %bn = arith.select %is_large_chip, %c64, %few : index
  %stages = affine.min affine_map<(bytes) -> (2, bytes floordiv 49152)>(%memory)
  return %bm, %bn, %stages : index, index, index
}

// Host code that goes wrong for some arguments. test_stand_in.py runs its machine code.

memref.global "private" @table : memref<2x4xi32> = dense<[[1, 2, 3, 4], [5, 6, 7, 8]]>

func.func @load(%i: index, %j: index) -> i32 {
  %table = memref.get_global @table : memref<2x4xi32>
  %value = memref.load %table[%i, %j] : memref<2x4xi32>
  return %value : i32
}

func.func @load_pair(%i: index, %j: index) -> i32 {
  %table = memref.get_global @table : memref<2x4xi32>
  %pair = vector.load %table[%i, %j] : memref<2x4xi32>, vector<2xi32>
  %value = vector.extract %pair[1] : i32 from vector<2xi32>
  return %value : i32
}

func.func @load_from_view(%i: index, %j: index) -> i32 {
  %table = memref.get_global @table : memref<2x4xi32>
  %view = memref.subview %table[%i, %j][1, 1][1, 1] : memref<2x4xi32> to memref<i32, strided<[], offset: ?>>
  %value = memref.load %view[] : memref<i32, strided<[], offset: ?>>
  return %value : i32
}

func.func @copy(%m: index, %n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %nine = arith.constant 9 : i32
  %from = memref.alloca(%m) : memref<?xi32>
  %to = memref.alloca(%n) : memref<?xi32>
  memref.store %nine, %from[%c0] : memref<?xi32>
  memref.copy %from, %to : memref<?xi32> to memref<?xi32>
  %value = memref.load %to[%c0] : memref<?xi32>
  return %value : i32
}

func.func @divide(%a: i32, %b: i32) -> i32 {
  %quotient = arith.divsi %a, %b : i32
  return %quotient : i32
}

func.func @divide_vectors(%a: i32, %b: i32) -> i32 {
  %as = vector.broadcast %a : i32 to vector<2x2xi32>
  %bs = vector.from_elements %a, %a, %a, %b : vector<2x2xi32>
  %rests = arith.remui %as, %bs : vector<2x2xi32>
  %rest = vector.extract %rests[1, 1] : i32 from vector<2x2xi32>
  return %rest : i32
}

func.func @divide_in_map(%a: index, %b: index) -> index {
  %quotient = affine.apply affine_map<(a)[b] -> (a floordiv b)>(%a)[%b]
  return %quotient : index
}

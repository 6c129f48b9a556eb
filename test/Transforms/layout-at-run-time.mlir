// RUN: lane-run %s | FileCheck %s

// Prints row_major, col_major, and whether K is contiguous in operand B.
func.func private @ask(%rows: index, %columns: index, %row_stride: index, %column_stride: index) {
  %buffer = memref.alloca() : memref<64xf16>
  %m = memref.reinterpret_cast %buffer to offset: [0], sizes: [%rows, %columns],
      strides: [%row_stride, %column_stride] : memref<64xf16> to memref<?x?xf16, strided<[?, ?]>>
  %row = lane.is_layout row_major %m : memref<?x?xf16, strided<[?, ?]>>
  %col = lane.is_layout col_major %m : memref<?x?xf16, strided<[?, ?]>>
  %k = lane.is_major k of b %m : memref<?x?xf16, strided<[?, ?]>>
  %answers = vector.from_elements %row, %col, %k : vector<3xi1>
  vector.print %answers : vector<3xi1>
  return
}

func.func @main() {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  // CHECK: ( 1, 0, 1 )
  call @ask(%c8, %c4, %c4, %c1) : (index, index, index, index) -> ()
  // CHECK-NEXT: ( 0, 1, 0 )
  call @ask(%c8, %c4, %c1, %c8) : (index, index, index, index) -> ()
  // CHECK-NEXT: ( 0, 1, 0 )
  call @ask(%c8, %c1, %c1, %c1) : (index, index, index, index) -> ()
  // CHECK-NEXT: ( 1, 0, 1 )
  call @ask(%c1, %c8, %c1, %c1) : (index, index, index, index) -> ()
  // CHECK-NEXT: ( 1, 0, 1 )
  call @ask(%c1, %c1, %c4, %c4) : (index, index, index, index) -> ()
  // CHECK-NEXT: ( 0, 0, 0 )
  call @ask(%c8, %c4, %c8, %c2) : (index, index, index, index) -> ()
  return
}

// Each workgroup turns one row into shares of its sum, counted down from its largest value.
// Nothing here knows of lanes.

func.func @shares(%x: memref<?x256xf32>, %y: memref<?x256xf32>) {
  %c0 = arith.constant 0 : index
  %pad = arith.constant 0.0 : f32
  %row = gpu.block_id x
  %v = vector.transfer_read %x[%row, %c0], %pad {in_bounds = [true]}
      : memref<?x256xf32>, vector<256xf32>
  %max = vector.reduction <maxnumf>, %v : vector<256xf32> into f32
  %maxima = vector.broadcast %max : f32 to vector<256xf32>
  %gaps = arith.subf %maxima, %v : vector<256xf32>
  %sum = vector.reduction <add>, %gaps : vector<256xf32> into f32
  %sums = vector.broadcast %sum : f32 to vector<256xf32>
  %shares = arith.divf %gaps, %sums : vector<256xf32>
  vector.transfer_write %shares, %y[%row, %c0] {in_bounds = [true]}
      : vector<256xf32>, memref<?x256xf32>
  return
}

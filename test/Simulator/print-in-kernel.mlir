// A kernel prints what the host prints.
// RUN: lane-run %s --target sm90 | FileCheck %s
// RUN: lane-run %s --target gfx942 | FileCheck %s
// RUN: lane-run %s --target sm90 --entry show | FileCheck %s

func.func @show() {
  // CHECK: ( ( 1.5, -2.25 ), ( 0.5, 8 ) )
  %halves = arith.constant dense<[[1.5, -2.25], [0.5, 8.0]]> : vector<2x2xf16>
  vector.print %halves : vector<2x2xf16>
  // CHECK-NEXT: -3, 1
  %byte = arith.constant -3 : i8
  %bit = arith.constant true
  vector.print %byte : i8 punctuation <comma>
  vector.print %bit : i1
  // CHECK-NEXT: ( 0, 1, 2, {{.*}}, 31, 32, 33 )
  %many = vector.step : vector<34xindex>
  vector.print %many : vector<34xindex>
  // CHECK-NEXT: 100% done
  vector.print str "100% done\n"
  return
}

// A function that only kernels call may hold what the host cannot run.
func.func @check() {
  %me = gpu.thread_id x
  %sum = lane.reduce add %me partial : index
  return
}

func.func @main() {
  %one = arith.constant 1 : index
  gpu.launch blocks(%a, %b, %c) in (%d = %one, %e = %one, %f = %one) threads(%g, %h, %i) in (%j = %one, %k = %one, %l = %one) {
    func.call @show() : () -> ()
    func.call @check() : () -> ()
    gpu.terminator
  }
  return
}

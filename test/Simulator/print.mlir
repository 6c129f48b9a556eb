// Each kind of argument reaches the functions that stand in for upstream's runner library.
// RUN: lane-run %s | FileCheck %s

func.func @main() {
  // CHECK: ( 1.5, -2.25 )
  %floats = arith.constant dense<[1.5, -2.25]> : vector<2xf32>
  vector.print %floats : vector<2xf32>
  // CHECK-NEXT: 0.125
  %double = arith.constant 0.125 : f64
  vector.print %double : f64
  // CHECK-NEXT: -5000000000
  %long = arith.constant -5000000000 : i64
  vector.print %long : i64
  // CHECK-NEXT: done
  vector.print str "done\n"
  return
}

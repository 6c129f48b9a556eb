// RUN: lane-compile %s --target sm90 -g | FileCheck %s --check-prefixes=CHECK,PTX
// RUN: lane-compile %s --target gfx942 -g | FileCheck %s
// PTX: .target sm_90a{{$}}
// CHECK-DAG: .file {{.*}}"model.py"
// CHECK-DAG: .file {{.*}}"layers.py"
// CHECK-DAG: .loc {{[0-9]+}} 40 1
// CHECK-DAG: .loc {{[0-9]+}} 7 1
// CHECK-DAG: .loc {{[0-9]+}} 43 1

// RUN: lane-compile %s --target gfx942 -g --emit llvm | FileCheck %s --check-prefix=CALLS
// CALLS-DAG: ![[FIRST:[0-9]+]] = {{.*}}!DILocation(line: 41,
// CALLS-DAG: ![[SECOND:[0-9]+]] = {{.*}}!DILocation(line: 42,
// CALLS-DAG: !DILocation(line: 7, {{.*}} inlinedAt: ![[FIRST]])
// CALLS-DAG: !DILocation(line: 7, {{.*}} inlinedAt: ![[SECOND]])

// A fault in a function that was inlined is still reported at its own line.
// RUN: sed 's/ partial :/ :/; s/%%t = gpu.thread_id x.*/%%t = gpu.lane_id/' %s | \
// RUN:   not lane-run --target gfx942 --entry k --block 5 --arg 64xf32 2>&1 | grep "layers.py:7"

// RUN: lane-compile %s --target sm90 | not grep '\.loc\b'
// RUN: lane-opt %s --lane-compile="target=gfx1100 format=assembly line-tables" | grep layers.py
// RUN: lane-opt %s --strip-debuginfo --emit-bytecode | lane-compile --target gfx942 -g --emit bin -o %t.g

// The binaries hold the tables, and the very instructions that they hold without them.
// DEFINE: %{flags} =
// DEFINE: %{section} =
// DEFINE: %{compare} = lane-compile %{flags} --emit bin -o %t.o && lane-compile %{flags} --emit bin -g -o %t.g && \
// DEFINE:   llvm-readelf -x %{section} %t.o > %t.o.hex && llvm-readelf -x %{section} %t.g > %t.g.hex && \
// DEFINE:   grep -q 0x0000 %t.o.hex && diff %t.o.hex %t.g.hex && llvm-readelf -S %t.g | grep -q debug_line
// REDEFINE: %{flags} = %s --target gfx1100
// REDEFINE: %{section} = .text
// RUN: %{compare}
// RUN: llvm-dwarfdump --debug-line %t.g | grep model.py
// REDEFINE: %{flags} = %s --target sm90
// REDEFINE: %{section} = .text.k
// RUN: %if ptxas %{ %{compare} %}

// RUN: lane-compile %s --target gfx942 -g --emit shared -o %t.so && grep -q model.py %t.so

gpu.module @m {
  func.func private @sum(%v: f32) -> f32 {
    %r = lane.reduce add %v partial : f32 loc("sum"("layers.py":7:1))
    %doubled = arith.addf %r, %r : f32 loc(unknown)
    return %doubled : f32
  } loc("layers.py":6:1)
  gpu.func @k(%data: memref<64xf32>) kernel {
    %t = gpu.thread_id x loc(unknown)
    %x = memref.load %data[%t] : memref<64xf32> loc("model.py":40:1)
    %y = func.call @sum(%x) : (f32) -> f32 loc("model.py":41:1)
    %z = func.call @sum(%y) : (f32) -> f32 loc(fused["model.py":42:1, "other.py":1:1])
    memref.store %z, %data[%t] : memref<64xf32> loc("model.py":43:1)
    gpu.return
  } loc("model.py":39:1)
}

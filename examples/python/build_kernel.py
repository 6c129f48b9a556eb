"""Prints a kernel that gives each of 64 threads a running sum, and the largest value.

python3 build_kernel.py | lane-run --target gfx942 --entry sums --arg x.npy --arg 2x64xf32
"""

from mlir import ir
from mlir.dialects import arith, func, gpu, lane, memref


def build() -> ir.Module:
    f32, index = ir.F32Type.get(), ir.IndexType.get()
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        types = [ir.MemRefType.get([64], f32), ir.MemRefType.get([2, 64], f32)]
        body = func.FuncOp("sums", (types, [])).add_entry_block()
    x, y = body.arguments

    with ir.InsertionPoint(body):
        zero, one, threads = (arith.constant(index, number) for number in (0, 1, 64))
        launch = gpu.LaunchOp(None, [], one, one, one, threads, one, one)
        func.ReturnOp([])

    with ir.InsertionPoint(launch.body.blocks.append(*[index] * 12)):
        thread = gpu.thread_id(gpu.Dimension.x)
        value = memref.load(x, [thread])
        running = lane.scan(lane.AllReduceOperation.ADD, value, workgroup=True)
        largest = lane.reduce(lane.AllReduceOperation.MAXNUMF, value, cluster=16)
        memref.store(running, y, [zero, thread])
        memref.store(largest, y, [one, thread])
        gpu.terminator()
    return module


if __name__ == "__main__":
    with ir.Context() as context, ir.Location.unknown():
        context.allow_unregistered_dialects = True
        print(build())

"""Prints a module with every op, built through mlir.dialects.lane. Run by test_package.py."""

from mlir import ir
from mlir.dialects import arith, func, lane

Kind = lane.AllReduceOperation


def cross_lane(v, n, p, vector):
    lane.shuffle(lane.ShuffleMode.XOR, v, n, cluster=(4, 2), partial=True)
    lane.permute(v, [-1, 0], fill=v)
    lane.permute(v, ir.AffineMap.get_identity(1))
    lane.dpp(lane.DppControl.RowShl, v, args=[3], old=v, row_mask=10)
    lane.relayout(vector, lane.Layout.RowMajor, lane.Layout.ColMajor, cluster=4)
    lane.reduce(Kind.MAXNUMF, v, fastmath="nnan")
    lane.scan(Kind.ADD, v, exclusive=True, head=p, total=True)
    with ir.InsertionPoint(
        lane.ReduceOp([n.type], [n]).combiner.blocks.append(n.type, n.type)
    ) as at:
        lane.yield_([at.block.arguments[0]])
    lane.reduce_scatter(Kind.ADD, vector)
    lane.arg_reduce(Kind.MINIMUMF, v, n)
    lane.sort(v, payload=n, descending=True)
    lane.top_k(2, vector)
    lane.match(lane.ballot(lane.any(lane.all(p))))


def tiles(v, source, totals):
    f16, index = ir.F16Type.get(), ir.IndexType.get()
    lane.is_layout(lane.Layout.RowMajor, source)
    lane.is_major(lane.MatrixDim.K, lane.MatrixOperand.A, source)
    lane.target_is(lane.TargetProperty.Vendor, "amd")
    size, zero = lane.workgroup_memory_limit(), arith.constant(index, 0)
    of = lane.descriptor_type([None, 64], f16, lane.Layout.RowMajor)
    descriptor = lane.descriptor(of, source, [size], swizzle=lane.TensorMapSwizzleKind.SWIZZLE_64B)
    ring = lane.ring(size, [descriptor, descriptor])
    lane.ring_load(ring, [zero, zero], [zero, size])
    a, b = lane.ring_wait(ring)
    assert a.type == lane.tile_type([None, 64], f16, lane.Layout.RowMajor)
    acc = lane.acc_splat(lane.acc_type([64, 64], v.type), v, [])
    acc = lane.mma_wait(lane.mma(a, b, acc, transpose_b=lane.TransposeMode.TRANSPOSE), 0)
    rows = lane.acc_reduce(lane.acc_type([64, 1], v.type), Kind.ADD, acc, lane.MatrixDim.N)
    lane.acc_extract(lane.acc_splat(lane.acc_type([1, 1], v.type), v, []))
    acc = lane.acc_elementwise(
        acc.type, lane.MMAElementwiseOp.ADDF, [acc, lane.acc_broadcast(acc.type, rows, [])]
    )
    with ir.InsertionPoint(lane.AccMapOp(acc.type, [acc]).body.blocks.append(v.type, index, index)):
        lane.yield_([v])
    lane.acc_store(acc, descriptor, [zero, zero])
    sums = lane.descriptor(lane.descriptor_type([64, 64], v.type), totals, [])
    lane.acc_add(acc, sums, [zero, zero], [])
    acc = lane.acc_scan(Kind.ADD, lane.acc_transpose(acc.type, acc), lane.MatrixDim.M, reverse=True)
    with ir.InsertionPoint(lane.AccForEachOp([acc]).body.blocks.append(v.type, index, index)):
        lane.yield_([])

    ring = lane.ring(size, [descriptor])
    stream = lane.RingStreamOp(ring.type, size, ring)
    with ir.InsertionPoint(stream.body.blocks.append(index)) as at:
        lane.yield_([at.block.arguments[0], zero])
    wide = lane.tile_to_acc(acc.type, lane.ring_wait(stream))
    a = lane.acc_to_tile(lane.tile_type([64, 64], f16), wide)
    acc = lane.acc_load(acc.type, descriptor, [zero, zero])
    with ir.InsertionPoint(lane.InTurnOp([acc.type]).body.blocks.append()):
        lane.yield_([lane.mma(a, a, acc)])


def scattered(images, table):
    of = lane.descriptor_type([64, 64], ir.F16Type.get())
    lane.window_descriptor(of, images, [arith.constant(ir.IndexType.get(), 8)], [2], [1], [])
    lane.gather_descriptor(of, images, table, [])


def atomics(words, one):
    at = [arith.constant(ir.IndexType.get(), 0)]
    lane.atomic_store(lane.atomic_add(one, words, at), words, at, release=True)
    lane.atomic_load(words, at, acquire=True)
    lane.fence(acquire=True, workgroup=True)


def tensors(one):
    x = arith.constant(None, ir.Attribute.parse("dense<0> : tensor<4xi32>"))
    yes = arith.constant(ir.IntegerType.get_signless(1), 1)
    for op, result in (
        (lane.TensorScanOp([x.type], 0, [x], [x], []), one),
        (lane.TensorSortOp([x.type], 0, [x], [x]), yes),
        (lane.TensorTopKOp([x.type], 0, [x], [x]), yes),
        (lane.TensorScatterOp(x.type, [0], x, [x], x), one),
    ):
        with ir.InsertionPoint(op.regions[0].blocks.append(one.type, one.type)):
            lane.yield_([result])


with ir.Context() as context, ir.Location.unknown():
    context.allow_unregistered_dialects = True
    assert (int(Kind.MAXNUMF), str(Kind.MAXNUMF)) == (7, "maxnumf")
    build = ir.AttrBuilder.get("Lane_AddressSpaceAttr")
    assert str(build(lane.AddressSpace.Workgroup, context)) == "#lane.address_space<workgroup>"

    module = ir.Module.parse(
        "memref.global constant @weights : memref<2xf32> = dense<1.0>\n"
        "memref.global @state : memref<2xf32> = dense<0.0>"
    )
    module.operation.attributes["lane.target"] = lane.target_attr("gfx1100", 64)
    spellings = "f32 i32 i1 vector<4xf32> memref<?x?xf16> vector<16xf16>"
    types = map(
        ir.Type.parse, [*spellings.split(), "memref<?x?x?xf16>", "memref<?xi32>", "memref<?x?xf32>"]
    )
    body = func.FuncOp("f", ([*types], []), ip=ir.InsertionPoint(module.body)).add_entry_block()
    with ir.InsertionPoint(body):
        cross_lane(*list(body.arguments)[:4])
        tiles(body.arguments[0], body.arguments[4], body.arguments[8])
        scattered(body.arguments[6], body.arguments[7])
        atomics(body.arguments[7], body.arguments[1])
        tensors(body.arguments[1])
        lane.peer_gather(ir.Type.parse("vector<2xf32>"), body.arguments[0])
        lane.compress(lane.Prune2To4SpMatFlag.PRUNE_ONLY, body.arguments[5])
        lane.workspace(lane.resident_clusters(lane.multiprocessors()))
        lane.device_constant(ir.Type.parse("memref<2xf32>"), "weights")
        lane.device_global(ir.Type.parse("memref<2xf32>"), "state")
        func.ReturnOp([])
    print(module)

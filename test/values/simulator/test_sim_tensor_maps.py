"""TMA's im2col mode and interleaved layouts, as the manual has them and an H200 does them."""

from itertools import product

import numpy as np
from harness import sample
from simulator.raw_kernel import CLUSTER, SHARED, RawKernel, RawTest

FULL, DATA = 16384, 256
# Each 16-bit element holds its own number, from 1 on.
ELEMENTS = np.arange(1, 16385, dtype=np.uint16)


class MapKernel(RawKernel):
    """Its host turns the request at the start of the input into a map of what follows it, or of
    the output."""

    def __init__(self, base="input", **options):
        super().__init__("sm90", 32, **options)
        self.base = base
        self.map = self.cast(self.at("in", 0), "!llvm.ptr<1>", "!llvm.ptr")
        self.do(f"nvvm.fence.proxy.acquire #nvvm.mem_scope<gpu> {self.map}, {self.int(128)}")

    def source(self):
        kernels = super().source().replace("gpu.func @k(", "gpu.func @copy(")
        return f"""module attributes {{gpu.container_module}} {{ {kernels}
          llvm.func @lanewise_encode_map(!llvm.ptr)
          func.func @k(%input: memref<?xi8>, %output: memref<?xi8>) {{
            %c1 = arith.constant 1 : index
            %c32 = arith.constant 32 : index
            %skip = arith.constant {DATA * (self.base == "input")} : index
            %base = memref.extract_aligned_pointer_as_index %{self.base} : memref<?xi8> -> index
            %start = arith.addi %base, %skip : index
            %address = arith.index_cast %start : index to i64
            %at = memref.extract_aligned_pointer_as_index %input : memref<?xi8> -> index
            %word = arith.index_cast %at : index to i64
            %request = llvm.inttoptr %word : i64 to !llvm.ptr
            llvm.store %address, %request : i64, !llvm.ptr
            llvm.call @lanewise_encode_map(%request) : (!llvm.ptr) -> ()
            gpu.launch_func @m::@copy blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
                args(%input : memref<?xi8>, %output : memref<?xi8>)
            return
          }}
        }}"""

    def launch(self):
        return []

    def spell(self, numbers, of="i32"):
        return ", ".join(self.int(number, of) for number in numbers)


def request(sizes, box, slides=(), strides=None, swizzle=0, interleave=0):
    """The input of a kernel. A slide is a step and two corners."""
    strides = strides or 2 * np.cumprod(sizes[:-1])
    words = np.zeros(DATA // 8, np.int64)
    words[1:8] = len(sizes), 1, swizzle, 0, interleave, *box
    for first, numbers in [(8, sizes), (13, strides), (17, np.ravel(slides))]:
        words[first : first + len(numbers)] = numbers
    return words, ELEMENTS


def load(size, origin, offsets=()):
    k = MapKernel()
    k.init(FULL, 1)
    k.fence_proxy()
    with k.when("t"):
        barrier = k.at("shared", FULL)
        k.do(f"nvvm.mbarrier.arrive.expect_tx {barrier}, {k.int(size)} : {SHARED}, i32")
        mode = (
            offsets and f"im2col[{k.spell(offsets, 'i16')}] {{mode = #nvvm.tma_load_mode<im2col>}}"
        )
        k.do(f"""nvvm.cp.async.bulk.tensor.shared.cluster.global
            {k.cast(k.at("shared", 0), SHARED, CLUSTER)}, {k.map}, {barrier}, box[{k.spell(origin)}]
            {mode or ""} : {CLUSTER}, !llvm.ptr""")
    k.do("nvvm.barrier0")
    k.wait(FULL, 0)
    with k.loop(size // 128):
        k.store(k.load("shared", "i * 128 + t * 4"), "out", "i * 128 + t * 4")
    return k


def store(size, origin):
    k = MapKernel("output")
    k.fill(size, DATA)
    k.fence_proxy()
    k.do("nvvm.barrier0")
    with k.when("t"):
        k.do(f"""nvvm.cp.async.bulk.tensor.global.shared.cta {k.map}, {k.at("shared", 0)},
            box[{k.spell(origin)}] {{mode = #nvvm.tma_store_mode<im2col>}} : !llvm.ptr, {SHARED}""")
        k.do("nvvm.cp.async.bulk.commit.group")
        k.do("nvvm.cp.async.bulk.wait_group 0")
    return k


def walk(sizes, slides, origin, pixels):
    """The filter's bases from `origin` on, with the image first."""
    axes = [range(low, n + up, step) for n, (step, low, up) in zip(sizes[1:], slides, strict=False)]
    bases = list(product(range(origin[-1] + pixels + 1), *axes[::-1]))
    return bases[bases.index(tuple(origin[:0:-1])) :][:pixels]


class TensorMapTest(RawTest):
    def test_im2col_loads(self):
        cases = [
            # The manual's three examples, with fewer channels and images, and an aligned channel.
            ((16, 9, 14, 2), [(1, -1, -1)] * 2, (8, 64), (8, 7, 4, 0), (0, 0)),
            ((16, 9, 14, 2), [(1, 0, -2)] * 2, (8, 64), (8, 6, 4, 0), (2, 2)),
            ((16, 8, 14, 2), [(2, -1, -1)] * 2, (16, 32), (8, 5, 5, 0), (1, 1)),
            ((8, 200, 2), [(8, -300, 40)], (8, 160), (0, -292, 0), (290,)),
            (
                (8, 5, 3, 2, 2),
                [(1, -16, 1), (2, 1, 0), (1, 0, 1)],
                (8, 96),
                (0, 3, 1, 2, 0),
                (15, 1, 0),
            ),
        ]
        for sizes, slides, box, origin, offsets in sample(cases, 3):
            tensor = ELEMENTS[: np.prod(sizes)].reshape(sizes[::-1])
            expected = np.zeros(box[::-1], np.uint16)
            for row, base in zip(expected, walk(sizes, slides, origin, box[1]), strict=True):
                place = np.add(base, (0, *offsets[::-1]))
                if all((place >= 0) & (place < tensor.shape[:-1])):
                    channels = tensor[tuple(place)][origin[0] :][: box[0]]
                    row[: len(channels)] = channels
            self.assertTrue(expected.any())
            self.gives(
                load(expected.nbytes, origin, offsets), expected, *request(sizes, box, slides)
            )

    def test_a_store_writes_whole_chunks_of_its_places(self):
        sizes, slides, origin = (12, 5, 4, 2), [(2, 1, 0), (1, 0, -1)], (0, 3, 1, 0)
        expected = np.zeros((2, 4, 5, 24), np.uint16)
        for number, base in enumerate(walk(sizes, slides, origin, 16)):
            if base[0] < 2:
                expected[base][:16] = ELEMENTS[24 * number :][:16]
        arrays = request(sizes, (24, 16), slides, strides=(48, 240, 960))
        self.gives(store(768, origin), expected, *arrays)

    def test_an_interleaved_box_takes_one_slice_of_channels(self):
        for interleave in (1, 2):
            tensor = ELEMENTS[: 960 * interleave].reshape(2, 3, 20, 8 * interleave)
            expected = np.zeros((16, 8 * interleave), np.uint16)
            expected[:11] = tensor[1, 2, 9:]
            # The second half of each 256 bytes is swizzled.
            if interleave == 2:
                pairs = expected.reshape(2, 2, 4, 2, 8)
                pairs[:, 1] = pairs[:, 1, :, ::-1].copy()
            strides = tensor.strides[1::-1]
            arrays = request((20, 3, 2), (16, 2), (), strides, interleave - 1, interleave)
            self.gives(load(expected.nbytes, (9, 2, 1)), expected, *arrays)

    def test_what_the_chip_refuses(self):
        plain, origin = (1, 0, 0), (0, 0, 0, 0)
        cases = [
            (load(128, (0, 5, 0, 0), (0, 0)), plain, "bounding box of this .* from 0 to 4"),
            (load(128, (0, -1, 0, 0), (0, 0)), plain, "coordinate 1 is -1"),
            (load(128, origin, (0, 256)), plain, "offset 256 does not fit 8 bits"),
            (load(128, origin, (0, 0)), (1, -129, 0), "corner that does not fit"),
            (load(128, origin, (0, 0)), (1, 0, -5), "empty bounding box"),
            (load(128, origin, (0, 0)), (9, 0, 0), "not from 1 to 8"),
            (load(128, origin), plain, "only one has the im2col mode"),
            (store(128, origin), (1, 0, 1), "reaches outside its tensor"),
            (store(128, (0, 0, 0, -1)), plain, "negative coordinate"),
        ]
        for kernel, slide, message in sample(cases, 4):
            self.refuses(kernel, message, arrays=request((8, 5, 4, 3), (8, 8), [slide, plain]))

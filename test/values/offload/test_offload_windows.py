"""Depthwise convolutions, pooling and narrow groups, against NumPy."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np
from harness import run, sample, split_by_target, tool
from offload.linalg_program import Program, Size, is_float, offload, spell_cast
from offload.test_offload_rows import OffloadTest
from tile_ops.matmul import draw

PLACES, TAPS = "xyz", "uvw"


@dataclass(frozen=True)
class Layer:
    """`spec` names the dimensions of the image, the filter and the result.

    The taps u, v and w slide along x, y and z. `shape` is that of the image before its padding.
    """

    spec: str
    shape: tuple
    taps: tuple
    stride: int = 1
    dilation: int = 1
    pad: tuple = (1, 1)
    filters: int = 1
    element: str = "bf16"
    dynamic: tuple = ()
    schedule: str = ""

    def get_letters(self):
        return self.spec.replace("->", ",").split(",")

    def add_image(self, p, values, fill=0):
        """Gives the padded tensor, its subscripts, its windows in NumPy, and the size of each loop."""
        image = self.get_letters()[0]
        low, high = ([own * (c in PLACES) for c in image] for own in self.pad)
        x = p.argument(values, self.element, self.dynamic)
        x = p.pad(x, low, high, fill) if any(self.pad) else x
        windows = np.pad(values.astype(float), [*zip(low, high, strict=True)], constant_values=fill)
        sizes, place = dict(zip(image, x.sizes, strict=True), f=Size(self.filters)), list(image)
        for letter, tap, count in zip(PLACES, TAPS, self.taps, strict=False):
            axis, span = image.index(letter), (count - 1) * self.dilation + 1
            windows = np.lib.stride_tricks.sliding_window_view(windows, span, axis)
            windows = windows[(slice(None),) * axis + (slice(None, None, self.stride),)]
            windows = windows[..., :: self.dilation]
            room = p.add(sizes[letter], self.stride - span)
            stride = p.scalar(self.stride, "index")
            name = room.name and p.emit(f"arith.divui {room.name}, {stride} : index")
            sizes[letter], sizes[tap] = Size(windows.shape[axis], name), Size(count)
            place[axis] = f"{letter} * {self.stride} + {tap} * {self.dilation}"
        return x, place, windows, sizes

    def get_total(self):
        return "f32" if is_float(self.element) else "i32"

    def spell_product(self):
        total, kind = self.get_total(), "f" if is_float(self.element) else "i"
        casts = [spell_cast(f"%w{n}", f"%x{n}", self.element, total) for n in (0, 1)]
        lines = casts if self.element != total else []
        factors = "%w0, %w1" if lines else "%x0, %x1"
        lines.append(f"%p = arith.mul{kind} {factors} : {total}")
        return "\n".join([*lines, f"%r0 = arith.add{kind} %o0, %p : {total}"])

    def convolve(self, p, is_gradient=False):
        """Gives the result, and its value. A gradient is that of the filter."""
        image, other, result = self.get_letters()
        other, result = (result, other) if is_gradient else (other, result)
        x, place, windows, sizes = self.add_image(p, draw(*self.shape))
        values = draw(*(sizes[c].number for c in other), seed=1)
        w = p.argument(values, self.element, [d for d, c in enumerate(other) if sizes[c].name])
        zeros = p.fill(0, [sizes[c] for c in result], self.get_total())
        loops = list(dict.fromkeys(result + other + image))
        [y] = p.generic([place, other], result, [x, w], self.spell_product(), [zeros], loops)
        if self.schedule:
            p.overrule(self.schedule)
        spec = f"{image}{TAPS[: len(self.taps)]},{other}->{result}"
        return y, np.einsum(spec, windows, values)

    def pool(self, p, values, body, fill, starts):
        """Gives the results, and the windows with their taps in one last dimension."""
        image, taps, result = self.get_letters()
        x, place, windows, sizes = self.add_image(p, values, fill)
        window = p.empty([sizes[c] for c in taps], self.element)
        inits = [p.fill(start, [sizes[c] for c in result], of) for start, of in starts]
        results = p.generic([place, taps], result, [x, window], body, inits, list(result + taps))
        if self.schedule:
            p.overrule(self.schedule)
        windows = windows.reshape(*windows.shape[: len(image)], math.prod(self.taps))
        return results, np.einsum(f"{image}t->{result}t", windows)


NHWC, NCHW = "nxyc,uvc->nxyc", "ncxy,cuv->ncxy"
POOL_NHWC, POOL_NCHW = "nxyc,uv->nxyc", "ncxy,uv->ncxy"


@split_by_target
class WindowTest(OffloadTest):
    def check_layers(self, layers, kernels="window", **options):
        for layer in layers:
            with self.subTest(layer=layer):
                p = Program()
                y, wanted = layer.convolve(p, **options)
                self.check(p.give(y), wanted, kernels=kernels)

    def test_channels_last(self):
        layers = [
            Layer(NHWC, (2, 9, 10, 16), (3, 3), schedule="channels = 4, columns = 4, rows = 4"),
            Layer(NHWC, (1, 8, 8, 24), (3, 3), 2, schedule="channels = 8, columns = 2, lanes = 1"),
            Layer(
                NHWC,
                (1, 7, 7, 6),
                (7, 7),
                pad=(3, 3),
                schedule="channels = 2, columns = 7, unroll = 7",
            ),
            Layer(NHWC, (3, 6, 11, 5), (3, 2), dilation=2, pad=(0, 3), element="f32"),
            Layer(NHWC, (2, 5, 6, 32), (3, 3), element="i8", schedule="channels = 16, rows = 2"),
            Layer(NHWC, (2, 5, 5, 7), (3, 3), element="f16", schedule="channels = 4, columns = 3"),
            Layer(
                "nxc,uc->nxc", (2, 50, 8), (37,), pad=(18, 18), schedule="channels = 2, unroll = 8"
            ),
            Layer("nxyzc,uvwc->nxyzc", (1, 4, 5, 6, 8), (3, 3, 3)),
        ]
        self.check_layers([layers[0], *sample(layers[1:], 3)])

    def test_rows_of_any_width(self):
        layers = [
            Layer(NCHW, (2, 3, 6, 16), (3, 3), schedule="columns = 8, rows = 4"),
            Layer(NCHW, (2, 3, 7, 7), (3, 3), schedule="columns = 2, rows = 7"),
            Layer(NCHW, (1, 2, 9, 14), (5, 5), pad=(2, 2), schedule="columns = 4, rows = 2"),
            Layer(NCHW, (1, 2, 8, 32), (3, 3), 2, schedule="columns = 8, rows = 2"),
            Layer(NCHW, (1, 2, 5, 57), (3, 3), 2, element="f32"),
            Layer(NCHW, (1, 3, 9, 24), (3, 3), 3, 2, (0, 0), schedule="columns = 4"),
            Layer("ncx,cu->ncx", (2, 3, 64), (4,), pad=(3, 0), schedule="columns = 16"),
            Layer("ncxyz,cuvw->ncxyz", (1, 2, 4, 5, 8), (3, 3, 3), element="f16"),
        ]
        self.check_layers([layers[0], *sample(layers[1:], 3)])

    def test_multipliers_groups_and_changes_of_layout(self):
        box = "channels = 4, filters = 2, columns = 4"
        layers = [
            Layer("nxyc,uvcf->nxycf", (2, 5, 6, 8), (3, 3), filters=2, schedule=box),
            Layer("ncxy,cfuv->ncfxy", (2, 3, 5, 8), (3, 3), filters=3, schedule=box),
            Layer("nxygc,uvcgf->nxygf", (1, 5, 6, 4, 4), (3, 3), filters=4),
            Layer("ngcxy,gfcuv->ngfxy", (1, 3, 2, 6, 8), (3, 3), 2, filters=4),
            Layer("ncxy,cuv->nxyc", (2, 8, 5, 8), (3, 3), schedule=box),
            Layer("nxyc,cuv->ncxy", (2, 5, 8, 8), (3, 3), schedule=box),
        ]
        self.check_layers(sample(layers, 3))

    def test_dynamic_sizes(self):
        rows = Layer(
            NCHW, (2, 3, 5, 8), (3, 3), dynamic=(0, 2, 3), schedule="columns = 4, rows = 2"
        )
        layers = [
            rows,
            replace(rows, shape=(2, 3, 3, 7)),
            Layer(
                NHWC,
                (3, 7, 5, 8),
                (3, 3),
                2,
                dynamic=(0, 1, 2),
                schedule="channels = 4, columns = 2",
            ),
            Layer(NHWC, (3, 4, 4, 6), (3, 3), dynamic=(0, 3), schedule="channels = 4, rows = 2"),
        ]
        # An empty image takes the kernel with wide indices, and gives windows of padding.
        empty = replace(rows, shape=(1, 2, 0, 4), pad=(2, 2), schedule="rows = 1")
        self.check_layers([*sample(layers, 2), empty], kernels="window( window)+")

    def test_wide_indices_give_the_same_values(self):
        p = Program()
        layer = Layer(NCHW, (2, 3, 5, 8), (3, 3), schedule="columns = 4, rows = 2")
        y, wanted = layer.convolve(p)
        steps = ["prepare-tensors", "form-fusions", "merge-siblings", "assign-buffers"]
        for target in self.targets:
            options = f"--lane-choose-schedules=target={target.chip} wave={target.wave}"
            flags = [*(f"--lane-{step}" for step in steps), options]
            text = tool("lane-opt", *flags, stdin=p.give(y).source()).stdout
            text, count = re.subn("bits = 32", "bits = 64", text)
            self.assertEqual(count, 1)
            text = tool(
                "lane-opt", "--lane-emit-kernels", "--lane-place-buffers", stdin=text
            ).stdout
            [actual] = run(text, target, "f", p.arrays, [2])
            np.testing.assert_array_equal(actual, wanted)

    def test_an_epilogue_and_a_later_reduction(self):
        layer = Layer(NHWC, (2, 5, 6, 8), (3, 3), schedule="channels = 4, columns = 4, rows = 2")
        p, scale, residual = Program(), draw(8, seed=2), draw(2, 5, 6, 8, seed=3)
        y, wanted = layer.convolve(p)
        y = p.map("arith.mulf", y, p.argument(scale))
        y = p.apply("arith.maximumf", p.map("arith.addf", y, p.argument(residual)), 0)
        total = p.reduce("arith.addf", p.cast(p.cast(y, "f16"), "f32"), "nxyc->nxy")
        wanted = np.maximum(wanted * scale + residual, 0).sum(-1)
        self.check(p.give(total), wanted, kernels="window rows")
        for target in self.targets:
            self.assertIn("2x5x6x8xf16", offload(p.source(), target)[0])

    def test_maxima_keep_nan_and_infinities(self):
        for layer in [
            Layer(
                POOL_NHWC, (2, 8, 7, 8), (3, 3), 2, schedule="channels = 8, columns = 2, rows = 2"
            ),
            Layer(
                POOL_NCHW, (2, 3, 7, 16), (3, 3), element="f16", schedule="columns = 4, rows = 2"
            ),
        ]:
            p, values = Program(), draw(*layer.shape, most=50) - 60.0
            values.flat[[5, 77, 300]] = np.nan, np.inf, -np.inf
            body = f"%r0 = arith.maximumf %o0, %x0 : {layer.element}"
            results, windows = layer.pool(p, values, body, -np.inf, [(-np.inf, layer.element)])
            self.check(p.give(*results), windows.max(-1), kernels="window")

    def test_an_average_is_summed_in_f32(self):
        layer = Layer(POOL_NCHW, (1, 2, 6, 8), (4, 4), pad=(0, 0), schedule="columns = 2, rows = 2")
        p, values = Program(), np.ones(layer.shape)
        # In bf16, 496 + 1 is 496.
        values[..., ::4, ::4], values[..., 1::4, ::4] = 496, 2
        [total], windows = layer.pool(
            p, values, "%r0 = arith.addf %o0, %x0 : bf16", 0, [(0, "bf16")]
        )
        self.check(p.give(p.apply("arith.divf", total, 16)), windows.mean(-1), kernels="window")

    def test_a_maximum_with_the_first_of_its_taps(self):
        body = """%u = linalg.index 4 : index
            %v = linalg.index 5 : index
            %tap = affine.apply affine_map<(u, v) -> (u * 3 + v)>(%u, %v)
            %at = arith.index_cast %tap : index to i64
            %wins = arith.cmpf ogt, %x0, %o0 : bf16
            %r0 = arith.select %wins, %x0, %o0 : bf16
            %r1 = arith.select %wins, %at, %o1 : i64"""
        layers = [
            Layer(POOL_NHWC, (1, 6, 7, 4), (3, 3), 2, schedule="channels = 4, columns = 3"),
            Layer(POOL_NCHW, (1, 2, 5, 8), (3, 3), schedule="columns = 4, rows = 2, unroll = 3"),
        ]
        for layer in sample(layers, 1):
            p, starts = Program(), [(-np.inf, "bf16"), (-1, "i64")]
            results, windows = layer.pool(p, draw(*layer.shape), body, -np.inf, starts)
            self.check(p.give(*results), windows.max(-1), windows.argmax(-1), kernels="window")

    def test_gradients_of_filters(self):
        box = "channels = 2, columns = 4, rows = 2"
        layers = [
            Layer(NHWC, (3, 9, 10, 12), (3, 3), schedule=f"{box}, lanes = 4, split = 3"),
            Layer(NHWC, (2, 9, 8, 4), (3, 3), 2, schedule=f"{box}, unroll = 3, split = 1"),
            Layer(NCHW, (5, 3, 12, 16), (3, 3), schedule=f"{box}, split = 2"),
            Layer(NCHW, (4, 2, 21, 21), (5, 5), pad=(2, 2)),
            Layer(NHWC, (2, 6, 7, 8), (3, 3), dynamic=(0, 1, 2), schedule=f"{box}, split = 2"),
        ]
        kernels = "window( window| merge)*"
        self.check_layers([layers[0], *sample(layers[1:], 2)], kernels, is_gradient=True)

"""Offloaded convolutions and networks of them, value by value."""

import itertools
import unittest
from functools import partial

import numpy as np
from harness import run, sample, split_by_target
from linalg_fuzzer.drawn_layers import DrawnLayers, pair_at, spread_over
from offload.linalg_program import OFFLOAD_TARGETS
from random_linalg import PASSED, run_and_judge
from tile_ops.matmul import draw

NHWC, NCHW, GROUPED = "nxyc,fuvc,nxyf", "ncxy,fcuv,nfxy", "ngcxy,gfcuv,ngfxy"
SIZES = dict(n=2, g=2, c=16, f=24, x=7, y=9, z=4, u=3, v=3, w=2)
EXTREMES = np.inf, -np.inf, np.nan


class Written(DrawnLayers):
    def __init__(self, write, target):
        self.write = write
        super().__init__(0, target)

    def build(self):
        return [self.write(self)]


def draw_image(p, letters, element="f16", dynamic="", planted=(), **sizes):
    shape = [(SIZES | sizes)[letter] for letter in letters]
    return p.draw(shape, element, list(map(letters.index, dynamic)), planted=planted)


def draw_filter(p, letters, element="f16", is_constant=False, **sizes):
    return p.draw_filter([(SIZES | sizes)[letter] for letter in letters], element, is_constant)


def convolve(
    p,
    layout=NHWC,
    element="f16",
    pad=(1, 1),
    value=0,
    dynamic="",
    planted=(),
    is_constant=False,
    **rest,
):
    """`pad` has the low and the high padding, and `rest` sizes by letter and further options."""
    sizes = {key: rest.pop(key) for key in list(rest) if len(key) == 1}
    image, window, _ = layout.split(",")
    x = p.surround(draw_image(p, image, element, dynamic, planted, **sizes), image, *pad, value)
    return p.convolve(layout, x, draw_filter(p, window, element, is_constant, **sizes), **rest)


def transpose(p, layout=NHWC, stride=2, pad=(1, 2), dilation=1, cut=0, is_constant=False, **rest):
    """Also the gradient of an input. `cut` takes places off each end of the stuffed image."""
    image, window, _ = layout.split(",")
    x = p.stuff(draw_image(p, image, **{"x": 4, "y": 5} | rest), image, stride, *pad)
    if cut:
        starts = spread_over(image, cut, 0)
        x = p.slice(x, starts, [n - 2 * start for n, start in zip(x.shape, starts, strict=True)])
    stored = window.translate(str.maketrans("cf", "fc"))
    sizes = {key: value for key, value in rest.items() if len(key) == 1}
    w = draw_filter(p, stored, x.element, is_constant, **sizes)
    return p.convolve(layout, x, p.flip(w, stored, window), dilation=dilation)


def find_weight_gradient(p, layout="nxyc,nxyf,fuvc", stride=1, dilation=1, planted=(), **sizes):
    image, result, _ = layout.split(",")
    x = p.surround(draw_image(p, image, planted=planted, **sizes), image, 1)
    places = {
        c: (x.shape[image.index(c)] - 2 * dilation - 1) // stride + 1 for c in "xyz" if c in image
    }
    return p.convolve(layout, x, draw_filter(p, result, **sizes | places), stride, dilation)


def find_weight_gradient_by_transposes(p):
    """As torch-mlir spells it for a stride of 1: the images are the channels of a convolution."""
    x, dy = (p.transpose(draw_image(p, own, n=8), (1, 0, 2, 3)) for own in ("ncxy", "nfxy"))
    sums = p.convolve(NCHW, p.surround(x, "ncxy", 1), dy)
    return p.transpose(p.cast(sums, "f16"), (1, 0, 2, 3))


def find_weight_gradient_by_groups(p):
    """As torch-mlir spells it for larger strides: each image is a group, and those are summed."""
    x = p.surround(p.transpose(draw_image(p, "ncxy", n=3, x=8, y=10), (1, 0, 2, 3)), "ncxy", 1)
    dy = p.regroup(draw_image(p, "nfxy", n=3, x=4, y=5), 2, 1)
    sums = p.cast(
        p.collapse(p.convolve(GROUPED, p.regroup(x, 1, 3), dy, 1, 2), pair_at(1, 4)), "f16"
    )
    parts = p.regroup(p.slice(sums, [0] * 4, [16, 72, 3, 3]), 1, 3)
    return p.reduce("arith.addf", p.transpose(parts, (1, 2, 0, 3, 4)), "nfcuv->fcuv")


def finish_with_a_residual(p, layout, element):
    image, _, result = layout.split(",")
    bias = p.draw([SIZES[letter] for letter in result if letter in "gf"], element)
    y = p.normalize(p.cast(convolve(p, layout, element, bias=bias), element), result.index("f"))
    return p.clamp(p.each("arith.addf", y, draw_image(p, result, element)), 200)


def finish_with_a_bias_for_each_place(p):
    return p.map("arith.addf", convolve(p), draw_image(p, "xyf", "f32"), spec="nxyf,xyf->nxyf")


def finish_with_two_results(p):
    p.seen.append(y := convolve(p, NCHW))
    return p.cast(p.clamp(y), "f16")


def finish_as_patches(p):
    y = convolve(p, NCHW, pad=(0, 0), stride=4, c=3, x=16, y=24, u=4, v=4)
    return p.transpose(p.collapse(y, [[0], [1], [2, 3]]), (0, 2, 1))


def finish_with_a_mean(p):
    return p.reduce("arith.addf", p.clamp(convolve(p, NCHW)), "nfxy->nf")


def activate(p, x, *arguments, **options):
    return p.clamp(p.normalize(p.layer(x, *arguments, **options)))


def run_bottleneck(p, is_constant=False, dynamic=""):
    step = partial(activate, p, is_constant=is_constant)
    x = step(draw_image(p, "ncxy", "bf16", dynamic, c=3, x=20, y=24), 16, 7, 2)
    x = p.pool("max", "ncxy", x, 3, 2, 1)
    branch = p.layer(step(step(x, 8, 1), 8, 3, 2), 32, 1)
    return p.clamp(p.each("arith.addf", branch, p.layer(x, 32, 1, 2)))


def run_inverted_residual(p):
    x = activate(p, draw_image(p, "ncxy"), 8, 3)
    wide = activate(p, activate(p, x, 48, 1), 48, 3, groups=48)
    return p.each("arith.addf", p.layer(wide, 8, 1), x)


def run_unet(p, letters="ncxy"):
    skip = activate(p, draw_image(p, letters, c=8, x=6, y=8), 16, 3)
    low = activate(p, p.pool("max", letters, skip, 2, 2), 32, 3)
    return p.layer(p.concat([skip, activate(p, low, 16, 2, 2, is_transposed=True)], 1), 2, 3)


def run_branches(p):
    """The input is read by three windows, and an inner tensor is also a result."""
    x = draw_image(p, "ncxy")
    p.seen.append(inner := activate(p, x, 8, 3, groups=2))
    parts = [activate(p, x, 16, 1), inner, p.pool("sum", "ncxy", x, 3, 1, 1)]
    return p.layer(p.concat(parts, 1), 16, 3, 2)


def run_and_save_channels_last(p):
    x = draw_image(p, "ncxy")
    for _ in range(2):
        x = activate(p, x, 16, 3)
        p.seen += [p.transpose(x, (0, 2, 3, 1)), p.transpose(x, (0, 3, 2, 1))]
    return p.layer(x, 16, 3)


def run_with_a_shared_filter(p):
    x, w = draw_image(p, "ncxy"), draw_filter(p, "fcuv", is_constant=True, f=16)
    for _ in range(2):
        x = p.clamp(p.cast(p.convolve(NCHW, p.surround(x, "ncxy", 1), w), "f16"))
    p.seen.append(p.each("arith.negf", w))
    return x


class LayersTest(unittest.TestCase):
    targets = OFFLOAD_TARGETS

    def check(self, count, *cases):
        """A slice runs `count` of the cases, all in one function."""
        for target in self.targets:
            chosen = sample(cases, count, self.id())
            programs = [Written(case, target) for case in chosen]
            verdicts = run_and_judge(programs)
            for case, program, verdict in zip(chosen, programs, verdicts, strict=True):
                with self.subTest(target=target, case=case):
                    if verdict[0] != PASSED:
                        alone = run_and_judge([program])[0]
                        self.fail(f"{verdict[1]}; alone it {alone[0]}: {alone[1]}")


def each(write, *options):
    return [partial(write, **own) for own in options]


@split_by_target
class ConvolutionTest(LayersTest):
    def test_named_ops_and_generics(self):
        layouts = ["nxc,ucf,nxf", "ncx,fcu,nfx", NHWC, NCHW, "nxyc,uvcf,nxyf"]
        layouts += ["nxyzc,uvwcf,nxyzf", "ncxyz,fcuvw,nfxyz"]
        ways = itertools.product(layouts, (True, False))
        self.check(3, *(partial(convolve, layout=a, is_named=b, x=5) for a, b in ways))

    def test_any_order_of_axes(self):
        layouts = "xync,cuvf,xynf", "cxyn,uvfc,fxyn", "nyxc,fvuc,nxyf", "nxcy,ufvc,nxfy"
        layouts += "nxyc,fcuv,nfxy", "ncxy,uvcf,nxyf", "xyc,fuvc,xyf", "cx,fcu,fx"
        self.check(2, *(partial(convolve, layout=own, n=8, x=3, y=4) for own in layouts))

    def test_strides_dilations_and_padding(self):
        options = [
            dict(stride=2),
            dict(stride=(3, 1), dilation=(1, 2), x=12),
            dict(stride=2, pad=(0, 0), u=1, v=1),
            dict(stride=9, pad=(0, 0), x=21, y=30),
            dict(dilation=3, pad=(3, 3)),
            dict(pad=((0, 2), (1, 0)), u=2, v=4),
            dict(pad=(4, 5), x=1, y=2),
            dict(pad=(1, 1), u=1, v=1),
            dict(pad=((0, 3), (0, 3)), u=1, v=7),
            dict(pad=(0, 0), u=7, v=9, n=20),
            dict(value=2),
        ]
        self.check(4, *each(convolve, *options), *each(partial(convolve, layout=NCHW), *options))

    def test_padding_and_taps_past_the_reach_of_a_tensor_map(self):
        self.check(
            1,
            partial(convolve, pad=((0, 130), (0, 130)), dilation=(1, 130), u=1, x=1, y=140, n=1),
            partial(
                convolve,
                layout="nxyzc,uvwcf,nxyzf",
                pad=((17, 0, 0),) * 2,
                dilation=(17, 1, 1),
                y=3,
            ),
        )

    def test_many_tiles_and_steps(self):
        self.check(
            1,
            partial(convolve, n=3, x=11, y=13, c=72, f=136),
            partial(convolve, layout=NCHW, n=3, x=11, y=13, c=72, f=136, stride=2),
            partial(convolve, n=1, x=3, y=3, c=640, f=16),
            partial(convolve, layout="ncx,fcu,nfx", n=1, x=700, c=64, f=64),
        )

    def test_rows_of_channels_are_padded_where_they_are_copied(self):
        """These are large enough for that, and for results that pass through channels last."""
        self.check(
            2,
            partial(convolve, layout=NCHW, c=3, f=40, x=40, y=33, planted=EXTREMES),
            partial(convolve, c=3, u=7, v=7, stride=2, pad=(3, 3), x=50, y=41, planted=EXTREMES),
            partial(convolve, layout=NCHW, c=88, x=11, y=13, planted=EXTREMES),
            partial(convolve, layout=GROUPED, g=3, c=48, f=16, planted=EXTREMES),
            partial(convolve, layout="nxygc,gfuvc,nxygf", g=3, c=48, f=16, planted=EXTREMES),
            partial(convolve, layout=NCHW, total="f16", f=78, u=1, v=2, x=57, y=59),
            partial(transpose, layout=NCHW, f=20, x=30, y=29, planted=EXTREMES),
            partial(transpose, layout=NCHW, f=36, u=2, v=2, pad=(1, 1), x=32, y=31),
            partial(find_weight_gradient, layout="ncxy,nfxy,fcuv", c=24, x=20, y=21),
            partial(find_weight_gradient, layout="ngcxy,ngfxy,gfcuv", c=3, stride=2, x=60, y=70),
        )

    def test_few_channels(self):
        options = [
            dict(c=3, u=7, v=7, stride=2, pad=(3, 3), x=14, y=18),
            dict(c=3, u=4, v=4, stride=4, pad=(0, 0), x=12, y=21),
            dict(c=1, u=5, v=5),
            dict(c=3),
            dict(c=4, dilation=2),
            dict(c=13, f=19),
            dict(f=3),
            dict(f=1),
        ]
        self.check(3, *each(convolve, *options), *each(partial(convolve, layout=NCHW), *options))

    def test_groups(self):
        self.check(
            2,
            *each(partial(convolve, layout=GROUPED), {}, dict(g=8, c=4, f=4), dict(g=3, c=5, f=7)),
            *each(
                partial(convolve, layout="nxygc,gfuvc,nxygf"), dict(stride=2), dict(g=5, c=8, f=8)
            ),
            partial(convolve, layout="ngcxy,fgcuv,ngfxy", c=1, f=2, g=16),
            partial(convolve, layout="ngcxyz,gfcuvw,ngfxyz", x=3, y=4),
            lambda p: p.layer(draw_image(p, "ncxy", c=32), 48, 3, groups=4),
        )

    def test_types(self):
        options = [dict(element=own, c=32) for own in ("bf16", "f32", "i8")]
        options += [dict(total="f16"), dict(element="bf16", total="bf16"), dict(element="i8", c=3)]
        self.check(3, *each(convolve, *options), *each(partial(convolve, layout=NCHW), *options))

    def test_dynamic_sizes(self):
        self.check(
            1,
            *each(
                convolve, dict(dynamic="n"), dict(dynamic="nxy", stride=2), dict(dynamic="y", c=3)
            ),
            *each(partial(convolve, layout=NCHW), dict(dynamic="n"), dict(dynamic="nxy")),
            partial(convolve, layout=GROUPED, dynamic="nxy"),
            partial(convolve, layout="ncx,fcu,nfx", dynamic="x", x=1, n=1),
            partial(convolve, dynamic="n", n=0),
            partial(transpose, layout=NCHW, dynamic="nxy"),
        )

    def test_epilogues(self):
        ways = (NHWC, "f16"), (NCHW, "bf16"), (GROUPED, "f16")
        self.check(
            2,
            *(partial(finish_with_a_residual, layout=a, element=b) for a, b in ways),
            finish_with_a_bias_for_each_place,
            finish_with_two_results,
            finish_as_patches,
            finish_with_a_mean,
        )

    def test_transposed_convolutions_and_input_gradients(self):
        options = [
            {},
            dict(u=4, v=4, pad=(2, 2)),
            dict(u=2, v=2, pad=(1, 1)),
            dict(u=1, v=1, pad=(0, 1)),
            dict(stride=1, pad=(1, 1)),
            dict(stride=(3, 2), pad=((2, 0), (4, 1))),
            dict(dilation=2, pad=(2, 3)),
            dict(pad=(0, 0), cut=1),
            dict(f=3, is_constant=True),
        ]
        self.check(
            3,
            *each(transpose, *options),
            *each(partial(transpose, layout=NCHW), *options),
            partial(transpose, layout="ncx,fcu,nfx", stride=8, u=16, pad=(11, 11)),
            partial(transpose, layout="ncxyz,fcuvw,nfxyz", x=2, y=3, z=2),
            lambda p: p.layer(draw_image(p, "ncxy", x=3), 16, 4, 2, 2, is_transposed=True),
        )

    def test_weight_gradients(self):
        self.check(
            2,
            *each(find_weight_gradient, {}, dict(stride=2), dict(dilation=2), dict(c=3)),
            partial(find_weight_gradient, n=5, x=20, y=21),
            partial(find_weight_gradient, layout="ncxy,nfxy,fcuv", stride=2, x=8),
            partial(find_weight_gradient, layout="nxygc,nxygf,gfuvc"),
            partial(find_weight_gradient, layout="ncxyz,nfxyz,fcuvw", x=3, y=4),
            find_weight_gradient_by_transposes,
            find_weight_gradient_by_groups,
        )

    def test_infinities_and_nan_stay_in_their_windows_and_groups(self):
        """Channels, taps or groups that are added to fill a tile must not turn them into NaN."""
        options = [
            dict(c=20),
            dict(layout=NCHW, c=3, u=7, v=7, stride=2, pad=(3, 3), x=20, y=22),
            dict(c=3, u=3, v=3, stride=2, x=13, y=15),
            dict(c=4, dilation=2),
            dict(layout=GROUPED, g=8, c=4, f=4),
            dict(layout="nxygc,gfuvc,nxygf", g=3, c=24),
            dict(stride=3, u=2, v=2, pad=(0, 0)),
        ]
        self.check(
            3,
            *each(partial(convolve, planted=EXTREMES * 2), *options),
            partial(transpose, planted=EXTREMES),
            partial(transpose, layout=NCHW, stride=3, u=4, v=2, planted=EXTREMES),
        )

    def test_constant_filters(self):
        options = {}, dict(c=3, stride=2), dict(element="i8"), dict(element="bf16", u=1, v=1)
        self.check(2, *each(partial(convolve, layout=NCHW, is_constant=True), *options))

    def test_networks(self):
        self.check(
            2,
            *each(run_bottleneck, {}, dict(is_constant=True), dict(dynamic="n")),
            *each(run_unet, {}, dict(letters="ncx"), dict(letters="ncxyz")),
            run_inverted_residual,
            run_branches,
            run_with_a_shared_filter,
        )

    def test_a_split_sum_whose_places_lie_apart(self):
        sizes = dict(n=3, c=3, f=16, x=6, y=6, z=6, u=1, w=3)
        self.check(1, lambda p: convolve(p, "nzcxy,cfvwu,xnyfz", "f32", (0, 0), stride=2, **sizes))

    def test_inner_tensors_that_are_also_given_transposed(self):
        self.check(1, run_and_save_channels_last)

    def test_memrefs(self):
        """The sums are added to what the result holds, and the image is a part of a larger one."""
        whole, w, old = draw(2, 9, 12, 24), draw(16, 3, 3, 16), draw(2, 3, 4, 16)
        part = "memref<2x7x9x16xf16, strided<[2592, 288, 24, 1], offset: 344>>"
        source = f"""
          func.func @f(%whole: memref<2x9x12x24xf16>, %w: memref<16x3x3x16xf16>, %y: memref<2x3x4x16xf32>) {{
            %x = memref.subview %whole[0, 1, 2, 8] [2, 7, 9, 16] [1, 1, 1, 1] : memref<2x9x12x24xf16> to {part}
            linalg.conv_2d_nhwc_fhwc {{strides = dense<2> : tensor<2xi64>}}
                ins(%x, %w : {part}, memref<16x3x3x16xf16>) outs(%y : memref<2x3x4x16xf32>)
            return
          }}"""
        windows = np.lib.stride_tricks.sliding_window_view(whole[:, 1:8, 2:11, 8:], (3, 3), (1, 2))
        expected = old + np.einsum("nxycuv,fuvc->nxyf", windows[:, ::2, ::2], w)
        arguments = [whole.astype("f2"), w.astype("f2"), old.astype("f4")]
        for target in OFFLOAD_TARGETS:
            [actual] = run(source, target, "f", arguments, [2], flags=["--offload"])
            np.testing.assert_array_equal(actual, expected)

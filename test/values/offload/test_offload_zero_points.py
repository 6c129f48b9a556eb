"""Offloaded sums of bytes that have zero points, no sign, or another padding than 0."""

from functools import partial

import numpy as np
from harness import split_by_target
from linalg_fuzzer.bounds import Bounds
from linalg_fuzzer.drawn_layers import Windows
from linalg_fuzzer.judged_program import fit
from offload.linalg_program import OFFLOAD_TARGETS, Program, list_launches
from offload.test_offload_convolutions import (
    GROUPED,
    NCHW,
    NHWC,
    SIZES,
    LayersTest,
    Written,
    each,
)

MATMUL = "nc,cf,nf"
NAMES = {
    MATMUL: "quantized_matmul",
    "gnc,gcf,gnf": "quantized_batch_matmul",
    NHWC: "conv_2d_nhwc_fhwc_q",
    NCHW: "conv_2d_nchw_fchw_q",
    GROUPED: "conv_2d_ngchw_gfchw_q",
    "nxyzc,uvwcf,nxyzf": "conv_3d_ndhwc_dhwcf_q",
    "nxyc,uvc,nxyc": "depthwise_conv_2d_nhwc_hwc_q",
}


def draw_zero(p, zero, sizes):
    """`zero` is a number, "given" for one that is an argument, or the letters of a tensor."""
    if isinstance(zero, int):
        return p.scalar(zero, "i32")
    if zero == "given":
        return p.scalar_argument(-77, "i32")
    return p.draw([sizes[letter] for letter in zero], "i8", most=127)


def multiply(
    p, layout=NHWC, zeros=(5, -3), pad=(1, 1), value=5, signs="ss", stride=1, dilation=1, **sizes
):
    """A named op where there is one. `signs` has an "s" or a "u" for each factor."""
    dynamic, (image, window, result) = sizes.pop("dynamic", ""), layout.split(",")
    sizes = SIZES | {"c": 32, "n": 2 if "x" in image else 40} | sizes
    flat = image.replace("gc", "c") if layout == GROUPED else image
    shape = [sizes[c] * (sizes["g"] if c == "c" and flat != image else 1) for c in flat]
    x = p.draw(shape, "i8", list(map(flat.index, dynamic)), most=128)
    x = p.surround(x, flat, *pad, value)
    x = p.regroup(x, 1, sizes["g"]) if flat != image else x
    w = p.draw([sizes[letter] for letter in window], "i8", most=128)
    windows = Windows(p, layout, x, w, stride, dilation)
    old = p.fill(7, [windows.sizes[letter] for letter in result], "i32")
    inputs, maps, lines, factors, points = [x, w], [windows.subscripts, window], [], [], []
    for side, (zero, sign, letters) in enumerate(
        zip(zeros, signs, (windows.letters, window), strict=True)
    ):
        points.append(point := draw_zero(p, zero, sizes))
        codes, offset = (
            p[inputs[side]].values % 256 if sign == "u" else p[inputs[side]].values,
            p[point].values,
        )
        if not isinstance(point, str):
            lines.append(f"%z{side} = arith.extsi %x{len(inputs)} : i8 to i32")
            inputs.append(point)
            maps.append(zero)
            point, offset = (
                f"%z{side}",
                offset.reshape([sizes[c] if c in zero else 1 for c in letters]),
            )
        lines.append(f"%w{side} = arith.ext{sign}i %x{side} : i8 to i32")
        lines.append(f"%f{side} = arith.subi %w{side}, {point} : i32")
        factors.append((codes if side else windows.gather(codes)) - offset)
    lines += ["%p = arith.muli %f0, %f1 : i32", "%r0 = arith.addi %o0, %p : i32"]
    if layout in NAMES and signs == "ss" and len(inputs) == 2:
        text = windows.spell_named(NAMES[layout], inputs, old)
        text = text.replace(
            f" : {x.type}, {w.type}", f", {', '.join(points)} : {x.type}, {w.type}, i32, i32"
        )
        y = p.make(text, old.sizes, "i32")
    else:
        y = Program.generic(p, maps, result, inputs, "\n".join(lines), [old], windows.loops)[0]
    sums = 7 + np.einsum(f"{windows.letters},{window}->{result}", *factors, optimize=True)
    return p.define([y], lambda: [Bounds.of(fit(sums, "i32"))])[0]


@split_by_target
class ZeroPointTest(LayersTest):
    def test_products_of_matrices(self):
        options = [dict(zeros=own) for own in ((5, -3), (3, 0), (0, 9), ("given", "given"))]
        options += [dict(zeros=("n", "f")), dict(zeros=(2**31 - 1, -(2**30)))]
        options += [dict(signs="us", zeros=(0, 0)), dict(signs="uu", zeros=(120, "f"))]
        options += [dict(layout="gnc,gcf,gnf"), dict(layout="gnc,gfc,ngf", zeros=("gn", "gf"))]
        self.check(3, *each(partial(multiply, layout=MATMUL), *options, dict(dynamic="n")))

    def test_convolutions(self):
        options = [
            {},
            dict(pad=(0, 0)),
            dict(value=0),
            dict(value=-9, zeros=(0, 0)),
            dict(zeros=(5, 0), stride=2),
            dict(zeros=("given", "f"), dilation=2, pad=((2, 0), (1, 3))),
            dict(zeros=("n", 4), stride=(2, 3), u=1, v=1),
            dict(signs="us", zeros=(128, 0), value=-128),
            dict(signs="us", zeros=(0, 0), value=0),
            dict(signs="uu", zeros=(200, 131), value=200 - 256),
            dict(c=3, pad=((0, 1), (0, 2))),
            dict(layout=NCHW),
            dict(layout=NCHW, dynamic="nxy"),
            dict(layout=GROUPED),
            dict(layout=GROUPED, zeros=(5, "gf"), dynamic="x"),
            dict(layout="nxyzc,uvwcf,nxyzf", x=3, y=3),
            dict(layout="ncx,fcu,nfx", x=40),
        ]
        self.check(4, *each(multiply, *options))

    def test_sums_that_cannot_be_split(self):
        """A zero point varies along the sum, or there is no product of matrices."""
        options = dict(zeros=(5, "c")), dict(zeros=("c", 1)), dict(layout="nxyc,uvc,nxyc")
        self.check(1, *each(multiply, *options, dict(layout=MATMUL, n=1)))

    def test_the_matrix_unit_is_reached(self):
        for target in OFFLOAD_TARGETS:
            program = Written(partial(multiply, layout=MATMUL, signs="us"), target)
            self.assertIn("product", list_launches(program.source(), target))

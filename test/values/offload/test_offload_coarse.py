"""Math whose result is rounded to 16 bits, on all 65,536 inputs."""

import math
import unittest

import numpy as np
from harness import TARGETS, split_by_target
from offload.linalg_program import Program, from_array, offload

erfc = np.vectorize(math.erfc)
# Each has the steps from %x to %y, and the exact function.
FUNCTIONS = {
    "exp": ("%y = math.exp %x", np.exp),
    "expm1": ("%y = math.expm1 %x", np.expm1),
    "log": ("%y = math.log %x", np.log),
    "log1p": ("%y = math.log1p %x", np.log1p),
    "sqrt": ("%y = math.sqrt %x", np.sqrt),
    "quotient": (
        "%d = arith.mulf %x, %root; %q = arith.divf %half, %d; %y = arith.addf %q, %q",
        lambda x: 1 / (x.astype(np.float32) * np.float32(2**0.5)).astype(float),
    ),
    "tanh": ("%y = math.tanh %x", np.tanh),
    "softplus": (
        "%e = math.exp %x; %l = math.log1p %e; %y = arith.mulf %l, %half",
        lambda x: np.log1p(np.exp(x.astype(np.float32)).astype(float)) / 2,
    ),
    "silu": (
        "%n = arith.negf %x; %e = math.exp %n; %d = arith.addf %e, %one; %y = arith.divf %x, %d",
        lambda x: x / (1 + np.exp(-x.astype(np.float32)).astype(float)),
    ),
    "1 + tanh": ("%t = math.tanh %x; %y = arith.addf %one, %t", lambda x: 2 / (1 + np.exp(-2 * x))),
    "1 + erf": (
        "%z = arith.divf %x, %root; %t = math.erf %z; %y = arith.addf %t, %one",
        lambda x: erfc(-x / 2**0.5),
    ),
}
CONSTANTS = (
    f"%one = arith.constant 1.0; %half = arith.constant 0.5; %root = arith.constant {2**0.5}"
)


@np.errstate(invalid="ignore")
def build(steps, element, result):
    p, bits = Program(), np.arange(1 << 16, dtype=np.uint16)
    x = from_array(bits if element == "bf16" else bits.view(np.float16), element)
    lines = [f"%x = arith.extf %x0 : {element} to f32"]
    lines += [f"{step} : f32" for step in f"{CONSTANTS}; {steps}".split(";")]
    lines += [f"%r0 = arith.{'bitcast' if result == 'f32' else 'truncf'} %y : f32 to {result}"]
    return p.give(p.map("\n".join(lines), p.argument(x, element), element=result)), x.astype(float)


@split_by_target
class CoarseTest(unittest.TestCase):
    targets = TARGETS

    @np.errstate(all="ignore")
    def test_within_one_unit(self):
        for element, bits, least, most in ("f16", 11, -24, 65504), ("bf16", 8, -133, 3.389e38):
            for name, (steps, function) in FUNCTIONS.items():
                program, x = build(steps, element, element)
                exact = function(x)
                unit = 2.0 ** np.fmax(np.frexp(exact)[1] - bits, least)
                # In f32, the program's own sum is no nearer than this.
                unit = np.fmax(unit, 2.0**-24 * name.startswith("1 +"))
                for target in self.targets:
                    [actual] = program.run(target, compare="half")
                    overflows = (abs(exact) > most) & (actual == np.sign(exact) * np.inf)
                    is_near = (abs(actual - exact) < unit) | overflows
                    is_near |= np.isnan(actual) & np.isnan(exact)
                    self.assertEqual([*x[~is_near][:5]], [], f"{name} in {element} on {target}")

    def test_only_16_bits_take_them(self):
        for steps, _ in FUNCTIONS.values():
            for result in "bf16", "f32":
                text = offload(build(steps, "bf16", result)[0].source(), self.targets[0])[0]
                self.assertEqual("afn" in text, result == "bf16", steps)

    def test_a_difference_keeps_the_exact_formula(self):
        program = build("%e = math.exp %x; %y = arith.subf %e, %one", "f16", "f16")[0]
        self.assertNotIn("afn", offload(program.source(), self.targets[0])[0])

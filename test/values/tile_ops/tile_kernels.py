"""Writes tile kernels op by op, with NumPy's value beside each result, and runs many at once."""

from dataclasses import dataclass

import numpy as np
from harness import BUNDLE, assemble, run
from tile_ops.matmul import draw, encode

TRANSPOSE = "#lane.mat_transpose_mode<TRANSPOSE>"


def shaped(shape, element):
    return "x".join([*map(str, shape), element])


@dataclass
class Matrix:
    """An accumulator, a tile or a descriptor, and the integers that it holds."""

    name: str
    kind: str
    element: str
    values: np.ndarray

    @property
    def type(self):
        return f"!lane.{self.kind}<{shaped(self.values.shape, self.element)}>"


class TileKernel:
    def __init__(self, name, threads):
        self.name, self.threads = name, threads
        # Arguments are pairs of a type and an array, and `expected` has some of their numbers.
        self.lines, self.arguments, self.expected = [], [], {}

    def emit(self, text):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def define(self, kind, element, values, text):
        """In `text`, `$` stands for the type of the result."""
        result = Matrix("", kind, element, values)
        result.name = self.emit(text.replace("$", result.type))
        return result

    def index(self, number):
        return self.emit(f"arith.constant {number} : index")

    def argument(self, values, element):
        """The name and the type of a new memref."""
        of = f"memref<{shaped(values.shape, element)}>"
        self.arguments.append((of, values if element == "i64" else encode(values, element)))
        return f"%arg{len(self.arguments) - 1}", of

    def table(self, numbers):
        """A function that reads one of `numbers` from memory, as an index."""
        name, of = self.argument(np.array(numbers, np.int64), "i64")
        return lambda at: self.emit(
            f"arith.index_cast {self.emit(f'memref.load {name}[{at}] : {of}')} : i64 to index"
        )

    def descriptor(self, values, element, shape=None):
        name, of = self.argument(values, element)
        box = np.zeros(shape or values.shape)
        return self.define("descriptor", element, box, f"lane.descriptor {name} : {of} -> $")

    def ring(self, source, stages):
        return self.emit(f"lane.ring {self.index(stages)} of {source.name} : {source.type}")

    def start_load(self, ring, source, *place):
        tile = source.type.replace("descriptor", "tile")
        self.lines.append(
            f"lane.ring_load {ring} ({', '.join(map(self.index, place))}) : !lane.ring<{tile}>"
        )

    def stream(self, ring, source, count, locate):
        """`locate` gets the number of a load, and gives its row and column."""
        tile = source.type.replace("descriptor", "tile")
        name = self.emit(f"lane.ring_stream {self.index(count)} of {ring} : !lane.ring<{tile}> {{")
        self.lines.append("^bb0(%load: index):")
        self.lines.append(f"lane.yield {', '.join(locate('%load'))} : index, index }}")
        return name

    def wait(self, ring, element, values):
        return self.define("tile", element, values, f"lane.ring_wait {ring} : !lane.ring<$>")

    def draw(self, shape, most):
        return draw(*shape, seed=len(self.arguments), most=most)

    def tile(self, shape, element="f16", most=3):
        """Any values, through a ring of their own."""
        values = self.draw(shape, most)
        source = self.descriptor(values, element)
        ring = self.ring(source, 1)
        self.start_load(ring, source, 0, 0)
        return self.wait(ring, element, values)

    def load_at(self, source, place, element, values):
        indices = ", ".join(map(self.index, place))
        text = f"lane.acc_load {source.name}({indices}) : {source.type} -> $"
        return self.define("acc", element, values, text)

    def acc(self, shape, element="f32", most=3):
        """Any values, straight from memory."""
        values = self.draw(shape, most)
        return self.load_at(self.descriptor(values, element), (0, 0), element, values)

    def zeros(self, shape, element):
        zero = self.emit(f"arith.constant {'0' if element[0] == 'i' else '0.0'} : {element}")
        return self.define("acc", element, np.zeros(shape, int), f"lane.acc_splat {zero} : $")

    def multiply(self, a, b, acc=None, transposed=""):
        """`transposed` has the letters of those operands."""
        x, y = (m.values.T if name in transposed else m.values for name, m in (("a", a), ("b", b)))
        acc = acc or self.zeros((len(x), len(y)), "i32" if a.element == "i8" else "f32")
        flags = ", ".join(f"transpose_{name} = {TRANSPOSE}" for name in transposed)
        started = self.emit(
            f"lane.mma {a.name}, {b.name}, {acc.name} {{{flags}}} : {a.type}, {b.type}, {acc.type}"
        )
        text = f"lane.mma_wait {started} pending 0 : $"
        return self.define("acc", acc.element, acc.values + x @ y.T, text)

    def to_tile(self, acc, element="f16"):
        values = acc.values.astype(np.float16).astype(int) if element == "f16" else acc.values
        return self.define(
            "tile", element, values, f"lane.acc_to_tile {acc.name} : {acc.type} -> $"
        )

    def to_acc(self, tile, element):
        text = f"lane.tile_to_acc {tile.name} : {tile.type} -> $"
        return self.define("acc", element, tile.values, text)

    def map(self, operands, element, values, body):
        """`body` makes %r of %a, %b and so on, and of %i and %j."""
        names, types = (", ".join(getattr(m, part) for m in operands) for part in ("name", "type"))
        elements = "".join(f"%{n}: {m.element}, " for n, m in zip("abc", operands, strict=False))
        text = f"""lane.acc_map {names} : ({types}) -> $ {{
            ^bb0({elements}%i: index, %j: index):
            {body}
            lane.yield %r : {element} }}"""
        return self.define("acc", element, values, text)

    def cast(self, op, acc, element):
        body = f"%r = arith.{op} %a : {acc.element} to {element}"
        return self.map([acc], element, acc.values, body)

    def add(self, a, b):
        body = f"%r = arith.add{'i' if a.element[0] == 'i' else 'f'} %a, %b : {a.element}"
        return self.map([a, b], a.element, a.values + b.values, body)

    def sum(self, acc, over):
        values = acc.values.sum("mn".index(over), keepdims=True)
        text = f"lane.acc_reduce add {acc.name} over {over} : {acc.type} -> $"
        return self.define("acc", acc.element, values, text)

    def output(self, expected, element, shape=None):
        """The descriptor of a memref that must end as `expected`."""
        self.expected[len(self.arguments)] = encode(expected, element)
        return self.descriptor(np.full(expected.shape, 7), element, shape)

    def store(self, acc, target, *place):
        self.lines.append(
            f"lane.acc_store {acc.name}, {target.name}({', '.join(place)}) : {acc.type}, {target.type}"
        )

    def expect(self, acc):
        self.store(acc, self.output(acc.values, acc.element), self.index(0), self.index(0))

    def function(self):
        parameters = ", ".join(f"%arg{n}: {of}" for n, (of, _) in enumerate(self.arguments))
        block = f"known_block_size = array<i32: {self.threads}, 1, 1>"
        head = f"gpu.func @{self.name}({parameters}) kernel attributes {{{block}}} {{"
        return "\n".join([head, *self.lines, "gpu.return\n}"])


def write_module(kernels):
    """Its function `all` launches each kernel once, and has all their arguments."""
    parameters, launches = [], []
    for k in kernels:
        own = [f"%{k.name}.{number} : {of}" for number, (of, _) in enumerate(k.arguments)]
        parameters += own
        launches.append(f"""%{k.name} = arith.constant {k.threads} : index
            gpu.launch_func @m::@{k.name} blocks in (%c1, %c1, %c1) threads in (%{k.name}, %c1, %c1)
                args({", ".join(own)})""")
    return "\n".join(
        [
            "module attributes {gpu.container_module} {\ngpu.module @m {",
            *(k.function() for k in kernels),
            f"}}\nfunc.func @all({', '.join(parameters)}) {{\n%c1 = arith.constant 1 : index",
            *launches,
            "return\n}\n}",
        ]
    )


def check_kernels(test, kernels, target):
    source, arguments, expected = write_module(kernels), [], {}
    for k in kernels:
        assert k.expected, f"{k.name} checks nothing"
        expected |= {len(arguments) + n: (k.name, n, values) for n, values in k.expected.items()}
        arguments += [values for _, values in k.arguments]
    results = run(source, target, "all", arguments, list(expected))
    for (name, number, values), result in zip(expected.values(), results, strict=True):
        with test.subTest(kernel=name, argument=number):
            np.testing.assert_array_equal(result, values)
    if not BUNDLE:
        assemble(source, target)

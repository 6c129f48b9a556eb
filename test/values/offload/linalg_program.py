"""Writes functions of linalg ops on tensors as a front end would, and runs them offloaded."""

import itertools
import re
from dataclasses import dataclass

import numpy as np
from harness import TARGETS, Target, run, tool
from tile_ops.attention import widen
from tile_ops.matmul import encode

# One target for each way in which the schedules differ.
CHIPS = "generic sm75 sm80 sm90 sm100 gfx942 gfx950 gfx1100 gfx1250"
OFFLOAD_TARGETS = [
    t for t in TARGETS if t.chip in CHIPS.split() and t.wave == 32 or t.chip in ("gfx942", "gfx950")
]
LOWEST = {"f16": "0xFC00", "bf16": "0xFF80", "f32": "0xFF800000", "f64": "0xFFF0000000000000"}


def is_float(element):
    return element[0] in "fb"


def get_bits(element):
    return int(re.search(r"\d+", element)[0])


def to_array(values, element):
    if element in ("f64", "i1", "i16", "i64"):
        return values.astype({"i1": bool}.get(element) or f"{element[0]}{get_bits(element) // 8}")
    return encode(values, element)


def from_array(array, element):
    return widen(array.ravel()).reshape(array.shape) if element == "bf16" else array


@dataclass(frozen=True)
class Size:
    """A number, and the value that holds it if types are to leave it open."""

    number: int
    name: str = ""

    def __str__(self):
        return "?" if self.name else str(self.number)


@dataclass(frozen=True)
class Tensor:
    name: str
    sizes: tuple
    element: str

    @property
    def shape(self):
        return tuple(size.number for size in self.sizes)

    @property
    def type(self):
        return f"tensor<{''.join(f'{size}x' for size in self.sizes)}{self.element}>"

    @property
    def zeros(self):
        """As an --arg."""
        return "".join(f"{n}x" for n in self.shape) + self.element

    def __str__(self):
        return f"{self.name} : {self.type}"


@dataclass(frozen=True)
class Memref(Tensor):
    """It is dense if it has no `strides`. A stride or an offset of None is left open."""

    strides: tuple | None = None
    offset: int | None = 0

    @property
    def type(self):
        layout = f", {spell_layout(self.strides, self.offset)}" if self.strides else ""
        return f"memref{super().type.removeprefix('tensor')[:-1]}{layout}>"


def spell_layout(strides, offset):
    return f"strided<{list(strides)}, offset: {offset}>".replace("None", "?")


def spell_place(*lists):
    """Offsets, sizes and steps, each a number or the name of a value."""
    return "".join(f"[{', '.join(map(str, own))}]" for own in lists)


def spell_map(loops, operand):
    """An operand is letters, or `0`, or a list of expressions."""
    return f"affine_map<({', '.join(loops)}) -> ({', '.join(operand)})>"


class Program:
    def __init__(self):
        self.lines, self.arguments, self.arrays, self.results = [], [], [], []
        # By the name of an argument: the number of the result that is stored over it, its
        # layout, and the argument whose array it gets too.
        self.donations, self.layouts, self.twins = {}, {}, {}
        # By the number of a result.
        self.result_layouts = {}

    def emit(self, text, results=1):
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name}{f':{results}' * (results > 1)} = " * (results > 0) + text)
        return name

    def scalar(self, value, element):
        if is_float(element) and not isinstance(value, str):
            value = LOWEST[element] if value == -np.inf else f"{value:.9e}"
        return self.emit(f"arith.constant {value} : {element}")

    def index(self, size):
        return size.name or self.scalar(size.number, "index")

    def argument(self, values, element="f32", dynamic=()):
        """`dynamic` lists the dimensions that the type leaves open, or is True for all."""
        name = f"%a{len(self.arguments)}"
        sizes = [
            Size(n, "?" * (dynamic is True or d in dynamic)) for d, n in enumerate(values.shape)
        ]
        tensor = Tensor(name, tuple(sizes), element)
        for d, size in enumerate(sizes):
            if size.name:
                at = self.scalar(d, "index")
                sizes[d] = Size(size.number, self.emit(f"tensor.dim {name}, {at} : {tensor.type}"))
        self.arguments.append(tensor)
        self.arrays.append(to_array(values, element))
        return Tensor(name, tuple(sizes), element)

    def constant(self, values, element="f32"):
        tensor = Tensor("", tuple(map(Size, values.shape)), element)
        data = np.ascontiguousarray(to_array(values, element)).tobytes().hex()
        name = self.emit(f'arith.constant dense<"0x{data}"> : {tensor.type}')
        return Tensor(name, tensor.sizes, element)

    def make(self, text, sizes, element):
        """`text` has `{}` for the type of the result."""
        tensor = Tensor("", tuple(sizes), element)
        return Tensor(self.emit(text.replace("{}", tensor.type)), tensor.sizes, element)

    def empty(self, sizes, element):
        return self.make(
            f"tensor.empty({', '.join(s.name for s in sizes if s.name)}) : {{}}", sizes, element
        )

    def fill(self, value, sizes, element):
        number, empty = self.scalar(value, element), self.empty(sizes, element)
        return self.make(
            f"linalg.fill ins({number} : {element}) outs({empty}) -> {{}}", sizes, element
        )

    def find_loops(self, operands, result):
        return list(
            dict.fromkeys(c for c in [*result, *sum(map(list, operands), [])] if c.isalpha())
        )

    def generic(self, operands, result, inputs, body, inits, loops=None, reduced=None):
        """`body` gets %x0, %x1, ... and %o0, ..., and yields %r0, ...."""
        loops = loops or self.find_loops(operands, result)
        reduced = [loop for loop in loops if loop not in result] if reduced is None else reduced
        maps = ", ".join(spell_map(loops, own) for own in [*operands, *[result] * len(inits)])
        kinds = ", ".join('"reduction"' if loop in reduced else '"parallel"' for loop in loops)

        def spell(tensors):
            return f"({', '.join(t.name for t in tensors)} : {', '.join(t.type for t in tensors)})"

        elements = [f"%x{n}: {t.element}" for n, t in enumerate(inputs)]
        elements += [f"%o{n}: {t.element}" for n, t in enumerate(inits)]
        results = [] if isinstance(inits[0], Memref) else [t.type for t in inits]
        name = self.emit(
            f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
            f"{'ins' + spell(inputs) if inputs else ''} outs{spell(inits)} {{\n"
            f"^bb0({', '.join(elements)}):\n{body}\nlinalg.yield "
            f"{', '.join(f'%r{n}' for n in range(len(inits)))} : {', '.join(t.element for t in inits)}\n"
            "}" + f" -> ({', '.join(results)})" * bool(results),
            len(results),
        )
        names = [name] if len(inits) == 1 else [f"{name}#{n}" for n in range(len(inits))]
        return [Tensor(name, t.sizes, t.element) for name, t in zip(names, inits, strict=True)]

    def find_sizes(self, operands, result, inputs):
        known = {"0": Size(1)}
        for letters, tensor in zip(operands, inputs, strict=True):
            for letter, size in zip(letters, tensor.sizes, strict=True):
                if letter not in known or not size.name:
                    known[letter] = size
        return [known[letter] for letter in result]

    def map(self, body, *inputs, spec="", element=None):
        """`body` is an op on all inputs, or lines. With no `spec`, sizes of 1 are repeated."""
        element = element or inputs[0].element
        if spec:
            operands, result = spec.split("->")[0].split(","), spec.split("->")[1]
        else:
            result = "abcdefg"[: max(len(t.sizes) for t in inputs)]
            operands = [
                [
                    "0" if s == Size(1) else c
                    for c, s in zip(result[len(result) - len(t.sizes) :], t.sizes, strict=True)
                ]
                for t in inputs
            ]
            for d, letter in enumerate(result):
                if not any(letter in own for own in operands):
                    next(own for own in operands if len(own) == len(result))[d] = letter
        if "%" not in body:
            body = f"%r0 = {body} {', '.join(f'%x{n}' for n in range(len(inputs)))} : {element}"
        empty = self.empty(self.find_sizes(operands, result, inputs), element)
        return self.generic(operands, result, inputs, body, [empty])[0]

    def apply(self, op, x, number):
        return self.map(f"%r0 = {op} %x0, {self.scalar(number, x.element)} : {x.element}", x)

    def cast(self, x, element):
        return (
            x
            if x.element == element
            else self.map(spell_cast("%r0", "%x0", x.element, element), x, element=element)
        )

    def reduce(self, op, x, spec, start=0):
        """A `0` in the result of `spec` keeps a dimension of size 1."""
        operand, result = spec.split("->")
        init = self.fill(start, self.find_sizes([operand], result, [x]), x.element)
        body = op if "%" in op else f"%r0 = {op} %x0, %o0 : {x.element}"
        return self.generic([operand], result, [x], body, [init], list(operand))[0]

    def contract(self, spec, a, b, element=None, init=None):
        element = element or ("f32" if is_float(a.element) else "i32")
        operands, result = spec.split("->")[0].split(","), spec.split("->")[1]
        init = init or self.fill(0, self.find_sizes(operands, result, [a, b]), element)
        lines, factors = [], []
        for n, tensor in enumerate((a, b)):
            factors.append(f"%x{n}" if tensor.element == element else f"%w{n}")
            if tensor.element != element:
                lines.append(spell_cast(f"%w{n}", f"%x{n}", tensor.element, element))
        kind = "f" if is_float(element) else "i"
        lines.append(f"%p = arith.mul{kind} {', '.join(factors)} : {element}")
        lines.append(f"%r0 = arith.add{kind} %o0, %p : {element}")
        return self.generic(operands, result, [a, b], "\n".join(lines), [init])[0]

    def transpose(self, x, order):
        sizes = [x.sizes[d] for d in order]
        empty = self.empty(sizes, x.element)
        return self.make(
            f"linalg.transpose ins({x}) outs({empty}) permutation = {list(order)}", sizes, x.element
        )

    def multiply(self, sizes):
        product = Size(1)
        for size in sizes:
            name = (product.name or size.name) and self.emit(
                f"arith.muli {self.index(product)}, {self.index(size)} : index"
            )
            product = Size(product.number * size.number, name)
        return product

    def reshape(self, x, sizes):
        """By a shape that is computed at run time."""
        sizes = [size if isinstance(size, Size) else Size(size) for size in sizes]
        of = f"tensor<{len(sizes)}xindex>"
        shape = self.emit(f"tensor.from_elements {', '.join(map(self.index, sizes))} : {of}")
        return self.make(
            f"tensor.reshape {x.name}({shape}) : ({x.type}, {of}) -> {{}}", sizes, x.element
        )

    def collapse(self, x, groups):
        sizes = [self.multiply([x.sizes[d] for d in group]) for group in groups]
        return self.make(
            f"tensor.collapse_shape {x.name} {groups} : {x.type} into {{}}", sizes, x.element
        )

    def expand(self, x, groups):
        """`groups` has the new sizes for each dimension."""
        shape, numbers = sum(groups, []), itertools.count()
        places = [[next(numbers) for _ in group] for group in groups]
        text = f"tensor.expand_shape {x.name} {places} output_shape {shape} : {x.type} into {{}}"
        return self.make(text, map(Size, shape), x.element)

    def slice(self, x, offsets, shape, steps=None, kept=None):
        """`kept` is the shape of the result, if that lacks some sizes of 1."""
        place = spell_place(offsets, shape, steps or [1] * len(shape))
        text = f"tensor.extract_slice {x.name}{place} : {x.type} to {{}}"
        return self.make(text, map(Size, kept or shape), x.element)

    def add(self, size, number):
        name = size.name and self.emit(
            f"arith.addi {size.name}, {self.scalar(number, 'index')} : index"
        )
        return Size(size.number + number, name)

    def pad(self, x, low, high, value):
        sizes = [self.add(size, a + b) for size, a, b in zip(x.sizes, low, high, strict=True)]
        number, place = (
            self.scalar(value, x.element),
            ", ".join(f"%i{d}: index" for d in range(len(low))),
        )
        region = f"{{\n^bb0({place}):\ntensor.yield {number} : {x.element}\n}}"
        return self.make(
            f"tensor.pad {x.name} low{list(low)} high{list(high)} {region} : {x.type} to {{}}",
            sizes,
            x.element,
        )

    def concat(self, parts, dimension):
        sizes = list(parts[0].sizes)
        for part in parts[1:]:
            more = part.sizes[dimension]
            name = (sizes[dimension].name or more.name) and self.emit(
                f"arith.addi {self.index(sizes[dimension])}, {self.index(more)} : index"
            )
            sizes[dimension] = Size(sizes[dimension].number + more.number, name)
        names, types = ", ".join(p.name for p in parts), ", ".join(p.type for p in parts)
        return self.make(
            f"tensor.concat dim({dimension}) {names} : ({types}) -> {{}}", sizes, parts[0].element
        )

    def look_up(self, table, rows):
        """Gathers rows, as an embedding does."""
        letters = "abcdef"[: len(rows.sizes)]
        body = (
            f"%row = arith.index_cast %x0 : {rows.element} to index\n"
            f"%column = linalg.index {len(letters)} : index\n"
            f"%r0 = tensor.extract {table.name}[%row, %column] : {table.type}"
        )
        empty = self.empty([*rows.sizes, table.sizes[1]], table.element)
        return self.generic([letters], letters + "z", [rows], body, [empty])[0]

    def softmax(self, x, axis=-1):
        letters = list("abcdefg"[: len(x.sizes)])
        spec = "".join(letters) + "->"
        letters[axis] = "0"
        spec += "".join(letters)
        powers = self.map(
            "math.exp", self.map("arith.subf", x, self.reduce("arith.maximumf", x, spec, -np.inf))
        )
        return self.map("arith.divf", powers, self.reduce("arith.addf", powers, spec))

    def mean(self, x):
        letters = "abcdefg"[: len(x.sizes)]
        total = self.reduce("arith.addf", x, f"{letters}->{letters[:-1]}0")
        return self.apply("arith.divf", total, x.shape[-1])

    def layer_norm(self, x, gain, bias):
        """Also gives the mean, and the inverse of the deviation."""
        mean = self.mean(x)
        centred = self.map("arith.subf", x, mean)
        variance = self.mean(self.map("arith.mulf", centred, centred))
        inverse = self.map("math.rsqrt", self.apply("arith.addf", variance, 1e-5))
        scaled = self.map("arith.mulf", self.map("arith.mulf", centred, inverse), gain)
        return self.map("arith.addf", scaled, bias), mean, inverse

    def search(self, x, spec, step, start):
        """`step` makes %wins and %r0 from %x0 and %o0. Gives the best values, and their places."""
        operand, result = spec.split("->")
        sizes = self.find_sizes([operand], result, [x])
        loop = next(n for n, letter in enumerate(operand) if letter not in result)
        body = (
            f"%i = linalg.index {loop} : index\n%at = arith.index_cast %i : index to i64\n"
            f"{step.replace('TYPE', x.element)}\n%r1 = arith.select %wins, %at, %o1 : i64"
        )
        inits = [self.fill(start, sizes, x.element), self.fill(0, sizes, "i64")]
        return self.generic([operand], result, [x], body, inits, list(operand))

    def give(self, *results):
        self.results = results
        return self

    def overrule(self, schedule):
        """Names the schedule of the last reduction."""
        sums = '"reduction"|softmax|linalg.conv'
        last = max(n for n, line in enumerate(self.lines) if re.search(sums, line))
        attribute = f"lane.schedule = {{{schedule}}}"
        line = re.sub("{(?=indexing|strides|dilations)", f"{{{attribute}, ", self.lines[last])
        self.lines[last] = line.replace("linalg.softmax", f"linalg.softmax {{{attribute}}}")
        return self

    def source(self):
        def spell(head, layout, donation=None):
            attributes = [f"bufferization.buffer_layout = {layout}"] * bool(layout)
            attributes += [f"lane.donate = {donation}"] * (donation is not None)
            return f"{head}" + f" {{{', '.join(attributes)}}}" * bool(attributes)

        arguments = [
            spell(own, self.layouts.get(own.name), self.donations.get(own.name))
            for own in self.arguments
        ]
        results = [spell(t.type, self.result_layouts.get(n)) for n, t in enumerate(self.results)]
        return (
            "".join(f"// {name} is the array of {other}.\n" for name, other in self.twins.items())
            + f"func.func @f({', '.join(arguments)}) -> ({', '.join(results)}) {{\n"
            + "\n".join(self.lines)
            + f"\nreturn {', '.join(t.name for t in self.results)} : {', '.join(t.type for t in self.results)}\n}}\n"
        )

    def call_with_twins(self, target, *flags):
        """Adds the caller @g after offloading, so that the compiler cannot see what it passes."""
        text = offload(self.source(), target, " ".join(f.lstrip("-") for f in flags))[0]
        text = tool("lane-opt", "--mlir-print-local-scope", stdin=text).stdout
        head = re.search(r"func.func @f\(.*", text)[0]
        types = re.findall(r"%\w+: (\w+(?:<(?:[^<>]|<[^<>]*>)*>)?)", head)
        names = [own.name for own in self.arguments]
        names += [f"%result{n}" for n in range(len(types) - len(names))]
        parameters = ", ".join(map("{}: {}".format, names, types))
        given = ", ".join(self.twins.get(name, name) for name in names)
        call = f"call @f({given}) : ({', '.join(types)}) -> ()"
        return f"{text.rstrip()[:-1]}func.func @g({parameters}) {{\n{call}\nreturn\n}}\n}}"

    def run(self, target, *flags, compare="close", simulator=(), bundles=True, watched=()):
        """Gives the results, and then what the arguments in `watched` hold afterwards."""
        names = [own.name for own in self.arguments]
        homes = {number: names.index(name) for name, number in self.donations.items()}
        fresh = itertools.count(len(names))
        numbers = [homes[n] if n in homes else next(fresh) for n in range(len(self.results))]
        numbers += [names.index(own.name) for own in watched]
        source, entry, arrays, options = self.source(), "f", self.arrays, ["--offload", *flags]
        if self.twins:
            zeros = [t.zeros for n, t in enumerate(self.results) if n not in homes]
            source, entry = self.call_with_twins(target, *flags), "g"
            arrays, options = arrays + zeros, []
        arrays = run(
            source,
            target,
            entry,
            arrays,
            numbers,
            simulator,
            compare,
            flags=options,
            bundles=bundles and not simulator,
        )
        tensors = [*self.results, *watched]
        return [from_array(a, t.element) for a, t in zip(arrays, tensors, strict=True)]

    def run_as_loops(self):
        """Upstream bufferizes the program, and the simulator's host runs its loops."""
        outs = [t.type.replace("tensor", "memref") for t in self.results]
        source = "\n".join(
            [
                f"func.func @f({', '.join([*map(str, self.arguments), *(f'%out{n}: {of}' for n, of in enumerate(outs))])}) {{",
                *self.lines,
                *(
                    f"bufferization.materialize_in_destination {t.name} in writable %out{n} : ({t.type}, {outs[n]}) -> ()"
                    for n, t in enumerate(self.results)
                ),
                "return\n}",
            ]
        )
        options = "allow-return-allocs-from-loops bufferize-function-boundaries function-boundary-type-conversion=identity-layout-map"
        source = tool("lane-opt", f"--one-shot-bufferize={options}", stdin=source).stdout
        zeros = [t.zeros for t in self.results]
        numbers = [len(self.arrays) + n for n in range(len(zeros))]
        arrays = run(source, HOST, "f", self.arrays + zeros, numbers, bundles=False)
        return [from_array(a, t.element) for a, t in zip(arrays, self.results, strict=True)]


HOST = Target.parse("generic")


def spell_cast(result, value, source, to):
    floats = (is_float(source), is_float(to))
    wider = get_bits(to) > get_bits(source)
    op = {
        (True, True): "extf" if wider else "truncf",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): "extsi" if wider else "trunci",
    }[floats]
    return f"{result} = arith.{op} {value} : {source} to {to}"


def offload(source, target, options=""):
    """The result of the pass, and its remarks."""
    result = tool(
        "lane-opt",
        f"--lane-offload=target={target.chip} wave={target.wave} {options}",
        stdin=source,
    )
    return result.stdout, result.stderr


def list_kernels(source, target):
    """The kind and the text of each kernel that `f` names on a GPU with room for all clusters."""
    text = offload(source, target)[0]
    text, asks = re.subn(r"lane.resident_clusters %\w+", "arith.constant 1 : index", text)
    text = tool("lane-opt", "--canonicalize", stdin=text).stdout if asks else text
    bodies = dict(re.findall(r"gpu.func @(\w+)(.*?)gpu.return", text, re.DOTALL))
    names = re.findall(r"launch_func .*::@(\w+)", text.partition("func.func @f_sizes")[0])
    return [(name.partition("_")[0], bodies[name]) for name in names]


def list_launches(source, target):
    return [kind for kind, _ in list_kernels(source, target)]

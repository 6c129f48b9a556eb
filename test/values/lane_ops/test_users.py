"""LLVM folds a DPP move into its user. The result must be an instruction that the chip has."""

from harness import ValueTest, split_by_target
from kinds import Type

I32, I64, F32, F64 = map(Type, ["i32", "i64", "f32", "f64"])


def widen(k, x):
    return k.emit(f"arith.extui {x} : i32 to i64")


def multiply_add(k, x, y):
    return widen(k, k.emit(f"arith.addi {k.emit(f'arith.muli {x}, {y} : i32')}, {y} : i32"))


def wide_product(k, x, y):
    return k.emit(f"arith.muli {widen(k, x)}, {widen(k, y)} : i64")


def shift(k, x, y):
    amount = k.emit(f"arith.andi {x}, {k.constant(63)} : i32")
    return k.emit(f"arith.shli {widen(k, y)}, {widen(k, amount)} : i64")


def convert(k, x, _):
    return k.emit(f"arith.bitcast {k.emit(f'arith.uitofp {x} : i32 to f64')} : f64 to i64")


def extend(k, x, _):
    wide = k.emit(f"arith.extf {k.emit(f'arith.bitcast {x} : i32 to f32')} : f32 to f64")
    return k.emit(f"arith.bitcast {wide} : f64 to i64")


def increment(k, x, _):
    return k.emit(f"arith.addi {widen(k, x)}, {k.constant(1, 'i64')} : i64")


def extend_sign(k, x, _):
    return k.emit(f"arith.extsi {k.emit(f'arith.trunci {x} : i32 to i24')} : i24 to i64")


USERS = [
    (increment, lambda x, _: x + 1),
    (extend_sign, lambda x, _: (x + 2**23) % 2**24 - 2**23),
    (multiply_add, lambda x, y: (x * y + y) % 2**32),
    (wide_product, lambda x, y: x * y),
    (shift, lambda x, y: y << x % 64),
    (convert, lambda x, _: F64.encode(float(x))),
    (extend, lambda x, _: F64.encode(F32.decode(x))),
]


def through_memory(k, x):
    cell = k.emit("memref.alloca() : memref<i32, #gpu.address_space<private>>")
    k.lines.append(f"memref.store {x}, {cell}[] : memref<i32, #gpu.address_space<private>>")
    return k.emit(f"memref.load {cell}[] : memref<i32, #gpu.address_space<private>>")


def through_vector(k, x):
    pair = k.emit(f"vector.broadcast {x} : i32 to vector<2xi32>")
    return k.emit(f"vector.extract {pair}[1] : i32 from vector<2xi32>")


def through_loop(k, x):
    zero, one, carried = k.constant(0), k.constant(1), k.name()
    return k.emit(
        f"scf.for {k.name()} = {zero} to {one} step {one} iter_args({carried} = {x}) -> i32 : i32"
        f" {{ scf.yield {carried} : i32 }}"
    )


# LLVM sees through each of these.
DETOURS = [
    lambda _, x: x,
    lambda k, x: k.emit(f"arith.addi {x}, {k.constant(0)} : i32"),
    through_memory,
    through_vector,
    through_loop,
]


@split_by_target
class UserTest(ValueTest):
    def test_users_with_64_bits_or_a_constant(self):
        def build(k):
            for user, definition in USERS:
                for detour in DETOURS:
                    # As floats, these are normal numbers.
                    xs, ys = (
                        [k.rng.randrange(2**24, 2**30) for _ in range(k.threads)] for _ in "xy"
                    )
                    moved = k.emit(f"lane.permute {k.load(I32, xs)} [1, 0] : i32")
                    result = user(k, detour(k, moved), k.load(I32, ys))
                    k.expect(result, I64, [definition(xs[t ^ 1], y) for t, y in enumerate(ys)])

        self.on_each_target(build)

    def test_a_constant_that_only_llvm_finds(self):
        def build(k):
            xs = [k.rng.randrange(2**64) for _ in range(k.threads)]
            moved = k.emit(f"lane.permute {k.load(I64, xs)} [1, 0] : i64")
            always = k.emit(f"arith.cmpi ult, %lane, {k.constant(64)} : i32")
            one = k.emit(f"arith.extui {always} : i1 to i64")
            total = k.emit(f"arith.addi {moved}, {one} : i64")
            k.expect(total, I64, [xs[t ^ 1] + 1 for t in range(k.threads)])

        self.on_each_target(build)

"""Calls the library of test_long_programs.py on the stand-in driver, and checks each launch.

python3 long_program.py FOLDER LAUNCHES KERNELS
"""

import ctypes
import sys
from ctypes import c_int64, c_void_p
from pathlib import Path

import stand_in

folder, count, kernels = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
seen = []


@stand_in.function("cuLaunchKernel", "", "puuuuuuuppp")
def launch(driver, kernel, blocks, *rest):
    *_, stream, parameters, _ = rest
    words = [stand_in.read(place, "Q")[0] for place in stand_in.read(parameters, "3Q")]
    seen.append((driver.kernels[kernel][1], blocks, stream, *words))


driver = stand_in.StandIn(folder / "libcuda.so.1", is_hip=False)
library = ctypes.CDLL(folder / "long.so")
stream = library.mgpuStreamCreate()
library.lanewise_set_stream(c_void_p(stream))

# Even memrefs have a static size, and the launches pass only the address of those.
addresses = [(n + 1) << 32 for n in range(2 * count)]
views = [(c_int64 * 5)(1, at, 0, n + 1, 1) for n, at in enumerate(addresses)]
words = [word for view in views for word in view]
expected = [
    (
        b"copy_%d" % (n % kernels),
        2 * n + 2,
        stream,
        addresses[2 * n],
        addresses[2 * n + 1],
        2 * n + 2,
    )
    for n in range(count)
]
for call in (
    lambda: library._mlir_ciface_f(*views),
    lambda: library.lanewise_call_f((c_int64 * len(words))(*words)),
):
    seen.clear()
    call()
    assert seen == expected, [
        pair for pair in zip(seen, expected, strict=False) if pair[0] != pair[1]
    ]
assert "cuStreamSynchronize" not in driver.calls

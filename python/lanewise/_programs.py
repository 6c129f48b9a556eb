"""What stands behind a module's functions: a shared library, the simulator, or both."""

import struct
import tempfile
from pathlib import Path

from lanewise._cache import write_whole
from lanewise._compiler import Request, build
from lanewise._forks import NO_FORK, lazy
from lanewise._gpus import find_chip, has_driver
from lanewise._native import Error, Library
from lanewise._simulator import Block, Simulator

HIP_RUNTIME = Path(__file__).with_name("libLanewiseHip.so")


def is_whole_library(image: bytes) -> bool:
    """The loader would run a stranger's constructors, and crash on a file that is cut short."""
    if not image.startswith(b"\x7fELF") or b"lanewise_signatures" not in image:
        return False
    [headers], [size, count] = (
        struct.unpack_from("Q", image, 40),
        struct.unpack_from("2H", image, 58),
    )
    return headers + size * count <= len(image)


class Program:
    """A shared library. `_native.Function` uses `prefers_gpu`, `library` and `simulate`."""

    prefers_gpu = True

    def __init__(self, name: str, image: bytes) -> None:
        if not is_whole_library(image):
            raise Error(
                f"{name} is not a whole library of Lanewise's; "
                "make one with Module.save or lane-compile --emit shared"
            )
        self.name, self.image = name, image

    @lazy
    def library(self) -> Library:
        # The loader knows a library by its path, and would take a new one there for the old.
        with NO_FORK, tempfile.NamedTemporaryFile(prefix="lanewise-", suffix=".so") as copy:
            copy.write(self.image)
            copy.flush()
            try:
                return Library(copy.name, str(HIP_RUNTIME))
            except Error as error:
                message = str(error).replace(copy.name, self.name)
                raise Error(
                    message if self.name in message else f"{self.name}: {message}"
                ) from None

    @property
    def signatures(self) -> str:
        return self.library.signatures

    def save(self, path: Path) -> None:
        write_whole(path, self.image)

    def simulate(self, symbol: str, words: list[int], blocks: list[Block]) -> None:
        raise ValueError(
            f"{self.name} holds machine code, but no argument is on a GPU; "
            "give arrays on its GPU, or use lanewise.compile to run the source on the simulator"
        )


class CompiledProgram(Program):
    """Each of the two forms is compiled when it is first needed."""

    def __init__(self, request: Request, target: str | None, max_steps: int | None) -> None:
        self.name, self.request, self.max_steps = request.name, request, max_steps
        self.target, self.chip = target, target or find_chip()

    @lazy
    def prefers_gpu(self) -> bool:  # type: ignore[override]
        """For a call that has no array to say where it runs."""
        return bool(self.chip) and find_chip()[:2] == self.chip[:2]

    @lazy
    def image(self) -> bytes:  # type: ignore[override]
        return build(self.request, f"--default-target={self.chip}")

    @lazy
    def simulator(self) -> Simulator:
        default = f"--default-target={self.chip or 'generic'}"
        return Simulator(build(self.request, default, "--for-simulator"), self.max_steps)

    @property
    def signatures(self) -> str:
        expects_gpu = has_driver(self.target) if self.target else bool(self.chip)
        return super().signatures if expects_gpu else self.simulator.signatures

    def simulate(self, symbol: str, words: list[int], blocks: list[Block]) -> None:
        self.simulator.call(symbol, words, blocks)

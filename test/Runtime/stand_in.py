"""Stands in for the CUDA driver and for HIP, as their manuals describe them.

It records each call, and takes every liberty that the manuals leave: work runs only when
something waits for it, registered memory has another address on the GPU, and a context that
follows a reset has the address of the old one. A call that is unsafe beside a capture ruins it,
and loading a kernel waits for all others. It knows the kernels of programs.mlir by name, and
takes offloaded kernels to do nothing.
"""

import ctypes
import hashlib
import itertools
import re
import struct
import subprocess
import threading
import traceback
from collections import deque
from ctypes import c_char_p, c_int, c_uint, c_uint16, c_uint64, memmove, string_at

INVALID_VALUE, INVALID_DEVICE, INVALID_CONTEXT, INVALID_HANDLE, NOT_FOUND = 1, 101, 201, 400, 500
ILLEGAL_ADDRESS, CONTEXT_DESTROYED, ALREADY_REGISTERED, NOT_REGISTERED = 700, 709, 712, 713
OUT_OF_MEMORY, NOT_SUPPORTED, CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED = 2, 801, 900, 901
INVALID_CLUSTER_SIZE = 912
# The multiprocessors of each section of the chip, which no cluster can leave.
SECTIONS = [18, 18, 16, 16, 16, 16, 16, 16]
ALIAS = 1 << 50
TYPES = {"p": c_uint64, "u": c_uint, "i": c_int, "h": c_uint16, "s": c_char_p}
FUNCTIONS = {}


class Refusal(Exception):
    """Carries the status that a call gives."""


def function(cuda, hip, parameters):
    def note(method):
        FUNCTIONS.update({name: (method, parameters) for name in (cuda, hip) if name})
        return method

    return note


def require(condition, status):
    if not condition:
        raise Refusal(status)


def read(address, form):
    return struct.unpack(form, string_at(address, struct.calcsize(form)))


def write(address, form, *values):
    memmove(address, struct.pack(form, *values), struct.calcsize(form))


class StandIn:
    def __init__(self, path, is_hip):
        """Makes the library `path`, whose functions call this object's methods."""
        self.is_hip, self.calls, self.launches, self.launched = is_hip, [], [], []
        self.numbers, self.device, self.last_error = itertools.count(0x1000, 16), None, 0
        self.context_ids, self.kernels, self.events, self.streams = {}, {}, {}, {0: deque()}
        # For each buffer's first byte: its size, what keeps it alive, and its shift on the GPU.
        self.buffers, self.large_clusters = {}, set()
        # For each stream that is being captured: its graph, as a list of what that owns.
        self.captures, self.graphs, self.user_objects, self.early_starts = {}, {}, {}, 0
        self.ruined, self.modes, self.loaded = set(), {}, set()
        # A green context is a list of sections. `shares` has that of each stream, or on HIP its mask.
        self.greens, self.green, self.shares = {}, None, {}
        self.has_pools, self.major, self.capacity = True, 9, 1 << 40
        # This function fails once.
        self.failing = None
        self.message = ctypes.create_string_buffer(64)
        self.callbacks = {
            name: self.bind(name) for name in FUNCTIONS if name.startswith("hip") == is_hip
        }
        words = [f"a{number}" for number in range(15)]
        source = "".join(
            f"long {name}({', '.join('long ' + word for word in words)}) {{ return ((long (*)"
            f"({', '.join(['long'] * len(words))})){ctypes.cast(callback, ctypes.c_void_p).value})"
            f"({', '.join(words)}); }}\n"
            for name, callback in self.callbacks.items()
        )
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run(command, input=source, text=True, check=True)

    def bind(self, name):
        method, parameters = FUNCTIONS[name]

        def call(*arguments):
            self.calls.append(name)
            try:
                if name == self.failing:
                    self.failing = None
                    raise Refusal(INVALID_VALUE)
                return method(self, *arguments) or 0
            except Refusal as refusal:
                self.last_error = refusal.args[0]
                return self.last_error
            except Exception:
                traceback.print_exc()
                return -1

        return ctypes.CFUNCTYPE(ctypes.c_long, *map(TYPES.get, parameters))(call)

    def handle(self, place, table, value):
        self.require_context()
        table[number := next(self.numbers)] = value
        write(place, "Q", number)
        return number

    def require_context(self):
        require(self.is_hip or self.device is not None, INVALID_CONTEXT)
        require(self.is_hip or self.device in self.context_ids, CONTEXT_DESTROYED)

    def owner(self):
        """HIP lists what a reset deletes, and modules are not among it."""
        self.require_context()
        return (self.device or 0) if self.is_hip else self.context_ids[self.device]

    # Devices, contexts and errors

    @function("cuInit", "hipInit", "u")
    def start(self, flags):
        require(flags == 0, INVALID_VALUE)

    @function("", "hipGetErrorString", "i")
    def describe(self, status):
        self.message.value = b"status %d" % status
        return ctypes.addressof(self.message)

    @function("cuGetErrorString", "", "ip")
    def describe_into(self, status, place):
        write(place, "Q", self.describe(status))

    @function("", "hipGetLastError", "")
    def take_last_error(self):
        status, self.last_error = self.last_error, 0
        return status

    @function("cuDeviceGet", "", "pi")
    def get_device_handle(self, place, ordinal):
        require(ordinal in (0, 1), INVALID_DEVICE)
        write(place, "i", ordinal)

    @function("cuDeviceGetAttribute", "hipDeviceGetAttribute", "pii")
    def get_attribute(self, place, attribute, device):
        # The multiprocessors and pools; CUDA's compute capability, workgroup memory and clusters.
        values = {63: sum(SECTIONS), 88: self.has_pools}
        if not self.is_hip:
            values = {16: sum(SECTIONS), 115: self.has_pools}
            values |= {75: self.major, 76: 0, 97: 227 << 10, 120: 1}
        require(attribute in values, INVALID_VALUE)
        write(place, "i", values[attribute])

    @function("cuDevicePrimaryCtxRetain", "", "pi")
    def retain(self, place, device):
        self.context_ids.setdefault(device, next(self.numbers))
        write(place, "Q", 0x100 + device)

    @function("cuCtxSetCurrent", "", "p")
    def set_context(self, context):
        self.green = context if context in self.greens else None
        self.device = 0 if self.green else context - 0x100

    @function("cuCtxGetCurrent", "", "p")
    def get_context(self, place):
        write(place, "Q", self.green or 0x100 + self.device)

    @function("cuCtxGetId", "", "pp")
    def get_context_id(self, context, place):
        write(place, "Q", self.green if self.green and not context else self.owner())

    @function("", "hipSetDevice", "i")
    def set_device(self, ordinal):
        require(ordinal in (0, 1), INVALID_DEVICE)
        self.device = ordinal

    @function("cuCtxGetDevice", "hipGetDevice", "p")
    def get_device(self, place):
        self.require_context()
        write(place, "i", self.device or 0)

    @function("cuDevicePrimaryCtxReset_v2", "hipDeviceReset", "")
    def reset(self):
        self.context_ids.pop(self.device, None)
        self.buffers, self.events, self.streams = {}, {}, {0: deque()}

    # Streams and events. A piece of work is a generator, which yields while it cannot go on.

    def queue(self, stream, work):
        self.require_context()
        require(stream in self.streams, INVALID_HANDLE)
        if stream not in self.captures:
            self.streams[stream].append(work)

    def advance(self, queue):
        """Whether the first piece of work has ended."""
        if queue and next(queue[0], "ended") == "ended":
            return bool(queue.popleft())
        return False

    def run_until(self, is_done, first):
        while not is_done():
            if not self.advance(first):
                for other in self.streams.values():
                    self.advance(other)

    @function("cuStreamCreate", "hipStreamCreateWithFlags", "pu")
    def create_stream(self, place, flags):
        assert flags == 1, "only non-blocking streams are modelled"
        self.shares[self.handle(place, self.streams, deque())] = self.green

    @function("", "hipStreamGetFlags", "pp")
    def get_stream_flags(self, stream, place):
        require(stream in self.streams, INVALID_HANDLE)
        write(place, "I", 1)

    @function("cuStreamSynchronize", "hipStreamSynchronize", "p")
    def wait_for_stream(self, stream):
        self.require_context()
        require(stream not in self.captures, CAPTURE_UNSUPPORTED)
        self.be_unsafe()
        require(stream in self.streams, INVALID_HANDLE)
        self.run_until(lambda: not self.streams[stream], self.streams[stream])

    @function("cuEventCreate", "hipEventCreateWithFlags", "pu")
    def create_event(self, place, flags):
        self.handle(place, self.events, [True])

    @function("cuEventRecord", "hipEventRecord", "pp")
    def record(self, event, stream):
        require(event in self.events, INVALID_HANDLE)
        # Within a capture, an event stands for that graph.
        has_passed = self.events[event] = self.captures.get(stream) or []
        self.queue(stream, later(lambda: has_passed.append(True)))

    @function("cuStreamWaitEvent", "hipStreamWaitEvent", "ppu")
    def wait_in_stream(self, stream, event, flags):
        require(event in self.events and flags == 0, INVALID_HANDLE)
        has_passed = self.events[event]
        if isinstance(has_passed, int):
            require(self.captures.setdefault(stream, has_passed) == has_passed, CAPTURE_UNSUPPORTED)
        self.queue(stream, iter(lambda: bool(has_passed), True))

    @function("cuEventSynchronize", "hipEventSynchronize", "p")
    def wait_for_event(self, event):
        require(event in self.events, INVALID_HANDLE)
        self.be_unsafe()
        self.run_until(lambda: self.events[event], None)

    @function("cuEventDestroy_v2", "hipEventDestroy", "p")
    def destroy_event(self, event):
        require(self.events.pop(event, None) is not None, INVALID_HANDLE)

    @function("cuStreamDestroy_v2", "hipStreamDestroy", "p")
    def destroy_stream(self, stream):
        require(self.streams.pop(stream, None) is not None, INVALID_HANDLE)

    # Graphs

    def be_unsafe(self):
        if self.captures and self.modes.get(threading.get_ident()) != 2:
            self.ruined.update(self.captures.values())
            raise Refusal(CAPTURE_UNSUPPORTED)

    @function("cuStreamBeginCapture_v2", "hipStreamBeginCapture", "pi")
    def begin_capture(self, stream, mode):
        assert mode == 0, "only the global mode is modelled"
        self.graphs[graph := next(self.numbers)] = []
        self.captures[stream] = graph

    @function("cuStreamEndCapture", "hipStreamEndCapture", "pp")
    def end_capture(self, stream, place):
        graph = self.captures[stream]
        self.captures = {own: other for own, other in self.captures.items() if other != graph}
        require(graph not in self.ruined, CAPTURE_INVALIDATED)
        write(place, "Q", graph)

    @function("cuGraphDestroy", "hipGraphDestroy", "p")
    def destroy_graph(self, graph):
        for destroy, pointer in self.graphs.pop(graph):
            ctypes.CFUNCTYPE(None, c_uint64)(destroy)(pointer)

    @function("cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode", "p")
    def exchange_mode(self, place):
        [mode] = read(place, "i")
        write(place, "i", self.modes.get(threading.get_ident(), 0))
        self.modes[threading.get_ident()] = mode

    @function("cuStreamGetCaptureInfo_v2", "hipStreamGetCaptureInfo_v2", "pppp")
    def describe_capture(self, stream, status, number, graph):
        write(status, "i", stream in self.captures)
        for place in (number, graph):
            write(place, "Q", self.captures.get(stream, 0))

    @function("cuUserObjectCreate", "hipUserObjectCreate", "pppuu")
    def create_user_object(self, place, pointer, destroy, count, flags):
        require((count, flags) == (1, 1), INVALID_VALUE)
        self.handle(place, self.user_objects, (destroy, pointer))

    @function("cuGraphRetainUserObject", "hipGraphRetainUserObject", "ppuu")
    def give_to_graph(self, graph, owned, count, flags):
        require((count, flags) == (1, 1), INVALID_VALUE)
        self.graphs[graph].append(self.user_objects.pop(owned))

    # Parts of the GPU. A green context's resource holds its sections' size, and then its own.

    @function("cuDeviceGetDevResource", "", "ipi")
    def get_resource(self, device, place, kind):
        write(place + 92, "2I", 0, sum(SECTIONS))

    @function("cuDevSmResourceSplitByCount", "", "ppppuu")
    def split_resource(self, place, groups, whole, rest, ignores_sections, count):
        write(place + 92, "2I", 2 if ignores_sections else 8, count)

    @function("cuDevResourceGenerateDesc", "", "pp")
    def describe_resource(self, place, resource):
        write(place, "Q", resource)

    @function("cuGreenCtxCreate", "", "pp")
    def create_green(self, place, resource):
        size, count = read(resource + 92, "2I")
        self.handle(place, self.greens, [size] * (count // size))

    @function("cuGreenCtxDestroy", "", "p")
    def destroy_green(self, green):
        del self.greens[green]

    @function("cuCtxFromGreenCtx", "", "pp")
    def convert_green(self, place, green):
        write(place, "Q", green)

    @function("cuGreenCtxStreamCreate", "", "pp")
    def create_green_stream(self, place, green):
        self.shares[self.handle(place, self.streams, deque())] = green

    def find_green(self, stream):
        return self.shares.get(stream) if stream else self.green

    @function("cuStreamGetGreenCtx", "", "pp")
    def get_green(self, stream, place):
        write(place, "Q", self.find_green(stream) or 0)

    @function("cuStreamGetCtx_v2", "", "ppp")
    def get_contexts(self, stream, primary, green):
        write(primary, "Q", 0x100 + self.device)
        self.get_green(stream, green)

    @function("cuGreenCtxGetDevResource", "", "ppi")
    def get_green_resource(self, green, place, kind):
        require(kind == 1, INVALID_VALUE)
        write(place + 96, "I", sum(self.greens[green]))

    def count_clusters(self, kernel, stream, size):
        require(size <= 8 or kernel in self.large_clusters, INVALID_CLUSTER_SIZE)
        return sum(count // size for count in self.greens.get(self.find_green(stream), SECTIONS))

    @function("cuOccupancyMaxActiveClusters", "", "ppp")
    def get_active_clusters(self, place, kernel, config):
        *_, shared_bytes, stream, attributes, _ = read(config, "7IQQI")
        kind, _, size = read(attributes, "3I")
        assert (kind, shared_bytes) == (4, 227 << 10), "only whole multiprocessors are modelled"
        write(place, "i", self.count_clusters(kernel, stream, size))

    @function("", "hipExtStreamCreateWithCUMask", "pup")
    def create_masked_stream(self, place, words, mask):
        self.shares[self.handle(place, self.streams, deque())] = string_at(mask, 4 * words)

    @function("", "hipExtStreamGetCUMask", "pup")
    def get_mask(self, stream, words, place):
        whole = ((1 << sum(SECTIONS)) - 1).to_bytes(4 * words, "little")
        write(place, f"{4 * words}s", self.shares.get(stream) or whole)

    # Memory

    def find_shift(self, address):
        for first, (size, _, shift) in self.buffers.items():
            if first <= address < first + size:
                return shift
        return None

    def reach(self, address):
        """The host's address for one that the GPU uses."""
        require(self.find_shift(address % ALIAS) == address & ALIAS, ILLEGAL_ADDRESS)
        return address % ALIAS

    @function("cuMemAlloc_v2", "hipMalloc", "pp")
    @function("cuMemAllocManaged", "hipMallocManaged", "pp")
    @function("cuMemHostAlloc", "hipHostMalloc", "pp")
    def allocate(self, place, size):
        self.require_context()
        require(size, INVALID_VALUE)
        self.be_unsafe()
        require(size <= self.capacity - self.count_bytes(), OUT_OF_MEMORY)
        memory = ctypes.create_string_buffer(size + 255)
        self.buffers[address := ctypes.addressof(memory) + 255 & ~255] = size, memory, 0
        write(place, "Q", address)

    def count_bytes(self):
        return sum(size for size, _, _ in self.buffers.values())

    @function("cuMemFree_v2", "hipFree", "p")
    def free(self, address):
        self.be_unsafe()
        require(self.buffers.pop(address, None), INVALID_VALUE)

    @function("cuMemPoolCreate", "hipMemPoolCreate", "pp")
    def create_pool(self, place, properties):
        require(self.has_pools, NOT_SUPPORTED)
        self.be_unsafe()
        require(read(properties, "4i") == (1, 0, 1, self.device or 0), INVALID_VALUE)
        write(place, "Q", next(self.numbers))

    @function("cuMemPoolSetAttribute", "hipMemPoolSetAttribute", "pip")
    def set_threshold(self, pool, attribute, value):
        require(attribute == 4, INVALID_VALUE)

    @function("cuMemAllocFromPoolAsync", "hipMallocFromPoolAsync", "pp")
    def allocate_from_pool(self, place, size):
        self.allocate(place, size)

    @function("cuMemFreeAsync", "hipFreeAsync", "pp")
    def free_in_order(self, address, stream):
        self.be_unsafe()
        self.queue(stream, later(lambda: self.buffers.pop(address)))

    @function("cuMemHostRegister_v2", "hipHostRegister", "ppu")
    def register(self, address, size, flags):
        self.be_unsafe()
        self.require_context()
        for first, (other, _, _) in self.buffers.items():
            require(address + size <= first or first + other <= address, ALREADY_REGISTERED)
        self.buffers[address] = size, None, ALIAS

    @function("cuMemHostUnregister", "hipHostUnregister", "p")
    def unregister(self, address):
        require(address in self.buffers and self.buffers[address][2], NOT_REGISTERED)
        del self.buffers[address]

    @function("cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer", "ppu")
    def get_device_pointer(self, place, address, flags):
        require(self.find_shift(address) is not None and flags == 0, INVALID_VALUE)
        write(place, "Q", address + self.find_shift(address))

    @function("cuPointerGetAttributes", "hipDrvPointerGetAttributes", "uppp")
    def get_memory_type(self, count, attributes, places, address):
        assert (count, *read(attributes, "i")) == (1, 2)
        is_known = self.find_shift(address) is not None
        require(is_known or not self.is_hip, INVALID_VALUE)
        write(*read(places, "Q"), "I", is_known)

    @function("", "hipMemcpyAsync", "pppip")
    def copy_by_kind(self, to, source, size, kind, stream):
        assert kind == 4
        self.copy(to, source, size, stream)

    @function("cuMemcpyAsync", "", "pppp")
    @function("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", "pppp")
    def copy(self, to, source, size, stream):
        self.queue(stream, later(lambda: memmove(to, source, size)))

    @function("cuMemsetD32Async", "hipMemsetD32Async", "pupp")
    def set_words(self, to, value, count, stream, form="I"):
        self.queue(stream, later(lambda: write(self.reach(to), form * count, *[value] * count)))

    @function("cuMemsetD16Async", "hipMemsetD16Async", "phpp")
    def set_halves(self, to, value, count, stream):
        self.set_words(to, value, count, stream, "H")

    @function("cuTensorMapEncodeTiled", "", "piupppppiiii")
    def encode(self, place, kind, rank, address, sizes, strides, box, steps, *modes):
        lists = [read(sizes, f"{rank}Q"), read(strides, f"{rank - 1}Q")]
        lists += [read(box, f"{rank}I"), read(steps, f"{rank}I")]
        require(place % 64 == 0 and all(n % 16 == 0 for n in (address, *lists[1])), INVALID_VALUE)
        write(place, "128s", repr((kind, address, lists, modes)).encode())
        write(place + 10, "B", 0xFF)

    @function("cuTensorMapEncodeIm2col", "", "piupppppuupiiii")
    def encode_im2col(self, place, kind, rank, address, sizes, strides, lower, upper, *rest):
        channels, pixels, steps, *modes = rest
        require(3 <= rank <= 5 and 0 < channels <= 256 and 0 < pixels <= 1024, INVALID_VALUE)
        sizes, strides = read(sizes, f"{rank}Q"), read(strides, f"{rank - 1}Q")
        lower, upper = read(lower, f"{rank - 2}i"), read(upper, f"{rank - 2}i")
        steps, limit = read(steps, f"{rank}I"), {3: 32768, 4: 128, 5: 16}[rank]
        require(place % 64 == 0 and all(n % 16 == 0 for n in (address, *strides)), INVALID_VALUE)
        require(all(-limit <= corner < limit for corner in (*lower, *upper)), INVALID_VALUE)
        require(all(sizes[1 + n] + upper[n] > lower[n] for n in range(rank - 2)), INVALID_VALUE)
        require(all(1 <= step <= 8 for step in steps), INVALID_VALUE)
        fields = kind, address, sizes, strides, lower, upper, channels, pixels, steps, modes
        write(place, "128s", bytes(16) + hashlib.sha512(repr(fields).encode()).digest())
        write(place + 10, "B", 0xFF)

    # Kernels

    @function("cuModuleLoadData", "hipModuleLoadData", "pp")
    def load(self, place, image):
        self.be_unsafe()
        self.handle(place, self.kernels, (self.owner(), None))

    @function("cuModuleGetFunctionCount", "", "pp")
    def count_kernels(self, place, module):
        write(place, "I", len(KERNELS))

    @function("cuModuleEnumerateFunctions", "", "pup")
    def list_kernels(self, places, count, module):
        for number, name in enumerate(list(KERNELS)[:count]):
            self.handle(places + 8 * number, self.kernels, (module, name))

    @function("cuFuncLoad", "", "p")
    def load_listed_kernel(self, kernel):
        self.load_kernel(*self.kernels[kernel])

    def load_kernel(self, module, name):
        if not self.is_hip and (module, name) not in self.loaded:
            self.be_unsafe()
            self.run_until(lambda: not any(self.streams.values()), None)
            self.loaded.add((module, name))

    @function("cuModuleGetFunction", "hipModuleGetFunction", "pps")
    def get_kernel(self, place, module, name):
        require(self.kernels.get(module) == (self.owner(), None), INVALID_HANDLE)
        require(name in KERNELS or re.fullmatch(rb"probe|[a-z]+_\d+", name), NOT_FOUND)
        self.load_kernel(module, name)
        self.handle(place, self.kernels, (self.owner(), name))

    @function("cuFuncSetAttribute", "", "pii")
    def set_attribute(self, kernel, attribute, value):
        if attribute == 14 and value:
            self.large_clusters.add(kernel)

    @function("cuLaunchKernelEx", "", "pppp")
    def launch_clusters(self, config, kernel, parameters, extra):
        *sizes, stream, attributes, count = read(config, "7IQQI")
        given = {
            kind: values
            for kind, _, *values in (read(attributes + 72 * n, "5I") for n in range(count))
        }
        cluster = given.pop(4, [1, 1, 1])
        self.early_starts += given.pop(6, [0])[0]
        assert (given, cluster[1:]) == ({}, [1, 1])
        require(self.count_clusters(kernel, stream, cluster[0]), INVALID_CLUSTER_SIZE)
        self.launch(kernel, *sizes, stream, parameters, extra, cluster=cluster[0])

    @function("cuLaunchKernel", "hipModuleLaunchKernel", "puuuuuuuppp")
    def launch(self, kernel, *rest, cluster=1):
        *sizes, _, stream, parameters, _ = rest
        owner, name = self.kernels.get(kernel, (None, None))
        require(name and owner == self.owner(), INVALID_HANDLE)
        require(all(sizes), INVALID_VALUE)
        self.launches.append((self.device or 0, stream, *sizes))
        self.launched.append(name)
        if name not in KERNELS:
            return
        # Each kernel takes a memref of one dimension, and a word.
        _, data, offset, _, _, word = read(parameters, "6Q")
        start, [value] = read(data, "Q")[0] + 4 * read(offset, "q")[0], read(word, "i")
        work = KERNELS[name](lambda n: self.reach(start + 4 * n), value, sizes[0], cluster)
        self.queue(stream, work)


def later(action):
    action()
    yield from ()


def add(element, value, blocks, cluster):
    for block in range(blocks):
        write(element(block), "i", read(element(block), "i")[0] + value)
    yield from ()


def meet(element, me, blocks, cluster):
    write(element(me), "i", 1)
    yield from range(100)
    write(element(2 + me), "i", *read(element(1 - me), "i"))


def number_clusters(element, value, blocks, cluster):
    write(element(0), f"{blocks}i", *(value + block // cluster for block in range(blocks)))
    yield from ()


KERNELS = {b"add": add, b"meet": meet, b"number_clusters": number_clusters}

"""Stands in for libcuda. Its functions have the C signatures of cuda.h, so arguments are converted as they would be."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_long, c_uint, c_uint64, c_void_p
from types import SimpleNamespace

CONTEXT, STREAM = 0xC0_0000_0000, 0x57_0000_0000
OUT = POINTER(c_void_p)
SIGNATURES = {
    "cuInit": [c_uint],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDevicePrimaryCtxRetain": [OUT, c_int],
    "cuCtxPushCurrent_v2": [c_void_p],
    "cuCtxPopCurrent_v2": [OUT],
    "cuGetErrorString": [c_int, POINTER(c_char_p)],
    "cuModuleLoadData": [OUT, c_void_p],
    "cuModuleGetFunction": [OUT, c_void_p, c_char_p],
    "cuFuncSetAttribute": [c_void_p, c_int, c_int],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, OUT, OUT],
}
FAILED = b"it failed"


class Driver:
    """If kernels is a library for the CPU, a launch runs its function of that name."""

    def __init__(self, target, kernels):
        self.kernels, self.status, self.launches, self.contexts = kernels, 0, 0, []
        self.known = {launch["symbol"]: launch for plan in target["plans"] for launch in plan["launches"]}
        self.functions, self.allowed = {}, {}
        self.stream = SimpleNamespace(cuda_stream=STREAM, synchronize=lambda: None)
        for name, signature in SIGNATURES.items():
            callback = CFUNCTYPE(c_int, *signature)(self.guarded(getattr(self, "_" + name)))
            # A library's functions come with no argument types, so this one must not have any either.
            untyped = ctypes.CDLL(None)._FuncPtr(ctypes.cast(callback, c_void_p).value)
            untyped.callback = callback
            setattr(self, name, untyped)

    @staticmethod
    def guarded(function):
        def call(*args):
            try:
                return function(*args) or 0
            except Exception as error:  # noqa: BLE001
                print(function.__name__, repr(error))
                return 1

        return call

    def _cuInit(self, flags):
        assert flags == 0

    def _cuDeviceGet(self, device, ordinal):
        device[0] = 40 + ordinal

    def _cuDevicePrimaryCtxRetain(self, context, device):
        assert device == 40
        context[0] = CONTEXT

    def _cuCtxPushCurrent_v2(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent_v2(self, context):
        context[0] = self.contexts.pop()

    def _cuGetErrorString(self, status, text):
        text[0] = FAILED

    def _cuModuleLoadData(self, module, image):
        assert self.contexts == [CONTEXT] and (self.kernels or ctypes.string_at(image, 4) == b"\x7fELF")
        module[0] = image

    def _cuModuleGetFunction(self, function, module, symbol):
        assert self.contexts == [CONTEXT] and module
        function[0] = (1 << 40) + len(self.functions)
        self.functions[function[0]] = self.known[symbol.decode()]

    def _cuFuncSetAttribute(self, function, attribute, value):
        assert attribute == 8
        self.allowed[function] = value

    def _cuLaunchKernel(self, function, x, y, z, threads, ty, tz, shared, stream, params, extra):
        launch = self.functions[function]
        assert self.contexts == [CONTEXT] and stream == STREAM and not extra
        assert (y, z, threads, ty, tz) == (1, 1, launch["threads"], 1, 1) and x > 0
        assert launch["scratch"] == shared <= self.allowed.get(function, 0)
        count = len(launch["args"])
        args = [c_uint64.from_address(params[i]).value for i in range(count)]
        assert all(address and address % 64 == 0 for address in args)
        self.launches += 1
        if self.kernels:
            scratch, step = ctypes.create_string_buffer(shared + 128), c_int64.from_address(params[count])
            aligned = c_void_p(-(-ctypes.addressof(scratch) // 128) * 128)
            self.kernels[launch["symbol"]]((c_uint64 * count)(*args), c_long(0), c_long(x), step, aligned)
        return self.status

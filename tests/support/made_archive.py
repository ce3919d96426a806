"""Writes HRR archives from the format's description. It shares nothing with gputape's reader."""

import json
import struct

# Each call's id in the tables 4a, 4b and 12, and its fields.
CALLS = {
    "__hipRegisterFatBinary": ((2, 2, 552), "QQQQ"),
    "hipSetDevice": ((352, 353, 327), "ii"),
    "hipGetLastError": ((118, 119, 109), "i"),
    "hipDeviceSynchronize": ((75, 76, 66), "i"),
    "hipModuleLoadData": ((327, 328, 310), "iQQQQI"),
    "hipModuleUnload": ((338, 339, 316), "iQ"),
    "hipMalloc": ((224, 225, 215), "iQQ"),
    "hipHostMalloc": ((206, 207, 197), "iQQI"),
    "hipHostRegister": ((207, 208, 198), "iQQIQQ"),
    "hipHostGetDevicePointer": ((204, 205, 195), "iQQI"),
    "hipFree": ((99, 100, 90), "iQ"),
    "hipMemcpy": ((275, 276, 259), "iQQQiQQ"),
    "hipMemcpyAsync": ((284, 285, 268), "iQQQiQQQ"),
    "hipMemcpyDtoD": ((286, 287, 270), "iQQQQQ"),
    "hipMemcpy2D": ((276, 277, 260), "iQQQQQQiQQQQ"),
    "hipMemcpyToSymbol": ((301, 302, 285), "iQQQQi"),
    "hipMemsetD32": ((312, 313, 296), "iQiQ"),
    "hipMemsetAsync": ((309, 310, 293), "iQiQQ"),
    "hipModuleLaunchKernel": ((325, 326, 308), ""),
    "hipExtModuleLaunchKernel": ((453, 454, 388), ""),
    "hipStreamCreateWithFlags": ((361, 362, 335), "iQI"),
    "hipStreamSynchronize": ((373, 374, 346), "iQ"),
    "hipStreamWaitEvent": ((375, 376, 348), "iQQI"),
    "hipStreamDestroy": ((363, 364, 337), "iQ"),
    "hipEventCreate": ((85, 86, 76), "iQ"),
    "hipEventRecord": ((90, 91, 81), "iQQ"),
    "hipStreamBeginCapture": ((358, 359, 333), "iQi"),
    "hipStreamEndCapture": ((364, 365, 338), "iQQ"),
    "hipGraphCreate": ((143, 144, 134), "iQI"),
    "hipGraphAddKernelNode": ((133, 134, 124), "iQQQQQ128sBI64sB"),
    "hipGraphAddMemsetNode": ((140, 141, 131), "iQQQQQ128sBI48sB"),
    "hipGraphInstantiateWithFlags": ((169, 170, 160), "iQQQ"),
    "hipGraphLaunch": ((175, 176, 166), "iQQ"),
}
TABLES = ["4a", "4b", "12"]
NO_HASH = (0, 0)
HOST_TO_DEVICE, DEVICE_TO_HOST = 1, 2
HOST = 0x7FFC_0000_1000  # An address in the program's own memory.


def hash_of(content):
    basis, prime = 0xCBF29CE484222325, 0x100000001B3
    low, high = basis, prime
    for byte in content:
        low, high = (low ^ byte) * prime % 2**64, (high ^ byte) * basis % 2**64
    return low, high


def record(event_id, sequence, payload, thread=7):
    return struct.pack("<HQQQI2x", event_id, sequence, 10**9 + 1000 * sequence, thread, 32 + len(payload)) + payload


def trailer(count):
    return record(0xFFFF, count, struct.pack("<Q", count) + b"HEOF")


def pointer(address):
    return struct.pack("<BHQ", 1, 8, address)


def value(layout, *fields, pointers_at=()):
    content = struct.pack(f"<{layout}", *fields)
    offsets = struct.pack(f"<{len(pointers_at) + 1}H", len(pointers_at), *pointers_at) if pointers_at else b""
    return struct.pack("<BH", 3 if pointers_at else 0, len(content)) + content + offsets


def kernel_name(name, code):
    return struct.pack("<H", len(name.encode())) + name.encode() + struct.pack("<2Q", *code)


class Archive:
    """One process's folder."""

    def __init__(self, root, table="4a", pid=100, parent=1):
        self.folder, self.table, self.pid, self.parent = root / f"pid-{pid}", table, pid, parent
        self.events = self.folder / "events.bin"
        self.records = []
        self.folder.mkdir(parents=True)

    def path_of(self, digest, is_code=False):
        name = "{:016x}{:016x}".format(*digest)
        return self.folder / (f"code_objects/{name}.hsaco" if is_code else f"blobs/{name[:2]}/{name}.blob")

    def store(self, content, is_code=False):
        digest = hash_of(content)
        self.path_of(digest, is_code).parent.mkdir(parents=True, exist_ok=True)
        self.path_of(digest, is_code).write_bytes(content)
        return digest

    def add(self, name, payload, thread=7):
        self.records.append(record(CALLS[name][0][TABLES.index(self.table)], len(self.records), payload, thread))

    def call(self, name, *fields, tail=b"", thread=7):
        self.add(name, struct.pack(f"<{CALLS[name][1]}", 0, *fields) + tail, thread)

    def upload(self, address, content):
        self.call("hipMemcpy", address, HOST, len(content), HOST_TO_DEVICE, *self.store(content))

    def expect(self, address, content):
        self.call("hipMemcpy", HOST, address, len(content), DEVICE_TO_HOST, *self.store(content))

    def launch(self, name, *arguments, code=NO_HASH, grid=1, stream=0, snapshots=(), how="hipModuleLaunchKernel"):
        sizes = struct.pack("<7I2H", grid, 1, 1, 64, 1, 1, 0, len(arguments), len(snapshots))
        payload = struct.pack("<Q", stream) + kernel_name(name, code) + sizes + b"".join(arguments)
        if self.table == "12":
            payload += struct.pack("<2I", 0, 0)
            for base, offset, content in snapshots:
                payload += struct.pack("<5QB", base, offset, len(content), *self.store(content), 0)
        self.add(how, payload)

    def header(self):
        return b"EHRR" + struct.pack("<2H", 12 if self.table == "12" else 4, 0)

    def close(self, ending=None):
        """`ending` takes the place of the trailer."""
        self.events.write_bytes(
            self.header() + b"".join(self.records) + (trailer(len(self.records)) if ending is None else ending)
        )
        facts = {"pid": self.pid, "parent_pid": self.parent, "complete": ending is None, "metadata": {"a": [1]}}
        (self.folder / "manifest.json").write_text(json.dumps(facts, indent=2))
        return self.folder

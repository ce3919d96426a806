"""nccl_elastic.py LIBRARY RANK: rank 2 of three is dropped, and a new one joins in its place."""

import ctypes
import struct
import sys
from ctypes import byref, c_size_t, c_void_p

FLOAT32 = 7
# What ncclCommGetUniqueId gives for `shrunk`, worked out with the hash in NCCL 2.30's own header.
GROW_ID = struct.pack("<Q120x", 0x9449DF59E7413F38)


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


def broadcast(count, communicator):
    assert nccl.ncclBroadcast(None, None, c_size_t(count), FLOAT32, 0, communicator, None) == 0


nccl, rank = ctypes.CDLL(sys.argv[1]), int(sys.argv[2])
whole, part, shrunk, grown = c_void_p(), c_void_p(), c_void_p(), c_void_p()
if rank < 2:
    assert nccl.ncclCommInitRank(byref(whole), 3, UniqueId(b"shared"), rank) == 0
    assert nccl.ncclCommSplit(whole, 5, rank, byref(part), None) == 0
    for _ in range(2):
        assert nccl.ncclCommShrink(part, byref(ctypes.c_int(2)), 1, byref(shrunk), None, 0) == 0
        broadcast(1, shrunk)
assert nccl.ncclCommGrow(shrunk, 3, None if rank == 1 else GROW_ID, -1 if shrunk else rank, byref(grown), None) == 0
broadcast(100, grown)
assert nccl.ncclPutSignal(None, c_size_t(10), FLOAT32, 0, None, c_size_t(0), 0, 0, 0, grown, None) == 0
assert nccl.ncclSignal(0, 0, 0, 0, grown, None) == 0

"""nccl_rank.py LIBRARY RANK: one of two ranks, with the library loaded privately as PyTorch may."""

import ctypes
import sys

FLOAT32, BFLOAT16 = 7, 9
IN_PROGRESS = 7


class UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 128),)


def all_reduce(count, datatype, communicator):
    return nccl.ncclAllReduce(None, None, ctypes.c_size_t(count), datatype, 0, communicator, None)


nccl, rank = ctypes.CDLL(sys.argv[1]), int(sys.argv[2])
whole, part, late, state = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
assert nccl.ncclCommInitRank(ctypes.byref(whole), 2, UniqueId(b"shared"), rank) == 0
assert nccl.ncclCommSplit(whole, 0, rank, ctypes.byref(part), None) == 0
assert [all_reduce(1000, FLOAT32, whole), all_reduce(10, BFLOAT16, part), all_reduce(1000, FLOAT32, whole)] == [0] * 3
assert nccl.ncclCommSplit(whole, 0, rank, ctypes.byref(late), b"does not block") == IN_PROGRESS
assert nccl.ncclCommGetAsyncError(whole, ctypes.byref(state)) == 0
assert all_reduce(1, FLOAT32, late) == IN_PROGRESS
assert all_reduce(1, FLOAT32, None) != 0
assert nccl.ncclCommDestroy(late) == nccl.ncclCommDestroy(part) == nccl.ncclCommDestroy(whole) == 0

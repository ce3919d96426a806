"""launcher.py LIBRARY [overrun]: launches from the places that test_stacks.py finds by their comments."""

import ctypes
import sys
import threading

library = ctypes.CDLL(sys.argv[1])


class Model:
    def step(self):
        for _ in range(3):
            assert library.launch_once(1) == 0  # in a method


def batches():
    for _ in range(2):
        yield library.launch_once(1)  # in a generator


def work():
    for _ in range(20):
        library.launch_once(1)  # in a thread
        sum(len(str(number)) for number in range(2000))


def descend(depth):
    if depth:
        return descend(depth - 1)
    return library.launch_once(1)  # at the bottom


assert library.prepare() == 0
Model().step()
if "overrun" in sys.argv:
    library.launch_once(6)  # too far
    sys.exit()
assert list(batches()) == [0, 0]
threads = [threading.Thread(target=work) for _ in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
assert descend(300) == 0
assert library.launch_without_python() == 0

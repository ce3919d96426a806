"""tracebacks.py LIBRARY: launches until the calls are specialised, and prints where the interpreter says each was."""

import asyncio
import ctypes
import json
import sys
import threading
import traceback

library = ctypes.CDLL(sys.argv[1])
stacks = []


def here():
    return [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_stack()[-2::-1]]


def launch():
    stacks.append((library.launch_once(1), here())[1])


class Layer:
    def __init__(self):
        launch()

    @property
    def weight(self):
        return sorted(
            [launch() for _ in range(1)],
            key=lambda _: launch(),
        )


async def step():
    try:
        return Layer().weight[1]
    except IndexError:
        launch()


async def train():
    for _ in range(25):
        await step()


assert library.prepare() == 0
asyncio.run(train())
thread = threading.Thread(target=asyncio.run, args=(train(),))
thread.start()
thread.join()
print(json.dumps(stacks))

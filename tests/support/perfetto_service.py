"""A double of Perfetto's system service, for one producer, after protos/perfetto/ipc and the shared memory ABI."""

import mmap
import os
import socket
import struct

from imported import message

METHODS = ["InitializeConnection", "GetAsyncCommand", "RegisterDataSource", "RegisterTraceWriter", "CommitData"]
INSTANCE, BUFFER, COMMANDS = 5, 3, 3


def take_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return value, at


def fields(data):
    """The last of each field; only numbers and bytes."""
    found, at = {}, 0
    while at < len(data):
        tag, at = take_varint(data, at)
        value, at = take_varint(data, at)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        found[tag >> 3] = value
    return found


def frame(request, *content):
    body = message((2, request), *content)
    return struct.pack("<I", len(body)) + body


def bound():
    methods = [(3, message((1, number), (2, name))) for number, name in enumerate(METHODS, 1)]
    return frame(1, (4, message((1, 1), (2, 1), *methods)))


def reply(request):
    return frame(request, (6, message((1, 1))))


def command(number, *content):
    return frame(COMMANDS, (6, message((1, 1), (2, 1), (3, message((number, message(*content)))))))


def setup(page_kb):
    return command(3, (1, page_kb))


def start(instance=INSTANCE, buffer=BUFFER):
    return command(1, (1, instance), (2, message((2, buffer))))


def stop(instance):
    return command(2, (1, instance))


def flush(request):
    return command(5, (2, request))


def transcript(page_kb=4, commands=b""):
    """All that the service says in one session."""
    return bound() + reply(2) + reply(4) + setup(page_kb) + start() + commands + b"".join(map(reply, range(5, 16)))


class Service:
    def __init__(self, commands=b"", page_kb=4):
        self.commands, self.page_kb = commands, page_kb
        self.packets, self.flushed, self.chunks, self.continues = [], [], 0, False

    def take_chunk(self, page):
        layout, _, chunk, writer, packets = struct.unpack_from("<3I2H", page)
        assert (layout, chunk, writer, bool(packets & 1 << 10)) == (1 << 28 | 3, self.chunks, 1, self.continues)
        at = 16
        for index in range(packets & 1023):
            size, at = take_varint(page, at)
            assert at + size <= len(page)
            before = self.packets.pop() if index == 0 and self.continues else b""
            self.packets.append(before + page[at : at + size])
            at += size
        self.chunks, self.continues = self.chunks + 1, bool(packets & 1 << 11)
        page[:4] = bytes(4)

    def serve(self, listener):
        with listener.accept()[0] as peer, open(os.memfd_create("shared"), "r+b") as memory:
            memory.truncate(self.page_kb << 10)
            page = mmap.mmap(memory.fileno(), 0)
            while size := peer.recv(4, socket.MSG_WAITALL):
                request = fields(peer.recv(struct.unpack("<I", size)[0], socket.MSG_WAITALL))
                if 3 in request:
                    peer.sendall(bound())
                    continue
                method, arguments = METHODS[fields(request[5])[2] - 1], fields(fields(request[5])[3])
                if method == "RegisterDataSource":
                    socket.send_fds(peer, [setup(self.page_kb) + start()], [memory.fileno()])
                if method == "RegisterTraceWriter":
                    peer.sendall(self.commands)
                if method == "CommitData" and 1 in arguments:
                    assert fields(arguments[1]) == {1: 0, 2: 0, 3: BUFFER}
                    self.take_chunk(page)
                if method == "CommitData" and 3 in arguments:
                    self.flushed.append(arguments[3])
                if method != "GetAsyncCommand":
                    peer.sendall(reply(request[2]))

    def trace(self):
        return b"".join(message((1, packet + message((10, 2)))) for packet in self.packets)

"""Made-up XPlane files, laid out as XLA writes them: a plane's names follow its events."""

from imported import message


class Ref(str):
    """A text that is kept once, as the name of a statistic."""


class Plane:
    def __init__(self, name, **stats):
        self.name, self.lines, self.types, self.stat_ids = name, [], {}, {}
        self.stats = self.packed(6, stats)

    def stat_id(self, name):
        return self.stat_ids.setdefault(name, len(self.stat_ids) + 1)

    def packed(self, number, stats):
        forms = {float: 2, int: 4, str: 5, bytes: 6}
        values = [(7, self.stat_id(v)) if isinstance(v, Ref) else (forms[type(v)], v) for v in stats.values()]
        return [(number, message((1, self.stat_id(key)), value)) for key, value in zip(stats, values, strict=True)]

    def declare(self, name, shown="", **stats):
        return self.types.setdefault(name, (len(self.types) + 1, shown, self.packed(5, stats)))[0]

    def event(self, name, offset_ps, length_ps, /, **stats):
        return message((1, self.declare(name)), (2, offset_ps), (3, length_ps), *self.packed(4, stats))

    def line(self, number, name, *events, start_ns=1000):
        self.lines.append((3, message((1, number), (2, name), (3, start_ns), *((4, event) for event in events))))
        return self

    def __bytes__(self):
        types = [
            (4, message((1, number), (2, message((1, number), (2, name), (4, shown), *stats))))
            for name, (number, shown, stats) in self.types.items()
        ]
        names = [(5, message((1, n), (2, message((1, n), (2, name))))) for name, n in self.stat_ids.items()]
        return message((2, self.name), *self.lines, *types, *names, *self.stats)


def space(*planes, errors=(), warnings=()):
    fields = [(1, bytes(plane)) for plane in planes] + [(2, text) for text in errors]
    return message(*fields, *((3, text) for text in warnings), (4, "node7"))

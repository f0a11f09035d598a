"""Reads bytes, varints and sized bytes, and refuses what is cut. It is part of reader.py."""


class Refused(Exception):
    pass


def need(condition, what):
    if not condition:
        raise Refused(what)


class Cursor:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, count):
        need(self.at + count <= len(self.data), "cut short")
        self.at += count
        return self.data[self.at - count : self.at]

    def number(self, size):
        return int.from_bytes(self.take(size), "little")

    def varint(self):
        value = 0
        for shift in range(0, 64, 7):
            byte = self.number(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                need((byte or not shift) and value < 1 << 64, "a bad varint")
                return value
        raise Refused("a bad varint")

    def sized(self):
        return self.take(self.varint())


def cut(total, length):
    return [min(length, total - at) for at in range(0, total, length)]

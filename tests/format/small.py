"""The entropy stage of the small level, from docs/format.md. It is part of reader.py."""

from collections.abc import Callable
from typing import Protocol


class Bytes(Protocol):
    def take(self, count: int) -> bytes: ...
    def number(self, size: int) -> int: ...
    def varint(self) -> int: ...
    def sized(self) -> bytes: ...


Need = Callable[[object, str], None]


class Stage:
    """Reads one block from `data`, and notes in `seen` each form that it meets."""

    def __init__(self, data: Bytes, need: Need, seen: list[str]) -> None:
        self.data, self.need, self.seen = data, need, seen

    def block(self, length: int, size: int, unfilter: Callable[[bytes], bytes]) -> bytes:
        form = self.data.number(1)
        self.need(form < 3, f"a small block of form {form}")
        self.seen.append(f"small {form}")
        if form == 0:
            return self.coded(length)
        if form == 1:
            return unfilter(self.data.take(size - 1))
        total, parts = self.data.varint(), b""
        self.need(total < length, "a filter's block that is no shorter")
        while len(parts) < total:
            part = self.data.varint()
            self.need(0 < part <= total - len(parts), "a part's length")
            parts += self.coded(part)
        return unfilter(parts)

    def coded(self, length: int) -> bytes:
        count, literal_count = self.data.varint(), self.data.varint()
        self.need(literal_count + 4 * count <= length, "too many literals or sequences")
        literals = self.array(literal_count)
        symbols = [self.array(count) for _ in range(3)]
        extra = Bits(self, self.data.sized() if count else b"")
        out, recent, used = bytearray(), list(range(1, 17)), 0
        for count_symbol, length_symbol, offset_symbol in zip(*symbols, strict=True):
            run, match = extra.number(count_symbol), extra.number(length_symbol) + 4
            if offset_symbol < 16:
                offset = recent.pop(offset_symbol)
            else:
                offset = extra.number(offset_symbol - 16)
            recent = [offset, *recent[:15]]
            out += literals[used : used + run]
            used += run
            self.need(0 < offset <= len(out) <= length - match, "a bad match")
            out += (out[-offset:] * (match // offset + 1))[:match]
        extra.end()
        out += literals[used:]
        self.need(used <= len(literals) and len(out) == length, "a coded form's length")
        return bytes(out)

    def array(self, count: int) -> bytes:
        if not count:
            return b""
        form = self.data.number(1)
        self.need(form < 4, f"an array of form {form}")
        self.seen.append(f"array {form}")
        if form < 2:
            return self.data.take(1) * count if form else self.data.take(count)
        code = self.code()
        lanes = [Bits(self, self.data.sized()) for _ in range(1 if form == 2 else 6)]
        symbols = bytes(lanes[at % len(lanes)].symbol(code) for at in range(count))
        for lane in lanes:
            lane.end()
        return symbols

    def code(self) -> dict[tuple[int, int], int]:
        """Each symbol, by its codeword's length and value."""
        bits, symbol, length = Bits(self, None), -1, 4
        lengths: dict[int, int] = {}
        while (total := sum(2.0**-length for length in lengths.values())) < 1:
            symbol += bits.gamma()
            for _ in range(bits.gamma()):
                step = bits.gamma() - 1
                length += step >> 1 ^ -(step & 1)
                self.need(symbol < 256 and 1 <= length <= 11, "a bad description")
                lengths[symbol], symbol = length, symbol + 1
        self.need(total == 1, "too many codewords")
        code, value, last = {}, -1, 0
        for length, symbol in sorted((length, symbol) for symbol, length in lengths.items()):
            value, last = value + 1 << length - last, length
            code[length, value] = symbol
        return code


class Bits:
    """The bits of `data`, or with `None` those of the block's next bytes."""

    def __init__(self, stage: Stage, data: bytes | None) -> None:
        self.stage, self.left = stage, None if data is None else iter(data)
        self.byte = self.unread = 0

    def take(self, count: int) -> int:
        value = 0
        for _ in range(count):
            if not self.unread:
                byte = self.stage.data.number(1) if self.left is None else next(self.left, -1)
                self.stage.need(byte >= 0, "too few bits")
                self.byte, self.unread = byte, 8
            self.unread -= 1
            value = 2 * value + (self.byte >> self.unread & 1)
        return value

    def end(self) -> None:
        self.stage.need(not list(self.left or []), "bytes of bits left over")

    def gamma(self) -> int:
        zeros = 0
        while not self.take(1):
            zeros += 1
        return 1 << zeros | self.take(zeros)

    def number(self, symbol: int) -> int:
        self.stage.need(symbol < 88, "a symbol of no number")
        count = symbol // 4 - 1
        return symbol if symbol < 8 else (4 + symbol % 4) << count | self.take(count)

    def symbol(self, code: dict[tuple[int, int], int]) -> int:
        length = value = 0
        while (length, value) not in code:
            length, value = length + 1, 2 * value + self.take(1)
        return code[length, value]

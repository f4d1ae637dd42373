"""Just enough of H.264's syntax (ITU-T H.264, 7.3) to notice that a packet was lost."""

import re
from contextlib import suppress

_START_CODE = re.compile(b"\0\0\1(?=.)", re.DOTALL)
_SLICE, _KEYFRAME_SLICE, _SEQUENCE_HEADER = 1, 5, 7
_PLAIN_PROFILES = 66, 77, 88  # baseline, main and extended have a shorter sequence header


def units_of(packet: bytes) -> list[memoryview]:
    """The packet from each of its NAL units onward. H.265 marks them in the same way."""
    return [memoryview(packet)[code.end() :] for code in _START_CODE.finditer(packet)]


class FrameNumbers:
    """Each picture carries a count of the reference pictures since the last keyframe."""

    def __init__(self) -> None:
        self._bits = 0  # of that count, once a sequence header has come
        self._next: int | None = None

    def follows(self, packet: bytes) -> bool:
        """False if a picture that later ones refer to is missing before this packet."""
        with suppress(ValueError):  # a header that ends early
            for unit in units_of(packet):
                kind, is_reference = unit[0] & 31, unit[0] >= 32
                if kind == _SEQUENCE_HEADER:
                    self._bits = _frame_number_bits(_Bits(unit[1:1024]))
                elif kind in (_SLICE, _KEYFRAME_SLICE) and self._bits:
                    header = _Bits(unit[1:32])
                    header.skip_numbers(3)  # its first macroblock, its type, its parameter set
                    number, expected = header.take(self._bits), self._next
                    self._next = (number + is_reference) % (1 << self._bits)
                    return kind == _KEYFRAME_SLICE or expected in (None, number)
        return False


class _Bits:
    def __init__(self, data: memoryview) -> None:
        unescaped = bytes(data).replace(b"\0\0\3", b"\0\0")
        self._left = f"{int.from_bytes(unescaped, 'big'):0{8 * len(unescaped)}b}"

    def take(self, count: int) -> int:
        taken, self._left = self._left[:count], self._left[count:]
        return int(taken, 2)

    def number(self) -> int:
        """An exponential Golomb code."""
        return self.take(2 * self._left.index("1") + 1) - 1

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()


def _frame_number_bits(header: _Bits) -> int:
    profile = header.take(24) >> 16
    header.skip_numbers(1)  # its ID
    if profile not in _PLAIN_PROFILES:
        is_444 = header.number() == 3
        if is_444:
            header.take(1)
        header.skip_numbers(2)  # the bit depths
        has_scaling_lists = header.take(2) & 1
        for index in range((12 if is_444 else 8) * has_scaling_lists):
            scale = 8 * header.take(1)  # 0 if this list is absent, or has ended
            for _ in range(16 if index < 6 else 64):
                code = header.number() if scale else 0
                scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
    return min(header.number() + 4, 16)

"""The whole packets of some kinds in a .tlog, found a block at a time.

pymavlink's own parser takes 20 µs for every packet, wanted or not. Only its message layouts are used here.
"""

from collections import namedtuple
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, repeat
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pymavlink.dialects.v20 import ardupilotmega as dialect

from edge.arrays import Bytes, Ints, Mask
from edge.telemetry.blocks import blocks

STAMP_BYTES = 8  # before each packet: the ground station's clock in microseconds, big-endian
V1_START, V1_HEADER, V2_START, V2_HEADER = 0xFE, 6, 0xFD, 10
LONGEST_PACKET = V2_HEADER + 255 + 2
FUTURE_BYTES = 32  # that a newer sender may have added to a message

Packet: TypeAlias = tuple[float, str, int, int, Any]
"""The station's time, the kind, the system, the component and the message."""


def packets(path: Path, kinds: Sequence[str]) -> Iterator[Packet]:
    """In file order. Each is made only when it is asked for, which spares the garbage collector."""
    return chain.from_iterable(_block_packets(data, kinds) for data in _overlapping_blocks(path))


def _overlapping_blocks(path: Path) -> Iterator[Bytes]:
    rest = bytes(STAMP_BYTES)
    for block in chain(blocks(path), [bytes(LONGEST_PACKET)]):
        data = rest + block
        rest = data[-(STAMP_BYTES + LONGEST_PACKET) :]
        yield np.frombuffer(data, np.uint8)


def _block_packets(data: Bytes, kinds: Sequence[str]) -> Iterator[Packet]:
    """Any start byte may begin one, so damage costs only the packets that it touches."""
    searched = data[STAMP_BYTES:-LONGEST_PACKET]
    starts = np.flatnonzero((searched == V1_START) | (searched == V2_START)) + STAMP_BYTES
    if not len(starts):
        return iter(())
    head = sliding_window_view(data, V2_HEADER)[starts].astype(np.int32)
    v2, length = head[:, 0] == V2_START, head[:, 1]
    number = np.where(v2, head[:, 7] | head[:, 8] << 8 | head[:, 9] << 16, head[:, 5])
    sender = np.where(v2[:, None], head[:, 5:7], head[:, 3:5])
    payload_at = starts + np.where(v2, V2_HEADER, V1_HEADER)
    kind_at, by_kind = np.full(len(starts), -1), list[Iterator[Packet]]()
    for kind in kinds:
        message, layout, record = _layout(kind)
        own = np.flatnonzero(
            (number == message.id) & (length > 0) & (length <= layout.itemsize + FUTURE_BYTES)
        )
        own = own[_intact(data, starts[own] + 1, payload_at[own] + length[own], message.crc_extra)]
        payloads = sliding_window_view(data, layout.itemsize)[payload_at[own]]
        payloads *= np.arange(layout.itemsize) < length[own, None]  # MAVLink 2 leaves off trailing zeros
        fields = payloads.view(layout)[:, 0]
        stamps = sliding_window_view(data, STAMP_BYTES)[starts[own] - STAMP_BYTES].view(">u8")[:, 0] / 1e6
        with np.errstate(invalid="ignore"):
            values = zip(*[fields[name].tolist() for name in record._fields], strict=True)
        kind_at[own] = len(by_kind)
        systems, components = sender[own].T.tolist()
        by_kind.append(zip(stamps.tolist(), repeat(kind), systems, components, map(record._make, values)))
    return map(next, [by_kind[n] for n in kind_at[kind_at >= 0].tolist()])


@cache
def _layout(kind: str) -> tuple[Any, np.dtype[Any], Any]:
    message = getattr(dialect, f"MAVLink_{kind.lower()}_message")
    types = dict(zip(message.fieldnames, message.fieldtypes, strict=True))
    fields = [
        (
            name,
            np.dtype(types[name].removesuffix("_t").replace("float", "float32")),
            (count,) if count else (),
        )
        for name, count in zip(message.ordered_fieldnames, message.array_lengths, strict=True)
    ]
    return message, np.dtype(fields).newbyteorder("<"), namedtuple(kind, message.ordered_fieldnames)


@cache
def _crc_steps() -> NDArray[np.uint16]:
    """CRC-16/MCRF4XX, a byte at a time."""
    steps = np.arange(256, dtype=np.uint16)
    for _ in range(8):
        steps = (steps >> 1) ^ (steps & 1) * np.uint16(0x8408)
    return steps


def _intact(data: Bytes, starts: Ints, ends: Ints, extra: int) -> Mask:
    steps, crc = _crc_steps(), np.full(len(starts), 0xFFFF, np.uint16)
    lengths = ends - starts
    for n in range(lengths.max(initial=0)):
        crc = np.where(n < lengths, (crc >> 8) ^ steps[(crc ^ data[starts + n]) & 0xFF], crc)
    crc = (crc >> 8) ^ steps[(crc ^ extra) & 0xFF]
    intact: Mask = crc == data[ends] | data[ends + 1].astype(np.uint16) << 8
    return intact

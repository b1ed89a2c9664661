"""Splitting fetched record batches with a kernel.

kafka-python does it in Python, which takes longer than learning the events does. It still reads
whatever is unusual: the rest of a fetch from its first transaction, header or damaged batch on.
"""

import copy
from collections.abc import Iterator
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any

import msgspec
import numpy as np
from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import Fetcher

from stream_rec.kernels.jit import inner, kernel

LOG_APPEND_TIME = 1


class Record(msgspec.Struct, gc=False):
    """The fields of kafka-python's `ConsumerRecord` that a learner reads."""

    partition: int
    offset: int
    timestamp: int
    timestamp_type: int
    key: bytes | None
    value: bytes | None
    headers: tuple = ()


def speed_up(consumer: KafkaConsumer) -> None:
    consumer._fetcher.PartitionRecords = _PartitionRecords


class _PartitionRecords(Fetcher.PartitionRecords):
    def _unpack_records(self, tp: TopicPartition, records: Any, *deserializers: Any) -> Iterator:
        batches = iter(records.next_batch, None)
        for batch in batches:
            if (split := _split(tp.partition, batch)) is None:
                rest = SimpleNamespace(next_batch=partial(next, chain([batch], batches), None))
                yield from super()._unpack_records(tp, rest, *deserializers)
                return
            self.leader_epoch = batch.leader_epoch
            for record in split:
                self.next_fetch_offset = record.offset + 1
                yield record
            self.next_fetch_offset = batch.next_offset
        self.drain()


def _split(partition: int, batch: Any) -> list[Record] | None:
    if batch.magic != 2 or batch.is_transactional or batch.is_control_batch:
        return None
    if not batch.validate_crc():
        return None
    opened = iter(copy.copy(batch))  # which decompresses it
    data, fields = bytes(opened._buffer), np.empty((batch.records_count, 6), np.int64)
    if not _find_fields(np.frombuffer(data, np.uint8), opened._pos, fields):
        return None
    first, kind = batch.base_offset, batch.timestamp_type
    time, pace = (batch.max_timestamp, 0) if kind == LOG_APPEND_TIME else (batch.first_timestamp, 1)
    return [
        Record(
            partition,
            first + offset,
            time + pace * later,
            kind,
            data[key : key + key_size] if key_size >= 0 else None,
            data[value : value + value_size] if value_size >= 0 else None,
        )
        for later, offset, key, key_size, value, value_size in fields.tolist()
    ]


@kernel
def _find_fields(data: np.ndarray, at: int, fields: np.ndarray) -> bool:
    """For each record: its time and offset as deltas, and where its key and its value lie."""
    for row in fields:
        length, at = _varint(data, at)
        end = at + length
        row[0], at = _varint(data, at + 1)  # after a byte of attributes
        row[1], at = _varint(data, at)
        for column in (2, 4):
            size, at = _varint(data, at)
            row[column], row[column + 1] = at, size
            at += min(max(size, 0), len(data))
        headers, at = _varint(data, at)
        if headers or at != end:
            return False
    return at == len(data)


@inner
def _varint(data: np.ndarray, at: int) -> tuple[int, int]:
    """A zigzag number of seven bits a byte, and the place after it."""
    bits = shift = 0
    while at < len(data) and data[at] & 0x80 and shift < 56:
        bits |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    if at < len(data):
        bits |= (data[at] & 0x7F) << shift
    return (bits >> 1) ^ -(bits & 1), at + 1

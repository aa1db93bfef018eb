"""Estimates a Parquet file's unpacked size, without expanding its repeated values."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

# The approximate memory overhead of a row and of a value. A few bytes can encode billions of either.
ROW_BYTES, VALUE_BYTES = 256, 32
# Measuring costs as much as reading, so only columns that are small on disk are measured.
_MEASURED_BYTES = 2**24
_BATCH_ROWS = 2**16


def unpacks_to_over(limit: int, binary: BinaryIO, metadata: Any) -> bool:
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [[group.column(index) for group in groups] for index in range(metadata.num_columns)]
    size = ROW_BYTES * sum(group.num_rows for group in groups)
    for index, column in enumerate(chunks):
        each = VALUE_BYTES + max(metadata.schema.column(index).length, 0)
        size += sum(chunk.total_uncompressed_size + each * chunk.num_values for chunk in column)
    if size > limit:
        return True
    for column in filter(_may_repeat_text, chunks):
        # No text is longer than its chunk, and most files are within the limit even by that measure.
        most = sum(chunk.total_uncompressed_size * chunk.num_values for chunk in column)
        if most * len(chunks) <= limit:
            continue
        size -= sum(chunk.total_uncompressed_size for chunk in column)
        for length in _text_lengths(binary, metadata, column):
            if (size := size + length) > limit:
                return True
    return False


def _may_repeat_text(column: list[Any]) -> bool:
    is_small = sum(chunk.total_compressed_size for chunk in column) <= _MEASURED_BYTES
    return bool(column) and column[0].physical_type == "BYTE_ARRAY" and is_small


def _text_lengths(binary: BinaryIO, metadata: Any, column: list[Any]) -> Iterator[int]:
    """Yields the bytes of text in each batch."""
    path, rows = column[0].path_in_schema, _BATCH_ROWS
    # pyarrow cannot keep these encodings packed, so they are read in batches that are sure to be small.
    is_delta = any(name.startswith("DELTA") for chunk in column for name in chunk.encodings)
    if is_delta:
        rows = max(1, _MEASURED_BYTES // max(1, *(chunk.total_uncompressed_size for chunk in column)))
    file = pq.ParquetFile(binary, metadata=metadata, read_dictionary=None if is_delta else [path])
    for group in range(metadata.num_row_groups):
        # Damage is reported later, if the reader gets that far.
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError):
            for batch in file.iter_batches(rows, [group], [path], use_threads=False):
                yield sum(map(_bytes_in, batch.columns))


def _bytes_in(array: Any) -> int:
    if isinstance(array, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if isinstance(array, pa.ExtensionArray):
        return _bytes_in(array.storage)
    if isinstance(array, pa.StructArray):
        return sum(map(_bytes_in, array.flatten()))
    return _bytes_in(array.values) if pa.types.is_nested(array.type) else int(array.nbytes)

"""The row that holds what a quiet pass may recall. Nodes' tags repeat, so it is compressed."""

import zlib
from base64 import b64decode, b64encode

import msgspec

from hpc_warden.model import Target
from hpc_warden.model.recall import Recalled
from hpc_warden.store.rows import Key, Row

NAME = "recalled"
# Every pass reads the row. Past this it would cost more than it saves, and an item holds only 400 KB.
_MOST_BYTES = 256 * 1024


def key_of(target: Target) -> Key:
    return target.key, NAME


def row_of(target: Target, recalled: Recalled) -> Row | None:
    packed = b64encode(zlib.compress(msgspec.json.encode(recalled)))
    return Row(key_of(target), msgspec.json.encode(packed.decode()).decode()) if len(packed) <= _MOST_BYTES else None


def in_row(row: Row) -> Recalled | None:
    """None if another release gave it another shape."""
    try:
        return msgspec.json.decode(zlib.decompress(b64decode(msgspec.json.decode(row.body))), type=Recalled)
    except msgspec.ValidationError:
        return None

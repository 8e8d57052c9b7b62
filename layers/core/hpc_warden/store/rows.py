"""The little that the store asks of a database, and DynamoDB's answer to it."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from botocore.exceptions import ClientError
from msgspec import Struct, field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Rejected, code_of
from hpc_warden.aws.operations import Listing, Nothing, Operation, Pascal, chunks

Key = tuple[str, str]
FORMAT = 2
MOST_READ_AT_ONCE = 100
# A transaction holds 4 MB, and a row up to 400 KB.
MOST_SWAPPED_AT_ONCE = 10
# The outbox's lanes, the most pressing first. All wait in the first one's partition of the index, so that one query
# finds what is due and reads nothing else. The tenths of a row's `due` say which lane it is in.
LANES = FAILURES_LANE, CHANGES_LANE, DRIFT_LANE = "failures", "changes", "drift"


class Row(Struct, frozen=True):
    key: Key
    body: str
    revision: int = 1
    expires: float | None = None
    outbox: str = ""
    """The lane of the outbox that it waits in, from `due` on."""
    due: float = 0
    format: int = FORMAT


class Rows(Protocol):
    def get(self, key: Key) -> Row | None: ...

    def swap(self, row: Row) -> bool:
        """Writes the row only if the stored one is the revision before it, or absent for revision 1."""

    def write(self, rows: Sequence[Row] = (), delete: Sequence[Key] = ()) -> None: ...

    def query(self, partition: str, start: str = "") -> Iterator[Row]:
        """A partition's rows in order, from `start` on."""

    def prefixed(self, partition: str, prefix: str) -> Iterator[Row]:
        """A partition's rows whose sort key has the prefix."""

    def scan(self, *prefixes: str, start: str = "") -> Iterator[Row]:
        """Rows of every partition whose sort key has one of the prefixes, from `start` on."""


# DynamoDB's attribute names are ours, and not in its model.
Item = dict[str, Any]


class _Got(Pascal):
    item: Item | None = None


class _Written(Pascal):
    unprocessed_items: dict[str, Any] = field(default_factory=dict)


class _GotMany(Pascal):
    responses: dict[str, Any] = field(default_factory=dict)
    unprocessed_keys: dict[str, Any] = field(default_factory=dict)


_GET_MANY = Operation("dynamodb", "BatchGetItem", _GotMany)
_GET = Operation("dynamodb", "GetItem", _Got)
_PUT = Operation("dynamodb", "PutItem", Nothing)
_PUT_ALL = Operation("dynamodb", "TransactWriteItems", Nothing)
_WRITE = Operation("dynamodb", "BatchWriteItem", _Written)
_QUERY = Listing("dynamodb", "Query", "Items", Item)
_SCAN = Listing("dynamodb", "Scan", "Items", Item)


class Table:
    def __init__(self, aws: Aws, name: str, *, lanes_apart: bool = False) -> None:
        """`lanes_apart` writes each lane to a partition of its own, as the first release does."""
        self._aws, self._name, self._lanes_apart = aws, name, lanes_apart

    def get(self, key: Key) -> Row | None:
        item = self._aws.call(_GET, TableName=self._name, Key=_key(key), ConsistentRead=True).item
        return _row(item) if item else None

    def get_many(self, keys: Sequence[Key]) -> list[Row]:
        """Those that exist, in the order asked for. No key may be there twice."""
        found: dict[Key, Row] = {}
        for some in chunks(keys, MOST_READ_AT_ONCE):
            left: Any = {self._name: {"Keys": list(map(_key, some)), "ConsistentRead": True}}
            for _ in self._attempts("reads"):
                reply = self._aws.call(_GET_MANY, RequestItems=left)
                found |= {row.key: row for row in map(_row, reply.responses.get(self._name, ()))}
                if not (left := reply.unprocessed_keys):
                    break
        return [found[key] for key in keys if key in found]

    def _attempts(self, what: str) -> Iterator[int]:
        """For a batch, of which DynamoDB may leave a part undone."""
        for attempt in range(8):
            yield attempt
            time.sleep(0.05 * 2**attempt)
        raise Rejected(f"{self._name} is throttling {what}")

    def swap(self, row: Row) -> bool:
        try:
            self._aws.call(_PUT, **self._conditional(row))
        except ClientError as error:
            # A row that is in a transaction is being changed by someone else too.
            if code_of(error) not in ("ConditionalCheckFailedException", "TransactionConflictException"):
                raise
            return False
        return True

    def swap_all(self, rows: Sequence[Row]) -> bool:
        """All or none, of up to `MOST_SWAPPED_AT_ONCE`. It is one call, though DynamoDB bills each row twice."""
        if len(rows) < 2:
            return all(map(self.swap, rows))
        try:
            self._aws.call(_PUT_ALL, TransactItems=[{"Put": self._conditional(row)} for row in rows])
        except ClientError as error:
            if code_of(error) not in ("TransactionCanceledException", "TransactionInProgressException"):
                raise
            return False
        return True

    def _conditional(self, row: Row) -> dict[str, Any]:
        absent: dict[str, Any] = {"ConditionExpression": "attribute_not_exists(pk)"}
        unchanged: dict[str, Any] = {
            "ConditionExpression": "revision = :previous",
            "ExpressionAttributeValues": {":previous": {"N": str(row.revision - 1)}},
        }
        put = {"TableName": self._name, "Item": _item(row, self._lanes_apart)}
        return put | (absent if row.revision == 1 else unchanged)

    def write(self, rows: Sequence[Row] = (), delete: Sequence[Key] = ()) -> None:
        # A batch may not name one key twice.
        requests: dict[Key, Item] = {key: {"DeleteRequest": {"Key": _key(key)}} for key in delete}
        requests |= {row.key: {"PutRequest": {"Item": _item(row, self._lanes_apart)}} for row in rows}
        for some in chunks(list(requests.values()), 25):
            left: Any = {self._name: some}
            for _ in self._attempts("writes"):
                if not (left := self._aws.call(_WRITE, RequestItems=left).unprocessed_items):
                    break

    def query(self, partition: str, start: str = "") -> Iterator[Row]:
        values = {":pk": {"S": partition}} | ({":start": {"S": start}} if start else {})
        items = self._aws.pages(
            _QUERY,
            TableName=self._name,
            KeyConditionExpression="pk = :pk" + (" AND sk >= :start" if start else ""),
            ExpressionAttributeValues=values,
            ConsistentRead=True,
        )
        return map(_row, items)

    def prefixed(self, partition: str, prefix: str) -> Iterator[Row]:
        items = self._aws.pages(
            _QUERY,
            TableName=self._name,
            KeyConditionExpression="pk = :pk AND begins_with(sk, :prefix)",
            ExpressionAttributeValues={":pk": {"S": partition}, ":prefix": {"S": prefix}},
            ConsistentRead=True,
        )
        return map(_row, items)

    def scan(self, *prefixes: str, start: str = "") -> Iterator[Row]:
        values = {f":prefix{number}": {"S": prefix} for number, prefix in enumerate(prefixes)}
        wanted = " OR ".join(f"begins_with(sk, {name})" for name in values)
        items = self._aws.pages(
            _SCAN,
            TableName=self._name,
            FilterExpression=f"({wanted}) AND sk >= :start",
            ExpressionAttributeValues=values | {":start": {"S": start or min(prefixes)}},
            ConsistentRead=True,
        )
        return map(_row, items)

    def due(self, now: float) -> list[Key]:
        """Lane by lane, and newest first, so that no backlog comes before today's news.

        From an index, so it may lag: read each row again before acting on it.
        """
        return self._due_in(LANES[0], now)

    def due_apart(self, now: float) -> list[Key]:
        """Like `due`, for the rows that the first release wrote to a partition for each lane, which `due` misses."""
        return [key for lane in LANES[1:] for key in self._due_in(lane, now)]

    def _due_in(self, partition: str, now: float) -> list[Key]:
        items = self._aws.pages(
            _QUERY,
            TableName=self._name,
            IndexName="outbox",
            KeyConditionExpression="outbox = :lane AND due <= :now",
            ExpressionAttributeValues={":lane": {"S": partition}, ":now": {"N": f"{int(now)}.9"}},
        )
        newest_first = list(items)[::-1]
        in_order = sorted(newest_first, key=lambda item: LANES.index(_waiting(item)[0]))
        return [(item["pk"]["S"], item["sk"]["S"]) for item in in_order]


def _key(key: Key) -> Item:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}


def _item(row: Row, lanes_apart: bool) -> Item:
    item = _key(row.key) | {"body": {"S": row.body}, "revision": {"N": str(row.revision)}, "format": {"N": str(FORMAT)}}
    if row.expires:
        item["expires"] = {"N": str(int(row.expires))}
    if row.outbox:
        partition, tenths = (row.outbox, 0) if lanes_apart else (LANES[0], LANES.index(row.outbox))
        item |= {"outbox": {"S": partition}, "due": {"N": f"{int(row.due)}.{tenths}"}}
    return item


def _waiting(item: Item) -> tuple[str, int]:
    """Its lane, and when it is due."""
    if "outbox" not in item:
        return "", 0
    seconds, tenths = divmod(round(float(item["due"]["N"]) * 10), 10)
    return LANES[tenths] if tenths else item["outbox"]["S"], seconds


def _row(item: Item) -> Row:
    key, (lane, due) = (item["pk"]["S"], item["sk"]["S"]), _waiting(item)
    revision, format_ = int(item["revision"]["N"]), int(item["format"]["N"])
    return Row(key, item["body"]["S"], revision, outbox=lane, due=due, format=format_)

"""The work queue. It is FIFO so that a target has one pass at a time, which makes that pass its rows' only writer."""

from collections.abc import Sequence
from uuid import uuid4

import msgspec

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Rejected
from hpc_warden.aws.operations import Operation, Pascal, chunks
from hpc_warden.model import Target
from hpc_warden.text import digest


class _Refusal(Pascal):
    code: str


class _Sent(Pascal):
    failed: tuple[_Refusal, ...] = ()


_SEND = Operation("sqs", "SendMessageBatch", _Sent)


class Work(msgspec.Struct, frozen=True):
    target: Target
    asked_at: float
    routine: bool = False
    """It is only due. Nothing has suggested a change."""


class WorkQueue:
    def __init__(self, aws: Aws, url: str) -> None:
        self._aws, self._url = aws, url

    def send(self, targets: Sequence[Target], now: float, *, routine: bool = False) -> None:
        refused: list[_Refusal] = []
        for some in chunks(targets, 10):
            entries = [
                {
                    "Id": str(number),
                    "MessageBody": msgspec.json.encode(Work(target, now, routine)).decode(),
                    "MessageGroupId": digest(target.key),
                    # Deduplication would keep the first request and drop a later one, which may matter more.
                    "MessageDeduplicationId": uuid4().hex,
                }
                for number, target in enumerate(some)
            ]
            refused += self._aws.call(_SEND, QueueUrl=self._url, Entries=entries).failed
        if refused:
            raise Rejected(f"the work queue refused {len(refused)} messages: {refused[0].code}")

"""The whole records of a cluster's queues and groups, which take a call each."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import Unreadable
from hpc_warden.model import short_id
from hpc_warden.platforms.pcs import api
from hpc_warden.platforms.pcs.facts import QUEUE_RECORDS
from hpc_warden.reading import Reading

R = TypeVar("R", bound=api.Described)


def queues(reading: Reading) -> tuple[api.Queue, ...]:
    return _whole(reading, api.list_queues(reading.aws, short_id(reading.target.id)), api.Queue, api.get_queue)


def groups(reading: Reading) -> tuple[api.Group, ...]:
    found = _whole(reading, api.list_groups(reading.sharing, short_id(reading.target.id)), api.Group, api.get_group)
    attached = {id_ for queue in reading.peek(QUEUE_RECORDS) for id_ in queue.group_ids}
    if unlisted := attached - {group.id for group in found}:
        raise Unreadable(f"a queue holds node group {min(unlisted)}, which PCS does not list")
    return found


def is_read_by_others(reading: Reading) -> bool:
    """AMI rolls in other clusters depend on this one's tags, queues and AMIs, so those must be read afresh."""
    return reading.policy.approves_images


def _stamp(record: api.Summary) -> str:
    return f"{record.status} {record.modified_at}"


def _whole(
    reading: Reading, listed: Iterable[api.Summary], kind: type[R], get: Callable[[Aws, str, str], R]
) -> tuple[R, ...]:
    def record(summary: api.Summary) -> R:
        read = partial(get, reading.aws, short_id(reading.target.id), summary.id)
        # Only the whole record has its errors.
        if summary.status != "ACTIVE" or is_read_by_others(reading):
            return read()
        stamp = _stamp(summary)

        def is_lasting(whole: R) -> bool:
            # Its reply may lag behind the listing's. And an error that it has kept from earlier may hold a secret.
            return _stamp(whole) == stamp and not whole.error_info

        return reading.recall(summary.id, kind, read, stamp, is_lasting)

    return tuple(filter(None, (api.unless_deleted(record, summary) for summary in listed)))

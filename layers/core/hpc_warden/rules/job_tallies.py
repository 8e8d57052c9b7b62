"""Keeps a flood of failed jobs as counts and a sample, so that what is stored does not grow with it.

A tally has no ids by which to know a job that it has counted, so it goes by their times. In doubt, it counts too few.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from hpc_warden.model.memory import Occurrence, Slot
from hpc_warden.rules.jobs import ARRAY_TASKS, WINDOW_SECONDS, families, is_task

MOST_KEPT_SINGLY = 500
_SAMPLE, _MOST_CANCELLATIONS = 20, 200
_SLOT_SECONDS = 15 * 60
# An event and a listing give one job slightly different times.
_SKEW_SECONDS = 5


def condensed(occurrences: Sequence[Occurrence], now: float) -> tuple[Occurrence, ...]:
    jobs = [each for each in occurrences if each.kind == "job"]
    is_a_flood = len(jobs) > MOST_KEPT_SINGLY
    if not (is_a_flood or any(job.slots for job in jobs)):
        return tuple(occurrences)
    kept = [each for each in occurrences if each.kind != "job"]
    alike: dict[str, list[Occurrence]] = defaultdict(list)
    for job in _without_repeats(jobs):
        alike[_tally_id(job)].append(job)
    for id_, members in alike.items():
        has_a_tally = any(job.slots for job in members)
        kept += _tally(id_, members, now) if has_a_tally or (is_a_flood and members[1:]) else members
    return tuple(kept)


def _tally_id(job: Occurrence) -> str:
    if job.slots or not job.count:
        return job.id
    # An array's tasks are kept apart, since its end or its cancellation speaks for them all.
    array = job.subject.partition(":")[0] if is_task(job) else ""
    return f"jobs {job.resource} {array} {job.cause}"


def _without_repeats(jobs: Iterable[Occurrence]) -> Iterator[Occurrence]:
    """An array that has ended or was cancelled stands for its tasks."""
    lone_cancellations = []
    for family in families(jobs).values():
        cancellation = next((job for job in family if not job.count), None)
        tasks, whole = list(filter(is_task, family)), [job for job in family if not is_task(job)]
        if cancellation and family[1:]:
            yield cancellation
        elif cancellation:
            lone_cancellations.append(cancellation)
        elif tasks and whole:
            yield _with_its_tasks(whole[0], tasks)
        else:
            yield from family
    yield from sorted(lone_cancellations, key=_order)[-_MOST_CANCELLATIONS:]


def _with_its_tasks(array: Occurrence, tasks: list[Occurrence]) -> Occurrence:
    causes = Counter[str]()
    for task in tasks:
        causes[task.cause] += task.count
    [(commonest, _)] = causes.most_common(1)
    return structs.replace(array, cause=ARRAY_TASKS, count=max(array.count, causes.total()), detail=commonest)


def _order(job: Occurrence) -> tuple[float, str]:
    return job.at, job.id


def _tally(id_: str, members: list[Occurrence], now: float) -> list[Occurrence]:
    """The one that takes the place of them all, or none once all that it counted is too old."""
    members = sorted(members, key=_order)
    old = next((each for each in members if each.slots), None)
    jobs = [each for each in members if not each.slots]
    slots = _slots([slot for slot in (old.slots if old else ()) if now - slot.first <= WINDOW_SECONDS], jobs)
    if not slots:
        return []
    latest = members[-1]
    newest = [job.subject for job in jobs[-_SAMPLE:]]
    sample = [*(name for name in (old.sample if old else ()) if name not in newest), *newest]
    return [
        structs.replace(
            latest,
            id=id_,
            at=slots[-1].last,
            subject=latest.subject if is_task(latest) else "",
            detail=next((each.detail for each in reversed(members) if each.detail), ""),
            count=sum(slot.count for slot in slots),
            slots=slots,
            sample=tuple(sample[-_SAMPLE:]),
        )
    ]


def _slots(old: list[Slot], jobs: list[Occurrence]) -> tuple[Slot, ...]:
    slots = {slot.first // _SLOT_SECONDS: slot for slot in old}
    by_slot: dict[float, list[Occurrence]] = defaultdict(list)
    for job in jobs:
        by_slot[job.at // _SLOT_SECONDS].append(job)
    for number, seen in by_slot.items():
        slots[number] = _counted_with(slots[number], seen) if number in slots else _counted(seen)
    return tuple(slots[number] for number in sorted(slots))


def _counted(jobs: list[Occurrence]) -> Slot:
    return Slot(jobs[0].at, jobs[-1].at, len(jobs), sum(job.count for job in jobs))


def _counted_with(old: Slot, jobs: list[Occurrence]) -> Slot:
    """A listing shows the same jobs again, where a log or an event shows later ones."""
    seen = _counted(jobs)
    is_listed_again = seen.first <= old.first + _SKEW_SECONDS and seen.first <= old.last and seen.jobs >= old.jobs
    later = [] if is_listed_again else [job for job in jobs if job.at > old.last]
    return Slot(
        first=min(old.first, seen.first),
        last=max(old.last, seen.last),
        jobs=max(seen.jobs, old.jobs + len(later)),
        count=max(seen.count, old.count + sum(job.count for job in later)),
    )

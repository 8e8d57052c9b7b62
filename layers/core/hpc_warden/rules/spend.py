"""The rules about waste. They only report, and never at once."""

from collections import defaultdict
from collections.abc import Iterable

from hpc_warden.model.findings import Rule
from hpc_warden.model.spend import Usage

LEFTOVER = Rule(
    "spend.leftover",
    "warning",
    "A node, volume, file system or Elastic IP has outlived its cluster, group or node, and no live cluster uses it.",
    "It is still billed, and nothing will ever remove it.",
)
IDLE = Rule(
    "spend.idle",
    "warning",
    "A cluster whose controller is billed by the hour has run no job for 14 days. Or a group that keeps nodes running "
    "even without work has run no job for 3 days.",
    "It costs as much as if it were working.",
)
LONG_JOB = Rule(
    "spend.long-job",
    "warning",
    "A job with no time limit has run for over a day, and for over ten times as long as similar jobs usually take. If "
    "there are fewer than three similar jobs to compare it with, it is reported after 30 days.",
    "It has probably hung, and holds its nodes until someone ends it.",
    about="queue",
)
RESERVATION = Rule(
    "spend.reservation",
    "warning",
    "An active capacity reservation, Capacity Block or training plan has unused instances.",
    "Reserved capacity is paid for whether or not it is used.",
)


def added_up(usages: Iterable[Usage]) -> list[Usage]:
    """One of each kind, so that a finding on a thousand nodes stays small."""
    totals: dict[Usage, float] = defaultdict(int)
    for usage in usages:
        totals[Usage(usage.meter, usage.variant)] += usage.quantity
    return [Usage(kind.meter, kind.variant, total) for kind, total in totals.items()]

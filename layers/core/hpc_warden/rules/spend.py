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
    "A cluster whose controller is billed has run no job for 14 days, or a group that keeps nodes none for 3 days.",
    "It costs as much as if it were working.",
)
LONG_JOB = Rule(
    "spend.long-job",
    "warning",
    "A job with no time limit has run for a day, and ten times as long as its peers; or for 30 days, if it has none.",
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

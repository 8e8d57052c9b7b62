"""How long a cluster's nodes have gone without work, and how long its jobs have run."""

import math
from collections.abc import Iterable

from msgspec import Struct

from hpc_warden.model import DAY
from hpc_warden.model.snapshot import Fact
from hpc_warden.model.spend import Usage

# A weekend is not idleness, and a controller is worth keeping through a quiet week.
IDLE_NODE_SECONDS, IDLE_CLUSTER_SECONDS = 3 * DAY, 14 * DAY
LONG_JOB_SECONDS = DAY
# Less a minute, so that a pass that comes early still reads.
HOURLY = 59 * 60
# Stands for the cluster among its groups' ids.
WHOLE = ""


class Activity(Struct, frozen=True):
    """Both are in seconds. The defaults say that nothing is known."""

    idle_for: float = 0
    """There has been no job for at least so long."""
    busy_ago: float = math.inf
    """There was a job at most so long ago."""

    @classmethod
    def of_all(cls, evidence: Iterable["Activity"]) -> "Activity":
        """Any sign of work outweighs the rest."""
        found = [cls(), *evidence]
        busy_ago = min(each.busy_ago for each in found)
        return cls(min(max(each.idle_for for each in found), busy_ago), busy_ago)


class LongJob(Struct, frozen=True, kw_only=True):
    """One that has run for over a day, and has no time limit."""

    id: str
    queue: str
    started_at: float
    peers: tuple[float, ...] = ()
    """How long the jobs like it took, that lately succeeded."""
    usage: tuple[Usage, ...] = (Usage.unpriced("on nodes that other jobs may share"),)


class LongJobs(Struct, frozen=True):
    jobs: tuple[LongJob, ...] = ()
    unseen: tuple[str, ...] = ()
    """The queues that may have more."""
    unread: tuple[str, ...] = ()
    """Jobs that are running, and were not looked at."""
    is_by_queue: bool = False
    """Jobs were read queue by queue. Any queue that failed is in `unseen`, so the others can still be judged."""


ACTIVITY: Fact[dict[str, Activity]] = Fact("activity", {}, bulky=True)
"""By the id of each group that keeps nodes for jobs whether or not there are any, and of a cluster that has a fee."""
LONG_JOBS: Fact[LongJobs] = Fact("long-jobs", LongJobs(), bulky=True)

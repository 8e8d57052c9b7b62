"""Checks whether a sample of each Batch queue's RUNNABLE jobs fit its compute environments."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice

from msgspec import Struct, structs

from hpc_warden.aws import instance_types
from hpc_warden.aws.instance_types import InstanceType, Size
from hpc_warden.model.facts import NODES
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.batch import fit, job_requests
from hpc_warden.platforms.batch.api import ENVIRONMENTS, QUEUE_RECORDS, Environment
from hpc_warden.platforms.batch.backlogs import BACKLOGS, Backlog
from hpc_warden.platforms.batch.fit import Chance, Fit
from hpc_warden.platforms.batch.hosts import HOSTS
from hpc_warden.platforms.batch.job_records import Job
from hpc_warden.platforms.batch.job_requests import Detail, Request
from hpc_warden.reading import Reading

# The cursors that hold what too small a host registered, as "registered ENVIRONMENT TYPE PART".
_REGISTERED = "registered "
_MOST_REMEMBERED = 100

_Sizes = dict[str, dict[str, Size]]
"""By environment and instance type."""


class Judged(Struct, frozen=True):
    job: Job
    environment: str
    """The one that suits it best, if any is in use."""
    fit: Fit
    """On that environment, with words that cover them all."""


DETAILS: Fact[dict[str, Detail]] = Fact("job-requests", {}, bulky=True)
"""The sample, by job id."""
FITS: Fact[dict[str, list[Judged]]] = Fact("instance-types", {}, bulky=True)
"""By queue, oldest first."""


def read_details(reading: Reading) -> dict[str, Detail]:
    backlogs = [backlog for backlog in reading.use(BACKLOGS).values() if backlog.runnable]
    backlogs.sort(key=lambda backlog: backlog.runnable[0].created_at)
    return job_requests.describe(reading.aws, job_requests.sample(map(_worth_describing, backlogs)))


def _worth_describing(backlog: Backlog) -> list[str]:
    """A job that cannot fit either blocks its queue or is passed by the rest, and both make it the oldest in time."""
    blamed = backlog.jobs[:1] if backlog.cause else ()
    oldest_of_each_definition: dict[str, str] = {}
    for job in backlog.runnable:
        oldest_of_each_definition.setdefault(job.job_definition, job.job_id)
    return list(dict.fromkeys([*blamed, *oldest_of_each_definition.values(), *(j.job_id for j in backlog.runnable)]))


def read_fits(reading: Reading) -> dict[str, list[Judged]]:
    requests = {id_: job_requests.request_of(detail) for id_, detail in reading.use(DETAILS).items()}
    backlogs = reading.use(BACKLOGS)
    sampled = {name: [job for job in each.runnable if job.job_id in requests] for name, each in backlogs.items()}
    attached = {q.job_queue_name: q.environments for q in reading.need(QUEUE_RECORDS) if sampled.get(q.job_queue_name)}
    names = {name for environments in attached.values() for name in environments}
    environments = [each for each in reading.need(ENVIRONMENTS) if each.compute_environment_name in names]

    patterns = [pattern for environment in environments for pattern in fit.patterns(environment)]
    patterns += [need.instance_type for each in requests.values() for need in each.needs if need.instance_type]
    # Without the sizes, a job can still be the wrong kind or exceed maxvCpus.
    types = reading.attempt(instance_types.matching, reading.aws, patterns) or {}
    registered = _registered(reading) if environments else {}
    judge = _Judge(environments, types, registered)
    found = {
        queue: [judge.in_queue(job, requests[job.job_id], names) for job in sampled[queue]]
        for queue, names in attached.items()
    }
    _remember(reading, registered, judge.smaller_hosts)
    return found


def _registered(reading: Reading) -> _Sizes:
    """What the hosts of each type offer, or else what the last of them did."""
    sizes: _Sizes = defaultdict(dict)
    for key, amount in reading.cursors.items():
        if key.startswith(_REGISTERED):
            _, environment, name, part = key.split()
            sizes[environment][name] = structs.replace(sizes[environment].get(name, Size()), **{part: amount})
    type_of = {node.id: node.instance_type for node in reading.use(NODES)}
    for environment, joined in reading.use(HOSTS).items():
        hosts = {id_: host.size for id_, host in joined.items()}
        # Hosts of one type can differ, and the largest is the one that counts.
        by_size = sorted(hosts, key=lambda id_: (hosts[id_].gpus, hosts[id_].vcpus, hosts[id_].memory))
        sizes[environment] |= {type_of[id_]: hosts[id_] for id_ in by_size if id_ in type_of and hosts[id_].memory}
    return sizes


def _remember(reading: Reading, registered: _Sizes, smaller_hosts: set[tuple[str, str]]) -> None:
    """A job does not come to fit because the hosts that were too small for it have been scaled in."""
    earlier = {key: reading.cursors.pop(key) for key in list(reading.cursors) if key.startswith(_REGISTERED)}
    amounts = {
        f"{_REGISTERED}{environment} {name} {part}": amount
        for environment, name in sorted(smaller_hosts)
        for part, amount in structs.asdict(registered[environment][name]).items()
    }
    if not reading.complete:
        amounts |= {key: amount for key, amount in earlier.items() if key not in amounts}
    reading.cursors.update(islice(amounts.items(), _MOST_REMEMBERED * len(Size.__struct_fields__)))


class _Judge:
    def __init__(
        self, environments: Sequence[Environment], types: Mapping[str, Sequence[InstanceType]], registered: _Sizes
    ) -> None:
        self._environments = {each.compute_environment_name: each for each in environments}
        self._offers = {
            name: fit.offers(each, types, registered.get(name, {})) for name, each in self._environments.items()
        }
        self._types = types
        self._fits: dict[tuple[Request, str], Fit] = {}
        self.smaller_hosts: set[tuple[str, str]] = set()

    def in_queue(self, job: Job, request: Request, names: Sequence[str]) -> Judged:
        if not self._environments.keys() >= set(names):
            return Judged(job, "", Fit(Chance.UNKNOWN))
        fits = {name: self._on(request, name) for name in names}
        out_of_use = {name: why for name in names if (why := _why_out_of_use(self._environments[name]))}
        usable = {name: each for name, each in fits.items() if name not in out_of_use}
        # A queue with no working environment is reported as that.
        if not usable:
            return Judged(job, "", Fit(Chance.UNKNOWN))
        # Raising maxvCpus is the easiest cure, so an environment that needs only that is the best of the unfit.
        best = min(usable, key=lambda name: (usable[name].chance, usable[name].obstacle != "maxvCpus"))
        words = [f"on {name}, {each.words}" for name, each in usable.items() if each.words]
        if usable[best].chance >= Chance.DOUBTFUL:
            words += [f"{name} is {why}" for name, why in out_of_use.items()]
        return Judged(job, best, structs.replace(usable[best], words="; ".join(words)))

    def _on(self, request: Request, name: str) -> Fit:
        if (request, name) not in self._fits:
            environment = self._environments[name]
            found = fit.fit(request, environment, self._offers[name], self._types)
            self.smaller_hosts.update((name, each) for each in found.smaller_hosts)
            # While it changes, neither its settings nor its hosts show what it will be.
            self._fits[request, name] = found if environment.status == "VALID" else Fit(Chance.UNKNOWN)
        return self._fits[request, name]


def _why_out_of_use(environment: Environment) -> str:
    if environment.state == "DISABLED":
        return "DISABLED"
    return environment.status if environment.status in ("INVALID", "DELETING") else ""

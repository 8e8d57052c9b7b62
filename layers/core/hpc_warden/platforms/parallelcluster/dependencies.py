"""What a ParallelCluster's launches need: what its config names, and what ParallelCluster made for them."""

from collections.abc import Iterator

from msgspec import structs
from packaging.version import Version

from hpc_warden.aws.conditions import FINE, GONE
from hpc_warden.model import facts
from hpc_warden.model.dependencies import Dependency, Kind, needs
from hpc_warden.platforms import dependencies
from hpc_warden.platforms.parallelcluster.facts import CONFIG, FLEET, SCHEDULER, TEMPLATES, parsed_version
from hpc_warden.platforms.parallelcluster.fleet import position
from hpc_warden.platforms.parallelcluster.names import LOGIN_POOL
from hpc_warden.platforms.parallelcluster.needs import CLUSTER
from hpc_warden.platforms.parallelcluster.stack import SETTLED
from hpc_warden.reading import Reading

# Earlier releases may name a template after its instance type.
_NAMES_TEMPLATES_AS_WE_DO = Version("3.3")


def read(reading: Reading) -> None:
    dependencies.read(reading, _needs)


def _needs(reading: Reading) -> Iterator[Dependency]:
    config, is_stopped = reading.need(CONFIG), position(reading.use(FLEET)) == "STOPPED"
    # An unread fleet may be a stopped one, whose losses page nobody.
    is_fleet_known = reading.complete
    declared = {(each.resource, each.label) for each in config.needs}
    made = [each for each in _made(reading) if (each.resource, each.label) not in declared]
    idle_pools = {each.resource for each in config.needs if each.parked}
    for each in (*config.needs, *made):
        if each.resource == CLUSTER:
            yield structs.replace(each, resource=reading.target.name)
        elif each.resource.startswith(LOGIN_POOL):
            yield structs.replace(each, parked=each.resource in idle_pools)
        elif is_fleet_known:
            yield structs.replace(each, parked=is_stopped)


def _made(reading: Reading) -> Iterator[Dependency]:
    """The launch template of each compute resource and login pool, with its security groups and instance profile."""
    release, cluster, config = reading.peek(facts.RELEASE), reading.peek(facts.CLUSTER), reading.peek(CONFIG)
    version = parsed_version(release)
    if version is None or version < _NAMES_TEMPLATES_AS_WE_DO or reading.peek(SCHEDULER) == "awsbatch":
        return
    latest = reading.peek(TEMPLATES) if cluster and cluster.status in SETTLED else None
    for resource, name in config.template_names(reading.target.name).items():
        template = Dependency(resource, "launch template", name)
        if latest is None:
            yield template
            continue
        found = latest.get(name)
        yield structs.replace(template, condition=FINE if found else GONE)
        if found:
            data, source = found.launch_template_data, (found.launch_template_id, str(found.version_number))
            named: list[tuple[Kind, str]] = [("security group", id_) for id_ in data.security_groups]
            named.append(("instance profile", data.iam_instance_profile.name))
            yield from (structs.replace(each, template=source) for each in needs(resource, named))

"""Looks up what a cluster's launches need. A platform only says what that is."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec import Struct, structs

from hpc_warden.aws import conditions
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.ec2 import FILTER_VALUES
from hpc_warden.aws.launch_templates import TemplateVersion
from hpc_warden.aws.operations import chunks
from hpc_warden.model.dependencies import Condition, Dependency, Kind, needs
from hpc_warden.model.facts import DEPENDENCIES
from hpc_warden.model.snapshot import Fact
from hpc_warden.reading import Reading

_NEEDS: Fact[tuple[Dependency, ...]] = Fact("dependencies", ())
_RESERVATIONS: tuple[Kind, ...] = ("capacity reservation", "Capacity Block")


class Lookup(Struct, frozen=True):
    """Each has a fact of its own, so that one that is denied leaves the others working."""

    fact: Fact[dict[str, Condition]]
    kinds: tuple[Kind, ...]
    find: Callable[[Aws, Sequence[str]], dict[str, Condition]]
    batch: int = FILTER_VALUES
    required: bool = False
    """No finding closes unless this was read, because a stored finding may not say which dependency it is about."""


def one_by_one(section: str, kind: Kind, find: Callable[[Aws, str], Condition], *, required: bool = False) -> Lookup:
    return Lookup(Fact(section, {}), (kind,), lambda aws, ids: {id_: find(aws, id_) for id_ in ids}, 1, required)


_LOOKUPS = (
    one_by_one("instance-profiles", "instance profile", conditions.instance_profile, required=True),
    Lookup(Fact("capacity-blocks", {}), _RESERVATIONS, conditions.reservations, required=True),
    Lookup(Fact("security-groups", {}), ("security group",), conditions.security_groups, required=True),
    one_by_one("secret", "cluster secret", conditions.secret, required=True),
    Lookup(Fact("subnets", {}), ("subnet",), conditions.subnets),
    Lookup(Fact("key-pairs", {}), ("key pair",), conditions.key_pairs),
    Lookup(Fact("placement-groups", {}), ("placement group",), conditions.placement_groups),
    one_by_one("roles", "role", conditions.role),
    one_by_one("kms-keys", "KMS key", conditions.kms_key),
    one_by_one("secrets", "secret", conditions.secret),
)


def read(reading: Reading, needed: Callable[[Reading], Iterable[Dependency]], *own: Lookup) -> None:
    """`own` are lookups for kinds that only this platform has."""
    lookups = (*_LOOKUPS, *own)
    reading.read(_NEEDS, lambda r: tuple(needed(r)))
    for lookup in lookups:
        reading.read(lookup.fact, partial(_look_up, lookup=lookup))
    reading.read(DEPENDENCIES, partial(_dependencies, lookups=lookups))


def with_template(
    own: Sequence[Dependency],
    resource: str,
    asked_for: tuple[str, str],
    version: TemplateVersion | None,
    *,
    block: bool = False,
) -> list[Dependency]:
    """Adds what a launch template names, where the group's `own` settings do not take its place.

    `asked_for` is the template and version that the group names, and `version` what EC2 has of that.
    PCS and Batch copy the template when the group is created or updated, so only an update needs the template itself.
    """
    condition = conditions.FINE if version else conditions.GONE
    template = Dependency(resource, "launch template", " version ".join(asked_for), "updates", condition=condition)
    if version is None:
        return [*own, template]
    data, overridden = version.launch_template_data, {each.kind for each in own}
    named: list[tuple[Kind, str]] = [
        *(("security group", id_) for id_ in data.security_groups),
        *(("KMS key", device.ebs.kms_key_id) for device in data.block_device_mappings),
        ("key pair", data.key_name),
        ("placement group", data.placement.group_id or data.placement.group_name),
        ("Capacity Block" if block else "capacity reservation", data.reservation),
    ]
    # $Latest and $Default may have moved since the copy was made.
    is_pinned, source = asked_for[1].isdecimal(), (version.launch_template_id, str(version.version_number))
    inherited = [
        structs.replace(each, template=source, harm="launches" if is_pinned else "some launches")
        for each in needs(resource, named)
        if each.kind not in overridden
    ]
    return [*own, template, *inherited]


def _look_up(reading: Reading, lookup: Lookup) -> dict[str, Condition]:
    ids = {each.id for each in reading.peek(_NEEDS) if each.kind in lookup.kinds}
    in_sight = sorted(id_ for id_ in ids if not conditions.is_elsewhere(reading.aws, id_))
    found: dict[str, Condition] = {}
    for some in chunks(in_sight, lookup.batch):
        found |= reading.attempt(lookup.find, reading.sharing, some) or {}
    return found


def _dependencies(reading: Reading, lookups: Sequence[Lookup]) -> tuple[Dependency, ...]:
    """What could not be looked up is there too, as unknown."""
    found: dict[Kind, dict[str, Condition]] = defaultdict(dict)
    for lookup in lookups:
        for kind in lookup.kinds:
            found[kind] = reading.use(lookup.fact) if lookup.required else reading.peek(lookup.fact)
    dependencies = []
    for each in reading.use(_NEEDS):
        condition = found[each.kind].get(each.id, each.condition)
        # The state follows the end of a reservation a little later.
        if each.kind in _RESERVATIONS and condition.state == "fine" and 0 < (condition.ends_at or 0) <= reading.now:
            condition = structs.replace(condition, state="over", status="expired")
        dependencies.append(structs.replace(each, condition=condition))
    return tuple(_with_spare_subnets(dependencies))


def _with_spare_subnets(dependencies: Sequence[Dependency]) -> Iterable[Dependency]:
    """A launch needs only one of its group's subnets."""
    with_room = {each.resource for each in dependencies if each.kind == "subnet" and not each.condition.is_unusable}
    for each in dependencies:
        has_spare = each.kind == "subnet" and each.resource in with_room
        yield structs.replace(each, harm="some launches") if has_spare else each

"""Judges an account's inventory. Each finding is placed where its thing came from, and owned as its own tags say."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec import structs

from hpc_warden.model import Tags, Target
from hpc_warden.model.facts import TAGS
from hpc_warden.model.findings import Finding
from hpc_warden.model.inventory import INVENTORY, Item, Origin, Reservation, Stock, Use
from hpc_warden.model.snapshot import Snapshot
from hpc_warden.model.spend import NO_SAVING
from hpc_warden.model.verdicts import Census, Subject
from hpc_warden.rules.checks import Verdicts
from hpc_warden.rules.commands import command, for_some, sentence
from hpc_warden.rules.owners import owner_in
from hpc_warden.rules.situation import Evidence, Situation
from hpc_warden.rules.spend import LEFTOVER, RESERVATION, added_up
from hpc_warden.text import counted, listed, moment, quoted

CHECK = "spend.inventory"
_MOST_NODES = 14
_SAVE_FIRST = "Deleting it destroys its data, so first save what is needed"


def waste(evidence: Evidence) -> Verdicts:
    if evidence.snapshot.lacks(INVENTORY):
        return
    stocks = evidence.snapshot.value(INVENTORY)
    for stock in stocks:
        unused = [item for item in stock.items or () if item.use == "unused"]
        if stock.listing == "leftover-nodes":
            yield from _leftover_nodes(evidence, stock, unused)
            continue
        for item in unused:
            situation = _situation(evidence, stock, item.origin, item.tags)
            subject = Subject(item.asset.id, stock.section)
            if item.reservation:
                yield _unused(situation, subject, item, item.reservation)
            else:
                yield _leftover(situation, subject, item)
    yield Census({each.section: None if each.items is None else _uses(each.items) for each in stocks})


def _uses(items: Sequence[Item]) -> dict[str, Use]:
    return {item.asset.id: item.use for item in items}


def _situation(evidence: Evidence, stock: Stock, origin: Origin, tags: Tags) -> Situation:
    """As if its cluster were still there, and had these tags."""
    target = structs.replace(evidence.snapshot.target, region=stock.region)
    if origin.platform:
        target = Target(target.account, stock.region, origin.platform, origin.cluster, origin.cluster)
    snapshot = Snapshot(target)
    snapshot.set(TAGS, tags)
    return Situation(Evidence(snapshot=snapshot, policy=evidence.policy, now=evidence.now))


def _leftover_nodes(evidence: Evidence, stock: Stock, unused: Sequence[Item]) -> Iterator[Finding]:
    alike: dict[tuple[str, str, str, str], list[Item]] = defaultdict(list)
    for item in unused:
        owner = owner_in(item.tags, evidence.policy.notifications.owner_tag, evidence.policy)
        alike[item.origin.platform, item.origin.cluster, item.origin.part, owner].append(item)
    for (_, cluster, part, owner), nodes in alike.items():
        first = nodes[0]
        shared = {key: value for key, value in first.tags.items() if all(n.tags.get(key) == value for n in nodes)}
        situation = _situation(evidence, stock, first.origin, shared)
        saved = added_up(usage for node in nodes if not node.is_reserved for usage in node.asset.usage)
        finding = situation.finding(
            LEFTOVER,
            Subject(part or cluster, stock.section),
            _nodes_summary(nodes),
            _nodes_remedy(situation.target, nodes),
            key=f"nodes {owner}",
            nodes=[node.asset.id for node in nodes],
            usage=saved or ([NO_SAVING] if any(node.is_reserved for node in nodes) else []),
        )
        yield structs.replace(finding, owner=owner)


def _nodes_summary(nodes: Sequence[Item]) -> str:
    verb = "has" if len(nodes) == 1 else "have"
    text = f"{counted(len(nodes), 'node')} {verb} outlived {nodes[0].origin.outlived}"
    states = Counter("stopped, with volumes that are billed" if node.is_stopped else "running" for node in nodes)
    text += f": {' and '.join(f'{count:,} {state}' for state, count in sorted(states.items()))}."
    if reserved := sum(node.is_reserved for node in nodes):
        text += f" Nothing is saved on the {reserved:,} inside a reservation, until that ends too."
    return text


def _nodes_remedy(target: Target, nodes: Sequence[Item]) -> str:
    some = [node.asset.id for node in nodes[:_MOST_NODES]]
    groups = sorted({quoted(node.tags.get("aws:autoscaling:groupName", ""), 255) for node in nodes} - {""})
    names = listed(groups, 3).replace("`", "'")
    scaled = f" If Auto Scaling group {names} is still there, set its size to 0, or it launches more." if groups else ""
    terminate = command(target, "aws ec2 terminate-instances", instance_ids=some)
    return (
        f"Termination ends whatever runs there and destroys the disks, so first save what is needed.{scaled} "
        f"Then run {terminate}.{for_some(len(some), len(nodes))}"
    )


def _leftover(situation: Situation, subject: Subject, item: Item) -> Finding:
    asset = item.asset
    size = f" ({asset.size_gib:,g} GiB)" if asset.size_gib else ""
    summary = f"{sentence(asset.noun)} {asset.id}{size} has outlived {item.origin.outlived}"
    if item.unexamined:
        summary += f". No live cluster is seen to use it, but {listed(item.unexamined, 3)} may mount it unseen."
    else:
        summary += ", and no live cluster uses it."
    return situation.finding(
        LEFTOVER,
        subject,
        summary,
        _removal(situation.target, subject.kind, item),
        severity="info" if item.unexamined else None,
        usage=asset.usage,
    )


def _removal(target: Target, section: str, item: Item) -> str:
    id_ = item.asset.id
    if section.endswith("addresses"):
        release = command(target, "aws ec2 release-address", allocation_id=id_)
        return f"If no DNS record or firewall names it, run {release}. The address is then lost for good."
    if section.endswith("volumes"):
        save, delete = (
            command(target, f"aws ec2 {verb}", volume_id=id_) for verb in ("create-snapshot", "delete-volume")
        )
        return f"{_SAVE_FIRST}: run {save}, and wait for the snapshot to complete. Then run {delete}."
    is_efs = section.endswith("efs")
    delete = command(target, f"aws {'efs' if is_efs else 'fsx'} delete-file-system", file_system_id=id_)
    return (
        "Check its ClientConnections metric, since something that is no cluster may mount it. If a cluster does, list "
        f"it under that cluster's `storage` in the policy. {_SAVE_FIRST}, in a backup or in S3. Then "
        f"{'delete its mount targets, and ' if is_efs else ''}run {delete}."
    )


def _unused(situation: Situation, subject: Subject, item: Item, reservation: Reservation) -> Finding:
    unused, instances = reservation.unused, " ".join(filter(None, (reservation.instance_type, "instance")))
    summary = f"{sentence(reservation.noun)} {reservation.id}: {unused:,} of {counted(reservation.total, instances)}"
    summary += f" {'is' if unused == 1 else 'are'} unused."
    paid_until = reservation.committed_until if reservation.noun == "capacity reservation" else reservation.ends_at
    if NO_SAVING not in item.asset.usage:
        return situation.finding(RESERVATION, subject, summary, _shrink(situation, reservation), usage=item.asset.usage)
    until = f" until {moment(paid_until)}" if paid_until else ""
    summary += f" That loses {24 * unused:,} prepaid instance-hours a day{until}."
    remedy = "It is paid for already, so there is nothing to save. Give it work: point a group at it, or enlarge one."
    return situation.finding(RESERVATION, subject, summary, remedy, usage=[NO_SAVING])


def _shrink(situation: Situation, reservation: Reservation) -> str:
    target, id_, used = situation.target, reservation.id, reservation.total - reservation.unused
    if used > 0:
        give_up = command(
            target, "aws ec2 modify-capacity-reservation", capacity_reservation_id=id_, instance_count=used
        )
    else:
        give_up = command(target, "aws ec2 cancel-capacity-reservation", capacity_reservation_id=id_)
    return (
        f"Use it, or pay for it no longer: its owner can run {give_up}. That capacity may not be available again, and "
        "a group that launches only into this reservation loses those nodes. Running instances go on."
    )

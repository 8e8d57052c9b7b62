"""Tags nodes as they start, by the same rule as a pass but reading only those nodes and their parents."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from msgspec import Struct

from hpc_warden.actions.tags import TagNodes
from hpc_warden.aws import ec2, envelope
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.envelope import Malformed
from hpc_warden.aws.errors import AWS_ERRORS, READ_ERRORS, RoleUnavailable, Unreadable, explain
from hpc_warden.engine import bulk
from hpc_warden.engine.warden import Warden
from hpc_warden.kinds import nodes
from hpc_warden.kinds.nodes import Constants, Lineage, Tracer
from hpc_warden.model import Tags, Target
from hpc_warden.model.changes import Change
from hpc_warden.platforms.registry import PLUGINS
from hpc_warden.rules.inheritance import inherit
from hpc_warden.rules.tag_fixes import node_fixes, rules_fixed
from hpc_warden.store.pauses import pause_on
from hpc_warden.store.records import Pause

_CACHE_SECONDS = 60
_MOST_CONSTANTS = 1000
_THREADS = 8
# How long EC2 or a platform may take to show a new node. After that the schedule takes over.
_LAG_SECONDS = 5 * 60
_NODE_TAGS = {plugin.node_tag.key: plugin.node_tag for plugin in PLUGINS.values() if plugin.node_tag}


class Launch(Struct, frozen=True):
    message: str
    instance: str
    at: float


class Tagger:
    """Lives as long as the function's process, so that a burst shares one read of its parents."""

    def __init__(self, warden: Warden) -> None:
        self._warden = warden
        self._read_at = float("-inf")
        self._replies: dict[str, Any] = {}
        self._constants: Constants = {}
        self._pauses: list[Pause] = []
        self._accounts: list[str] = []

    def tag(self, messages: Mapping[str, str], now: float) -> tuple[int, dict[str, str]]:
        """Returns how many nodes were tagged, and the messages to try again, by id, with the reason."""
        warden, tagged = self._warden, 0
        places, failed = _launches(messages)
        if not (places and warden.policy.tags and "tags" in warden.duties):
            return 0, failed
        if not 0 <= now - self._read_at < _CACHE_SECONDS:
            self._pauses, self._accounts = warden.store.pauses(now), warden.accounts()
            self._replies, self._read_at = {}, now
        for (account, region), launches in places.items():
            is_paused = pause_on(self._pauses, Target.of_account(account))
            if is_paused or account not in self._accounts or region not in warden.regions:
                continue
            try:
                count, left = self._tag_in(account, region, launches, now)
            except AWS_ERRORS as error:
                has_no_role = isinstance(error, RoleUnavailable) and error.denied and account != warden.access.account
                count, left = 0, {} if has_no_role else {launch.instance: explain(error) for launch in launches}
            tagged += count
            failed |= {launch.message: left[launch.instance] for launch in launches if launch.instance in left}
        return tagged, failed

    def _tag_in(self, account: str, region: str, launches: list[Launch], now: float) -> tuple[int, dict[str, str]]:
        """Returns how many were tagged, and the instances to try again, with the reason."""
        aws = self._warden.access.acting("read", account, region)
        found = ec2.instances(aws, "instance-id", sorted({launch.instance for launch in launches}))
        young = {launch.instance for launch in launches if now - launch.at < _LAG_SECONDS}
        left = dict.fromkeys(young - {instance.id for instance in found}, "EC2 does not show the instance yet")
        lineages, unplaced = self._lineages(aws, found)
        clusters = [cluster for target, cluster in lineages.items() if not pause_on(self._pauses, target)]
        for id_, error in unplaced.items():
            # A reply that does not place the node is lag at first and then final. A failed call is always retried.
            if id_ in young or not isinstance(error, Unreadable):
                left[id_] = explain(error)

        placed = [lineage.placed.instance for cluster in clusters for lineage in cluster]
        attachments = ec2.attachment_tags(aws, placed)
        changes = [change for cluster in clusters for change in self._changes(cluster, attachments, now)]
        ended, untagged = bulk.write(self._warden, changes)

        reasons = {id_: change.reason for change in ended.values() for id_ in change.ids if id_ in untagged}
        for instance in found:
            if failed_part := next((id_ for id_ in (instance.id, *instance.attachments) if id_ in reasons), None):
                left[instance.id] = reasons[failed_part]
        written = {id_ for change in ended.values() if change.state != "held" for id_ in change.ids} - untagged
        return sum(instance.id in written for instance in found), left

    def _changes(
        self, cluster: list[Lineage], attachments: Mapping[str, Tags], now: float
    ) -> Iterator[tuple[TagNodes, Change]]:
        policy, target, cluster_tags = self._warden.policy, cluster[0].target, cluster[0].cluster_tags
        if policy.undecided_by(target, cluster_tags):
            return
        tag_policy = policy.tags_under(policy.declared(target, cluster_tags))
        parents = {parent.id: parent for lineage in cluster for parent in lineage.parents}
        tree = [*parents.values(), *nodes.taggables((lineage.placed for lineage in cluster), attachments)]
        for action, example in node_fixes(inherit(tree, tag_policy)):
            resource, rules = example.resource.name, [rule.id for rule in rules_fixed(example)]
            if not any(policy.exemption(target, cluster_tags, rule, resource, now) for rule in rules):
                yield action, action.change(target, resource, rules)

    def _lineages(
        self, aws: Aws, found: list[ec2.Instance]
    ) -> tuple[dict[Target, list[Lineage]], dict[str, Exception]]:
        """The nodes of each cluster, and those whose parents could not be read."""
        clusters: dict[tuple[str, str], list[ec2.Instance]] = defaultdict(list)
        for instance in found:
            key = next((key for key in _NODE_TAGS if key in instance.tags), None)
            if instance.alive and key:
                clusters[key, instance.tags[key]].append(instance)
        remembering = aws.remembering(self._replies)
        # One cluster after another, a delivery that spans hundreds would outlast the function's timeout.
        with ThreadPoolExecutor(_THREADS) as pool:
            traced = []
            for (key, value), instances in clusters.items():
                start_tracer = partial(_NODE_TAGS[key].load_trace(), remembering, value, self._constants)
                traced.append(pool.submit(_trace_all, start_tracer, instances))
        by_cluster: dict[Target, list[Lineage]] = defaultdict(list)
        unplaced: dict[str, Exception] = {}
        for lineages, errors in (cluster.result() for cluster in traced):
            unplaced |= errors
            for lineage in lineages:
                by_cluster[lineage.target].append(lineage)
        if unplaced:
            self._replies.clear()
        # A failed read may mean that a cluster is gone.
        if unplaced or len(self._constants) > _MOST_CONSTANTS:
            self._constants.clear()
        return by_cluster, unplaced


def _launches(messages: Mapping[str, str]) -> tuple[dict[tuple[str, str], list[Launch]], dict[str, str]]:
    """By account and region, with the messages that could not be read."""
    places: dict[tuple[str, str], list[Launch]] = defaultdict(list)
    malformed = {}
    for id_, body in messages.items():
        try:
            event = envelope.decode(body)
            instance = event.detail.get("instance-id")
            if not isinstance(instance, str) or not instance[2:].isalnum():
                raise Malformed("the event names no instance")
            places[event.account, event.region].append(Launch(id_, instance, event.at))
        except Malformed as error:
            malformed[id_] = str(error)
    return places, malformed


def _trace_all(
    start: Callable[[], Tracer], instances: list[ec2.Instance]
) -> tuple[list[Lineage], dict[str, Exception]]:
    """For one cluster."""
    try:
        tracer = start()
    except READ_ERRORS as error:
        return [], {instance.id: error for instance in instances}
    lineages: list[Lineage] = []
    errors: dict[str, Exception] = {}
    for instance in instances:
        try:
            if lineage := tracer(instance):
                lineages.append(lineage)
        except READ_ERRORS as error:
            errors[instance.id] = error
    return lineages, errors

"""Stack status changes, head-node alarms, and CloudTrail's record of the launches that a cluster makes."""

import re
from collections.abc import Iterator
from functools import partial

from hpc_warden.aws import stacks
from hpc_warden.aws.calls import Aws
from hpc_warden.aws.envelope import Event
from hpc_warden.model import Target
from hpc_warden.platforms.events import LookUp, Signal, named
from hpc_warden.platforms.launch_events import FailedLaunch, failed_launch
from hpc_warden.platforms.parallelcluster.lineage import group_of
from hpc_warden.platforms.parallelcluster.monitoring import ALARM_NAME
from hpc_warden.platforms.parallelcluster.names import CLUSTER_TAG
from hpc_warden.platforms.parallelcluster.stack import discover, find

_INSTANCE_ID = re.compile(r"i-[0-9a-f]{8,17}")
_OF_A_STACK_SET = re.compile(r":stack/StackSet-[^/]{1,128}-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/")


def stack(event: Event) -> Iterator[Signal]:
    stack_id = event.detail["stack-id"]
    concerns = named(stack_id)
    if _OF_A_STACK_SET.search(stack_id):
        # These come from every account at once, and each account would cost a session and a search.
        yield Signal(concerns=concerns)
    else:
        yield Signal(concerns=concerns, search=discover, look_up=LookUp(find, stack_id))


def alarm(event: Event) -> Iterator[Signal]:
    if name := ALARM_NAME.fullmatch(event.detail["alarmName"]):
        yield Signal(concerns=named(name["cluster"]), search=discover)


def launch(event: Event) -> Iterator[Signal]:
    if (failed := failed_launch(event)) is None:
        return
    counts = partial(_is_its_own, failed)
    if CLUSTER_TAG in failed.tags:
        cluster, group = failed.tags[CLUSTER_TAG], group_of(failed.tags)
        # Head and login nodes have no compute resource, and 3.0 does not name it.
        occurrence = failed.occurrence(group if group.partition("/")[2] else cluster)
        yield Signal(concerns=named(cluster), occurrence=occurrence, counts=counts, search=discover)
    elif template := failed.template:
        occurrence = failed.occurrence(template)
        yield Signal(concerns=lambda each: template.startswith(f"{each.name}-"), occurrence=occurrence, counts=counts)


def _is_its_own(failed: FailedLaunch, aws: Aws, cluster: Target) -> bool:
    """CloudFormation launches the head node, Auto Scaling the login nodes, and the head node all the others."""
    caller, tags = failed.caller, failed.tags
    # Those two act for anyone, so they must name this cluster in a tag that only they can set.
    if caller.service == "cloudformation":
        return tags.get("aws:cloudformation:stack-id") == cluster.id
    if caller.service == "autoscaling":
        pool = tags.get("parallelcluster:login-nodes-pool-name")
        return tags.get("aws:autoscaling:groupName") == f"{cluster.name}-{pool}-AutoScalingGroup"
    # The head node is the stack's only instance. Its role may have any name, and may be shared with other nodes.
    return bool(_INSTANCE_ID.fullmatch(caller.session)) and stacks.owner(aws, caller.session) == cluster.name

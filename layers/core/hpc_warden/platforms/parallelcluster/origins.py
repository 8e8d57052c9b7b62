"""Which cluster made a thing. Most things carry only its name, which a later cluster may have taken."""

from collections.abc import Sequence

from hpc_warden.aws import stacks
from hpc_warden.aws.stacks import STACK_ID_TAG, STACK_NAME_TAG, Stack
from hpc_warden.model import Target
from hpc_warden.model.inventory import Origin
from hpc_warden.model.spend import Asset
from hpc_warden.platforms.origins import NODE, Origins
from hpc_warden.platforms.parallelcluster.names import CLUSTER_TAG, NAME, VERSION_TAG
from hpc_warden.platforms.parallelcluster.stack import predates
from hpc_warden.reading import Reading
from hpc_warden.text import quoted

_V2_NODE_TAG, _V2_STACK_TAG = "aws-parallelcluster-node-type", "Application"
_IMAGE_TAGS = ("parallelcluster:image_id", "parallelcluster:image_name")


def _trace(reading: Reading, _clusters: Sequence[Target], things: Sequence[Asset]) -> dict[str, Origin]:
    named = [(thing, name) for thing in things if (name := _stack_name(thing))]
    live = list(stacks.every(reading.aws)) if named else []
    by_name, ids = {stack.stack_name: stack for stack in live}, {stack.stack_id for stack in live}
    return {thing.id: _origin(thing, name, by_name.get(name), ids) for thing, name in named}


def _stack_name(thing: Asset) -> str:
    tags = thing.tags
    if any(key in tags for key in _IMAGE_TAGS):
        return ""
    if CLUSTER_TAG in tags:
        return tags[CLUSTER_TAG]
    # Before 3.2, storage has the stack's version tag and not the cluster's name.
    return tags.get(_V2_STACK_TAG if _V2_NODE_TAG in tags else STACK_NAME_TAG, "")


def _origin(thing: Asset, stack_name: str, stack: Stack | None, live_ids: set[str]) -> Origin:
    is_version_2 = _V2_NODE_TAG in thing.tags and CLUSTER_TAG not in thing.tags
    name = quoted(stack_name.removeprefix("parallelcluster-") if is_version_2 else stack_name, 128)
    status, maker = stack.stack_status if stack else "", thing.tags.get(STACK_ID_TAG)
    # A stack that has rolled back stays listed, and has let go of everything.
    if status == "ROLLBACK_COMPLETE" or (stack is None and maker not in live_ids):
        return Origin(platform=NAME, cluster=name, outlived=f"cluster {name}")
    if stack and maker not in live_ids and _is_of_an_earlier_one(thing, stack):
        return Origin(platform=NAME, cluster=name, outlived=f"an earlier cluster named {name}")
    return Origin(platform=NAME, cluster=name, unsure=status.endswith(("_IN_PROGRESS", "DELETE_FAILED")))


def _is_of_an_earlier_one(thing: Asset, stack: Stack) -> bool:
    # Login nodes take their tags from a nested stack, which an update may have replaced.
    if STACK_ID_TAG in thing.tags and (thing.noun != NODE or thing.tags.get(STACK_NAME_TAG) == stack.stack_name):
        return True
    return predates(thing.created_at, stack)


ORIGINS = Origins((CLUSTER_TAG, VERSION_TAG, _V2_NODE_TAG), _trace)

"""The tags of a cluster's queues and groups in one call, for a scan of many clusters. PCS takes one for each."""

from hpc_warden.aws import tag_index
from hpc_warden.aws.errors import AWS_ERRORS
from hpc_warden.model import Tags
from hpc_warden.model.facts import GROUPS, QUEUES, TAGS
from hpc_warden.model.snapshot import Fact
from hpc_warden.reading import Reading

INDEXED_TAGS: Fact[dict[str, Tags]] = Fact("group-tags", {})
"""By ARN. Whatever it lacks is asked of PCS."""

# PCS's default quota of clusters in a region. Up to there, asking PCS itself is cheap enough, and never lags.
_FEW_CLUSTERS = 5
_LAG_SECONDS = 3600


def read(reading: Reading) -> dict[str, Tags]:
    """The index is believed only if it has the cluster's own tags just as PCS gave them."""
    commons, own = reading.depth.commons, reading.peek(TAGS)
    if not (commons and own and reading.policy.tags) or commons.count(reading.aws, "PCS tags") <= _FEW_CLUSTERS:
        return {}
    children = (*reading.peek(QUEUES), *reading.peek(GROUPS))
    settled = [each.id for each in children if reading.now - (each.modified_at or reading.now) > _LAG_SECONDS]
    try:
        found = tag_index.indexed_tags(reading.aws, [reading.target.id, *settled]) if settled else {}
    except AWS_ERRORS:
        return {}
    return found if found.get(reading.target.id) == own else {}

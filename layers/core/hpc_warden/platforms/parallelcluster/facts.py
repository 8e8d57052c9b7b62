"""The facts that only ParallelCluster has."""

from msgspec import Struct
from packaging.version import Version

from hpc_warden import releases
from hpc_warden.aws.launch_templates import TemplateVersion
from hpc_warden.aws.stacks import Stack
from hpc_warden.model.resources import Node, Release
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.parallelcluster.config import Config


class LaunchHistory(Struct, frozen=True):
    """What CloudTrail shows of the head node's last hours."""

    seen: bool = False
    """Whether it shows any call by the head node. If not, the absence of launches proves nothing."""
    last_scaled_at: float | None = None
    """When the head node last launched or terminated a node, or tried to."""


class FleetItem(Struct, frozen=True):
    status: str
    nested: bool
    """It has the layout of 3.2 and later."""
    since: float | None = None
    """When it got its status."""


class Alarm(Struct, frozen=True):
    state: str
    since: float | None


STACK: Fact[Stack | None] = Fact("cluster", None)
CONFIG: Fact[Config] = Fact("queues", Config())
TEMPLATES: Fact[dict[str, TemplateVersion] | None] = Fact("launch-templates", None)
"""The latest version of each in the region, by name. None when they cannot be compared with the config."""
SCHEDULER: Fact[str] = Fact("scheduler", "")
FLEET_ITEM: Fact[FleetItem] = Fact("fleet", FleetItem("", nested=True))
FLEET: Fact[str] = Fact("fleet", "")
ALARMS: Fact[dict[str, Alarm]] = Fact("alarms", {})
"""The state of each head-node alarm, by what it watches."""
HEAD: Fact[Node | None] = Fact("nodes", None, bulky=True)
"""None when EC2 no longer shows it. It does not apply while the stack may be creating it."""
LAUNCH_HISTORY: Fact[LaunchHistory] = Fact("launch-history", LaunchHistory(), bulky=True)
"""It applies only to a fleet that would be stopped if it has been idle."""


def parsed_version(release: Release | None) -> Version | None:
    return releases.parse(release.version) if release else None

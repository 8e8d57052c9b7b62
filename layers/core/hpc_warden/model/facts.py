"""The facts that the shared rules judge. A platform supplies those that it has, and may define others."""

from hpc_warden.model.dependencies import Dependency
from hpc_warden.model.memory import Occurrence, OccurrenceKind
from hpc_warden.model.resources import (
    Group,
    Image,
    ImageUse,
    Kubernetes,
    Link,
    Node,
    Queue,
    Release,
    Resource,
    Slurm,
    TemplateImage,
)
from hpc_warden.model.snapshot import Fact, Snapshot
from hpc_warden.model.spend import Asset, Usage
from hpc_warden.model.tags import CostTags, Taggable, Tags
from hpc_warden.model.targets import Target

CLUSTER: Fact[Resource | None] = Fact("cluster", None)
CAUSE: Fact[str] = Fact("cause", "")
"""Why the cluster failed, where that takes a read of its own."""
QUEUES: Fact[tuple[Queue, ...]] = Fact("queues", ())
GROUPS: Fact[tuple[Group, ...]] = Fact("groups", ())
NODES: Fact[tuple[Node, ...]] = Fact("nodes", (), bulky=True)

TAGS: Fact[Tags] = Fact("tags", {})
"""The cluster's own."""
DECLARED_TAGS: Fact[tuple[tuple[str, str], ...]] = Fact("queues", ())
"""Where one config says what all nodes start with: the pairs in it that no queue or group stands for."""
LINKS: Fact[tuple[Link, ...]] = Fact("links", ())
TAGGABLES: Fact[tuple[Taggable, ...]] = Fact("group-tags", ())
"""All but nodes and what is attached to them. Parents come before their children."""
OWNERS: Fact[dict[str, Tags]] = Fact("owners", {})
"""By id, the tags that say whose a queue or group is, if it is not among the taggables and the pass needs to know."""
NODE_TAGGABLES: Fact[tuple[Taggable, ...]] = Fact("attachments", (), bulky=True)

ASSETS: Fact[tuple[Asset, ...]] = Fact("storage", ())
FEES: Fact[tuple[Usage, ...]] = Fact("cluster", ())
"""What the cluster itself costs, beside its nodes and assets."""
UNEXAMINED: Fact[tuple[str, ...]] = Fact("storage", ())
"""What it may use and pay for that no evidence shows, as in "file systems that an AMI or a script mounts"."""

RELEASE: Fact[Release | None] = Fact("release", None)
SLURM: Fact[Slurm] = Fact("slurm-version", Slurm(""))
KUBERNETES: Fact[tuple[Kubernetes, ...]] = Fact("kubernetes", ())
IMAGE_USES: Fact[tuple[ImageUse, ...]] = Fact("launch-templates", ())
TEMPLATE_IMAGES: Fact[dict[str, TemplateImage]] = Fact("launch-templates", {})
"""Under keys of the platform's own. While it is unread, `IMAGE_USES` has the AMIs that the other settings name."""
SYSTEMS: Fact[dict[str, tuple[str, ...]]] = Fact("systems", {})
"""By resource: the operating systems that its settings name, and whose ends the platform's own check tells."""
IMAGES: Fact[dict[str, Image]] = Fact("images", {})
"""By id. It has those of the nodes too. One that is in use and absent is gone."""
DEPENDENCIES: Fact[tuple[Dependency, ...]] = Fact("dependencies", ())
"""All that launches need, whether or not it is lost."""

LAUNCH_FAILURES: Fact[tuple[Occurrence, ...]] = Fact("launch-failures", (), bulky=True)
NODE_FAILURES: Fact[tuple[Occurrence, ...]] = Fact("node-failures", (), bulky=True)
JOB_FAILURES: Fact[tuple[Occurrence, ...]] = Fact("failed-jobs", (), bulky=True)
UNCOUNTED_QUEUES: Fact[frozenset[str]] = Fact("failed-jobs", frozenset(), bulky=True)
"""Where failed jobs are read queue by queue: the names of those that were not read in full."""
HAS_SCALING_LOG: Fact[bool] = Fact("logs", False, bulky=True)
"""Whether launch and node failures are read from a log, which someone may switch off."""
# Where a read finds each kind of occurrence. The other kinds come only from events.
SOURCES: dict[OccurrenceKind, Fact[tuple[Occurrence, ...]]] = {
    "launch": LAUNCH_FAILURES,
    "bootstrap": NODE_FAILURES,
    "termination": NODE_FAILURES,
    "job": JOB_FAILURES,
}

MEMBERS: Fact[tuple[Target, ...]] = Fact("clusters", ())
"""For an account: the clusters in it."""
ORGANIZATION: Fact[tuple[Target, ...]] = Fact("organization", ())
"""For the home account: the other accounts in the policy's organisational units."""
COST_TAGS: Fact[CostTags] = Fact("billing", CostTags())
"""For the home account. It does not apply where billing may not be asked."""


def resources_in(snapshot: Snapshot) -> list[Resource]:
    cluster = snapshot.value(CLUSTER)
    return [*([cluster] if cluster else []), *snapshot.value(QUEUES), *snapshot.value(GROUPS)]

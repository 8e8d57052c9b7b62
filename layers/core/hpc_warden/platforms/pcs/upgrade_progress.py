"""How far PCS's rolling procedure has come. Nothing is stored: it all follows from what is running."""

from typing import Any, Literal

from msgspec import Struct
from packaging.version import Version

from hpc_warden import releases
from hpc_warden.model.facts import CLUSTER, GROUPS, IMAGE_USES, IMAGES, NODES, QUEUES
from hpc_warden.model.resources import Group, Image, ImageUse, Node, Resource
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.pcs.facts import CLI_FILTERS, GROUP_RECORDS
from hpc_warden.platforms.pcs.upgrade_route import Route
from hpc_warden.rules.checks import Context
from hpc_warden.text import listed

FACTS: tuple[Fact[Any], ...] = (QUEUES, GROUPS, NODES, IMAGE_USES, IMAGES)
# The first agent that starts the version of slurmd that the controller names.
OLDEST_AGENT = Version("1.5.1")
_FIRST_TO_ROLL_WITH_CLI_FILTERS = Version("25.11")
# A change of any setting moves `modifiedAt` too. Without a limit, one would cast doubt on a static node for ever.
RECENT_SECONDS = 14 * 86400


class Fleet(Struct, frozen=True, kw_only=True):
    """One node group with its AMI and nodes."""

    group: Group
    is_login: bool
    """It is in no queue. Nothing else marks a login group."""
    use: ImageUse
    image: Image | None
    fault: str
    """Why it needs another AMI, as a clause that follows the group's name. Empty if it needs none."""
    on_other_image: list[Node]
    """PCS replaces these by itself."""
    on_older_slurm: list[Node]
    """Launched before a recent change of the cluster, which may have been its update."""
    in_doubt: list[Node]
    """They may run an older Slurm, and only a person can tell."""


class Task(Struct, frozen=True):
    kind: Literal["images", "nodes", "controller"]
    is_login: bool = False
    left: tuple[Fleet, ...] = ()
    """The groups that it has yet to be done for."""

    @property
    def is_done(self) -> bool:
        return self.kind != "controller" and not self.left

    @property
    def to_change(self) -> list[Fleet]:
        return [fleet for fleet in self.left if fleet.fault]


class Progress(Struct, frozen=True):
    fleets: list[Fleet]
    tasks: list[Task]
    """In order, up to the next update of the controller; or to the end, if none is left."""
    changing: list[Resource]
    obstacles: list[str]
    """Each stops every command."""

    @property
    def task(self) -> Task | None:
        return next((task for task in self.tasks if not task.is_done), None)


def progress(context: Context, route: Route) -> Progress:
    """Needs all of `FACTS`."""
    cluster = context.need(CLUSTER)
    assert cluster is not None
    uses = {use.resource: use for use in context.need(IMAGE_USES)}
    launching = [group for group in context.need(GROUPS) if group.state != "deleting"]
    fleets = [
        _fleet(context, route, cluster, group, uses.get(group.name, ImageUse(group.name, "")))
        for group in launching
        if group.status != "CREATE_FAILED"
    ]
    # Static groups first: their nodes are replaced at once, and so show whether an AMI boots.
    fleets.sort(key=lambda fleet: (not fleet.group.minimum, fleet.group.name))
    tasks = _tasks(fleets, route)
    task = next((task for task in tasks if not task.is_done), None)
    # PCS updates a controller only while everything is ACTIVE. After the last update, only unfinished groups matter.
    unfinished = [fleet.group for each in tasks for fleet in each.left]
    watched = [cluster, *context.need(QUEUES), *context.need(GROUPS)] if route.hops else [cluster, *unfinished]
    may_resend = cluster.runs_on and task is not None and task.kind == "controller"
    out_of_order = [each for each in watched if each.state != "ready" and not each.in_transition]
    obstacles = [_not_active(context, each) for each in out_of_order if not (each is cluster and may_resend)]
    has_cli_filters = context.peek(CLI_FILTERS)
    if route.hops and has_cli_filters and Version(route.start) < _FIRST_TO_ROLL_WITH_CLI_FILTERS:
        obstacles.append(
            f"The cluster sets CliFilterPlugins, and with those PCS has no rolling update from Slurm {route.start}. "
            "Take that setting out until the upgrade is over. The other way is to scale every group to zero, which "
            "ends all jobs."
        )
    changing = [each for each in watched if each.in_transition]
    return Progress(fleets, tasks, list(dict.fromkeys(changing)), list(dict.fromkeys(obstacles)))


def _tasks(fleets: list[Fleet], route: Route) -> list[Task]:
    tasks = []
    for is_login in (False, True):
        if tier := [fleet for fleet in fleets if fleet.is_login == is_login]:
            tasks += [
                Task("images", is_login, tuple(fleet for fleet in tier if fleet.fault or fleet.on_other_image)),
                Task("nodes", is_login, tuple(fleet for fleet in tier if fleet.on_older_slurm)),
            ]
    return [*tasks, Task("controller")] if route.hops else tasks


def _not_active(context: Context, resource: Resource) -> str:
    cause = f" ({resource.cause})" if resource.cause else ""
    if resource.status.startswith("SUSPEND"):
        way_out = "Ask AWS Support whether an update revives it; otherwise create a new cluster."
    elif resource.runs_on:
        way_out = "It must be ACTIVE: correct the cause, and send its last update again."
    else:
        way_out = "It must be ACTIVE or gone; `hpc-warden scan` says what to do."
    return f"The {context.words.noun(resource)} {resource.name} is {resource.status}{cause}. {way_out}"


def lack(image: Image, route: Route) -> str:
    """Why the AMI will not do for the next step, as a clause that follows its id. Empty if it will."""
    if route.hops and not image.slurm:
        return "does not say which Slurm it has"
    if missing := [version for version in route.needs if image.lacks_slurm(version)]:
        return f"lacks Slurm {listed(missing)}"
    agent = releases.parse(image.agent)
    if route.hops and agent and agent < OLDEST_AGENT:
        return f"has PCS agent {image.agent}, older than {OLDEST_AGENT}"
    return ""


def _fleet(context: Context, route: Route, cluster: Resource, group: Group, use: ImageUse) -> Fleet:
    images = context.need(IMAGES)
    template = next(each for each in context.need(GROUP_RECORDS) if each.arn == group.id).custom_launch_template
    # Nothing says when PCS resolves $Latest or $Default, so it may be launching an earlier version's AMI.
    may_float = use.from_template and template is not None and template.version.startswith("$")
    is_fixed = bool(use.image) and not may_float
    image = images.get(use.image)
    if not is_fixed:
        fault = "names no fixed AMI, so what it launches cannot be seen" if route.hops else ""
    elif image is None or not image.available:
        fault = f"uses {use.image}, which is deregistered, disabled or no longer shared"
    else:
        fault = f"uses {image.id}, which {words}" if (words := lack(image, route)) else ""

    on_other_image, on_older_slurm, in_doubt = [], [], []
    for node in context.need(NODES):
        if not node.alive or node.group != group.id or fault:
            continue
        its_image = images.get(node.image, Image(id=node.image))
        slurm = _slurm_on(context, route, cluster, node, its_image)
        if is_fixed and node.image != use.image and (slurm == "older" or lack(its_image, route)):
            on_other_image.append(node)
        elif slurm == "older":
            on_older_slurm.append(node)
        elif slurm == "unknown":
            in_doubt.append(node)
    return Fleet(
        group=group,
        is_login=not any(group.name in queue.groups for queue in context.need(QUEUES)),
        use=use,
        image=image,
        fault=fault,
        on_other_image=on_other_image,
        on_older_slurm=on_older_slurm,
        in_doubt=in_doubt,
    )


def _slurm_on(
    context: Context, route: Route, cluster: Resource, node: Node, image: Image
) -> Literal["current", "older", "unknown"]:
    """A node keeps the Slurm that the controller had at its launch, and no PCS call tells which that was."""
    has_older = any(Version(version) < Version(route.start) for version in image.slurm)
    if image.lacks_slurm(route.start):
        return "older"
    if image.slurm and not has_older:
        return "current"
    if cluster.modified_at is None:
        return "unknown"
    if cluster.modified_at == cluster.created_at:
        return "current"
    # AWS does not say whether `modifiedAt` is the start or the end of the last update, so allow for its length.
    if node.launched_at > cluster.modified_at + context.abilities.stuck_seconds:
        return "current"
    # Scaling pauses during an update, so a later node is most likely new. To replace it too might never end.
    if node.launched_at > cluster.modified_at:
        return "unknown"
    is_recent = context.now - cluster.modified_at <= RECENT_SECONDS
    return "older" if is_recent and not cluster.runs_on else "unknown"

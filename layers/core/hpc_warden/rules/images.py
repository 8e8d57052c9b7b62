"""The AMIs that a cluster launches from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from hpc_warden import releases
from hpc_warden.actions.image_needs import AGENT, Shortfall, shortfalls
from hpc_warden.model.facts import GROUPS, IMAGE_USES, IMAGES, NODES, SLURM, SYSTEMS, TAGS, TEMPLATE_IMAGES
from hpc_warden.model.findings import Finding, Rule
from hpc_warden.model.instance_types import architecture, covers
from hpc_warden.model.resources import Image, ImageUse, Node
from hpc_warden.model.verdicts import Checked, Existing, Healthy, Superseded
from hpc_warden.policy import day_of, is_glob, matches_any
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import command
from hpc_warden.rules.coverage import UNMATCHED
from hpc_warden.rules.versions import END_OF_LIFE, UNVERIFIED, end_of_life, ends_soon
from hpc_warden.text import counted, listed

IMAGE = Rule(
    "versions.image",
    "warning",
    "An AMI is not the approved one, is deprecated or soon will be, is out of date, or lacks something that its nodes "
    "need, such as the cluster's Slurm version or a GPU driver. Critical, and sent at once, if no node can start from "
    "it: the AMI is gone or disabled, or is built for another architecture.",
    "Nodes start from software that nobody approved or maintains, or do not start at all.",
)

# The key of the finding that a roll ends, and the term under which the policy approves an AMI.
UNAPPROVED = "unapproved"
# What a finding rests on. Once that is out of sight, the finding is unchecked and not recovered.
_HAS_SLURM, _SYSTEM, _HEAD, _LAUNCHES = "slurm", "system", "head", "launches"


def configured_images(context: Context) -> dict[str, str]:
    """The AMI that each resource is set to, by its name."""
    return {use.resource: use.image for use in context.need(IMAGE_USES)}


def uses_by_resource(context: Context) -> dict[str, list[ImageUse]]:
    # An unread template may hide an AMI, so nothing closes meanwhile.
    context.use(TEMPLATE_IMAGES)
    uses = defaultdict(list)
    for use in context.need(IMAGE_USES):
        uses[use.resource].append(use)
    return dict(uses)


def _has_head(context: Context) -> bool:
    """A cluster's own AMI is its head node's, which is not mended by that node's end."""
    return any(node.alive and not node.group for node in context.peek(NODES))


def rest_of_the_resources(context: Context, judged: set[str]) -> Verdicts:
    """Closes an AMI check's findings on whatever it had no AMI to judge for."""
    # An AMI is a group's setting, or its queue's where it is defined inside one.
    no_ami = "group" if context.abilities.groups_inside_queues else "queue"
    resources = [resource for resource in context.resources() if resource.kind != no_ami]
    uses = uses_by_resource(context)
    has_head = _has_head(context)
    for resource in resources:
        on_default = context.abilities.default_images and resource.label not in uses and resource.state == "ready"
        if on_default and (has_head or resource.kind != "cluster"):
            # Nothing has held a default AMI against the approved one.
            yield Healthy(resource.label, terms=[])
    yield Existing([context.target.name, *uses, *(resource.label for resource in resources)])
    unsettled = [resource.label for resource in resources if resource.state != "ready" and resource.label not in uses]
    yield Checked([*judged, *unsettled])


@check("images.images", IMAGE, END_OF_LIFE, UNVERIFIED)
def images(context: Context) -> Verdicts:
    if not context.applies(IMAGES):
        # A file names its AMIs, and cannot say what they hold.
        for use in context.use(IMAGE_USES):
            yield from _approval(context, use, context.declared.image_for(use.resource))
    known, judged = context.need(IMAGES), set()
    parked = {group.label for group in context.need(GROUPS) if group.is_parked}
    for name, uses in uses_by_resource(context).items():
        approved = context.declared.image_for(name)
        usable = {use: known[use.image] for use in uses if use.image in known and known[use.image].available}
        launching = [] if name in parked else [use for use in uses if use.image and use.launches]
        gone = [use for use in launching if use not in usable]
        for use in uses:
            yield from _approval(context, use, approved)
        for use, image in usable.items():
            yield from _judge(context, use, image, vouched_for=approved == use.image)
            if use in launching:
                yield from (_lacking(context, use, each) for each in shortfalls(image, use.needs))
        if gone:
            yield _gone(context, name, gone)
        if len(usable) == len(uses):
            unvouched = [image for image in usable.values() if image.id != approved]
            looked_at = {
                UNAPPROVED: bool(approved),
                _LAUNCHES: bool(launching),
                _HEAD: name == context.target.name and _has_head(context),
                _HAS_SLURM: all(image.slurm for image in unvouched),
                AGENT: all(image.agent for image in unvouched),
                _SYSTEM: all(image.system for image in unvouched),
            }
            yield Healthy(name, terms=filter(looked_at.get, looked_at))
        elif gone:
            judged.add(name)
            yield Superseded(name)
    yield from _on_default_images(context)
    yield from rest_of_the_resources(context, judged)


def _titled(context: Context, name: str) -> str:
    """A resource that has an AMI, with its noun."""
    kind = "queue" if context.abilities.groups_inside_queues else "group"
    named = next((each for each in context.resources() if each.label == name and each.kind == kind), None)
    if named:
        return f"{context.words.noun(named)} {name}"
    return "the cluster" if name == context.target.name else name


def _uses(use: ImageUse) -> str:
    source = f" (from {use.source})" if use.source else ""
    return f"{use.resource} {'uses' if use.certain else 'may use'} {use.image}{source}"


def _gone(context: Context, name: str, uses: list[ImageUse]) -> Finding:
    use, known = max(uses, key=lambda each: each.certain), context.need(IMAGES)
    is_disabled = use.image in known and known[use.image].disabled
    fate = "disabled" if is_disabled else "deregistered, disabled or no longer shared"
    source = f" It comes from {use.source}." if use.source else ""
    summary = f"{name} {'cannot' if use.certain else 'may be unable to'} start nodes: {use.image} is {fate}.{source}"
    remedy = _way_off(context, use)
    if is_disabled:
        enable = command(context.target, "aws ec2 enable-image", image_id=use.image)
        remedy = f"If it was disabled by mistake, run {enable}. Otherwise change it. {remedy}"
    word = "disabled" if is_disabled else "gone"
    return context.finding(
        IMAGE,
        name,
        summary,
        remedy,
        key="gone",
        severity="critical" if use.certain else "warning",
        urgent=True,
        headline=f"the AMI of {_titled(context, name)} is {word}",
        cause=[each.image for each in uses],
        shared=f"AMI {use.image} is {word}",
    )


def _lacking(context: Context, use: ImageUse, shortfall: Shortfall) -> Finding:
    name, summary, remedy = use.resource, f"{_uses(use)}, which {shortfall.words}.", _way_off(context, use)
    # A node that runs it shows that the type's name has misled us.
    is_running = any(node.alive and node.image == use.image for node in _nodes_of_its_types(context, use))
    terms = [_LAUNCHES, AGENT] if shortfall.key == AGENT else [_LAUNCHES]
    if not (shortfall.fatal and use.certain) or is_running:
        return context.finding(IMAGE, name, summary, remedy, key=shortfall.key, terms=terms)
    headline = f"{_titled(context, name)} cannot boot its AMI"
    return context.finding(
        IMAGE,
        name,
        summary,
        remedy,
        key=shortfall.key,
        terms=terms,
        severity="critical",
        urgent=True,
        headline=headline,
        cause=use.image,
    )


def _nodes_of_its_types(context: Context, use: ImageUse) -> Iterator[Node]:
    return (node for node in context.peek(NODES) if covers(use.needs.instance_types, node.instance_type))


def _on_default_images(context: Context) -> Iterator[Finding]:
    """Groups that have an approved AMI, and name none."""
    if not context.abilities.default_images or context.abilities.groups_inside_queues:
        return
    uses = uses_by_resource(context)
    for group in context.need(GROUPS):
        name, approved = group.label, context.declared.image_for(group.label)
        if approved and name not in uses and group.family not in ("FARGATE", "ECS_MANAGED_INSTANCES"):
            summary = f"{name} names no AMI of its own, so nothing shows that it runs the approved one, {approved}."
            remedy = "Name that AMI for it, or leave it out of `images` in the policy."
            yield context.finding(UNVERIFIED, name, summary, remedy, key="image")


def unfit(context: Context, use: ImageUse, wanted: str) -> str:
    """Why a group cannot go from its AMI to that one."""
    return unfit_among(context.need(IMAGES), context.use(SLURM).demanded_of_images, use, wanted)


def unfit_among(known: Mapping[str, Image], slurm: str, use: ImageUse, wanted: str) -> str:
    old, new = known.get(use.image), known.get(wanted)
    if new is None or not new.available or new.pending:
        return f"{wanted} is not available in this account and region"
    # The instance types know better than the old AMI, which may be the wrong one.
    by_types = set(map(architecture, use.needs.instance_types)) - {""}
    runs = by_types or {old.architecture if old else new.architecture}
    if new.architecture not in runs:
        return f"{wanted} is built for {new.architecture}, and the group runs {listed(sorted(runs))}"
    if new.lacks_slurm(slurm):
        return f"{wanted} lacks Slurm {slurm}"
    return next((f"{wanted} {each.words}" for each in shortfalls(new, use.needs)), "")


def _way_off(context: Context, use: ImageUse) -> str:
    """The remedy for an AMI. It never gives the command for an approved one that is known not to work."""
    name, approved = use.resource, context.declared.image_for(use.resource)
    if not approved:
        return context.advice.change_image(context, name, None)
    another = "Approve another AMI under `images` in the policy"
    if approved == use.image:
        return f"{another}, which approves this one. {context.advice.change_image(context, name, None)}"
    # Only where it can be rolled is an approved AMI known to be one that this account must be able to see.
    is_known = context.applies(IMAGES) and (context.abilities.set_image or approved in context.need(IMAGES))
    if is_known and (reason := unfit(context, use, approved)):
        return f"{another}: {reason}."
    if any(image == approved for image, _ in context.memory.found("bad")):
        return f"{another}, or find out why nodes failed to boot on {approved}."
    return context.advice.change_image(context, name, approved)


def _approval(context: Context, use: ImageUse, approved: str | None) -> Iterator[Finding]:
    name = use.resource
    if not use.image:
        summary = f"The AMI of {name} is chosen at launch, so it cannot be checked."
        yield context.finding(UNVERIFIED, name, summary, "Name an AMI id for it.", key="image")
    elif approved and approved != use.image:
        summary = f"{_uses(use)}; the approved AMI is {approved}."
        remedy = _way_off(context, use)
        yield context.finding(IMAGE, name, summary, remedy, key=UNAPPROVED, terms=[UNAPPROVED])


def deprecation(context: Context, image: Image) -> str:
    """In words, if it has come or is within `warn_days`."""
    if image.deprecated_at is None:
        return ""
    day = day_of(image.deprecated_at)
    if image.deprecated_at <= context.now:
        return f"deprecated since {day}"
    left = counted((day - day_of(context.now)).days, "day")
    return f"due to be deprecated on {day}, in {left}" if ends_soon(context, day) else ""


def end_of_system(
    context: Context, name: str, image: Image, *, key: str, remedy: Callable[[], str]
) -> Iterator[Finding]:
    """Unless the resource's own settings name that system, in which case it is told of already."""
    system = releases.table().systems.get(image.system)
    if system is None or not ends_soon(context, system.ends) or image.system in context.use(SYSTEMS).get(name, ()):
        return
    what = f"{system.name}, which {name} runs on {image.id},"
    then = "" if image.system_proven else "Only the AMI's name says that it has that system."
    yield end_of_life(
        context, name, what, system.ends, remedy(), key=key, then=then, terms=[_SYSTEM], proven=image.system_proven
    )


def _judge(context: Context, use: ImageUse, image: Image, *, vouched_for: bool) -> Iterator[Finding]:
    name, slurm = use.resource, context.use(SLURM).demanded_of_images
    if words := deprecation(context, image):
        summary, terms = f"{_uses(use)}, {words}.", [_HEAD] if name == context.target.name and not use.launches else []
        yield context.finding(IMAGE, name, summary, _way_off(context, use), key="deprecated", terms=terms)
    yield from end_of_system(context, name, image, key=_SYSTEM, remedy=lambda: _way_off(context, use))
    if image.lacks_slurm(slurm):
        summary = f"{name} uses {image.id}, which has Slurm {listed(image.slurm)} but not the cluster's {slurm}."
        remedy = _way_off(context, use)
        yield context.finding(IMAGE, name, summary, remedy, key="slurm", terms=[_HAS_SLURM])
    elif slurm and not image.slurm and not vouched_for:
        summary = f"{name} uses {image.id}, which does not say which Slurm it has."
        remedy = f"Approve it under `images` in the policy, or put `Slurm: {slurm}` in the AMI's description."
        yield context.finding(UNVERIFIED, name, summary, remedy, key="image")


@check("images.unused_approvals", UNMATCHED)
def unused_approvals(context: Context) -> Verdicts:
    """Only in an entry for one cluster: a shared entry may well name groups that some clusters lack."""
    names = sorted(configured_images(context))
    source = context.policy.entry_giving("images", context.target, context.peek(TAGS))
    globs = [] if source is None or is_glob(source.match.name) else list(source.images)
    for glob in globs:
        if not any(matches_any(name, (glob,)) for name in names):
            summary = f"`images` approves an AMI for {glob}, which matches none of {listed(names)}."
            yield context.finding(UNMATCHED, context.target.name, summary, "Correct the name.", key=glob)
    yield Healthy(context.target.name)

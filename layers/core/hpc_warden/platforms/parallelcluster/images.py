"""Where a ParallelCluster's AMIs come from: its config, the official image, and its launch templates."""

from collections.abc import Iterable, Iterator
from functools import partial

from hpc_warden.aws.launch_templates import TemplateVersion, latest_listed, template_version
from hpc_warden.aws.stacks import Stack
from hpc_warden.kinds.nodes import INSTANCES
from hpc_warden.model.facts import CLUSTER, GROUPS, IMAGE_USES, IMAGES, SYSTEMS, TEMPLATE_IMAGES
from hpc_warden.model.resources import Group, ImageUse, Needs, TemplateImage, fixed_image
from hpc_warden.platforms.images import images_in_use
from hpc_warden.platforms.parallelcluster.facts import CONFIG, HEAD, SCHEDULER, TEMPLATES
from hpc_warden.platforms.parallelcluster.names import HEAD_NODE, NODE_TYPE_TAG
from hpc_warden.reading import Reading


def official_image(stack: Stack | None) -> str:
    return stack.parameter_values.get("OfficialAmi", "") if stack else ""


def read(reading: Reading, stack: Stack) -> None:
    reading.read(TEMPLATES, _latest)
    reading.read(TEMPLATE_IMAGES, _templates)
    reading.read(SYSTEMS, _systems)
    reading.read(IMAGE_USES, partial(_uses, stack=stack))
    reading.read(IMAGES, images_in_use)


def _latest(reading: Reading) -> dict[str, TemplateVersion] | None:
    groups, cluster = reading.need(GROUPS), reading.peek(CLUSTER)
    # During an update, the templates and the config are not of one moment.
    if not groups or reading.peek(SCHEDULER) == "awsbatch" or (cluster and cluster.in_transition):
        return None
    names = set(reading.need(CONFIG).template_names(reading.target.name).values())
    found = latest_listed(reading.sharing, names)
    others = {name: template_version(reading.aws, "$Latest", name=name) for name in sorted(names - found.keys())}
    return found | {name: version for name, version in others.items() if version}


def _templates(reading: Reading) -> dict[str, TemplateImage]:
    """By compute resource. The head node launches from `$Latest`, whoever made it, with any LaunchTemplateOverrides."""
    groups, latest = reading.need(GROUPS), reading.need(TEMPLATES) or {}
    return {group.id: latest[alias].image() for group in groups for alias in group.aliases if alias in latest}


def _systems(reading: Reading) -> dict[str, tuple[str, ...]]:
    config = reading.need(CONFIG)
    return dict.fromkeys([reading.target.name, HEAD_NODE, *config.images], config.systems)


def _uses(reading: Reading, stack: Stack) -> tuple[ImageUse, ...]:
    cluster, config = reading.target.name, reading.need(CONFIG)
    inherited = config.image or official_image(stack)
    found = list(_overrides(reading, inherited))
    overridden = {use.source for use in found}
    templates = reading.peek(TEMPLATE_IMAGES)
    usual = [g for g in config.groups if g.id not in templates or templates[g.id].source not in overridden]
    unused = {group.home for group in config.groups} - {group.home for group in usual}
    for name, image in config.images.items():
        if image and name not in unused:
            found.append(ImageUse(name, image, needs=_needs(reading, (g for g in usual if g.home == name))))
    inheriting = [name for name, image in config.images.items() if not image and name not in unused]
    launched = inherited if inheriting else ""
    if launched:
        found.append(ImageUse(cluster, launched, needs=_needs(reading, (g for g in usual if g.home in inheriting))))
    # The head node is launched once, so its AMI may be deregistered without harm.
    head = config.head_image or config.image
    if head and head != launched:
        found.append(ImageUse(HEAD_NODE, head, launches=False))
    found += [ImageUse(cluster, image, launches=False) for image in sorted(_head_images(reading) - {head, launched})]
    # Only to be held against an approved AMI: whatever else is wrong with it is the cluster's finding.
    found += [ImageUse(name, inherited, launches=False) for name in inheriting if reading.declared.image_for(name)]
    return tuple(found)


def _overrides(reading: Reading, inherited: str) -> Iterator[ImageUse]:
    config, templates = reading.peek(CONFIG), reading.peek(TEMPLATE_IMAGES)
    for group in config.groups:
        template, configured = templates.get(group.id), config.images[group.home] or inherited
        if template and configured and template.image not in ("", configured):
            needs = _needs(reading, [group])
            yield ImageUse(
                group.home, fixed_image(template.image), needs=needs, source=template.source, overriding=True
            )


def _needs(reading: Reading, groups: Iterable[Group]) -> Needs:
    types = dict.fromkeys(each for group in groups if not group.is_parked for each in group.instance_types)
    system = next(iter(reading.peek(SYSTEMS).get(reading.target.name, ())), "")
    return Needs(instance_types=tuple(types), product="ParallelCluster", system=system)


def _head_images(reading: Reading) -> set[str]:
    instances = (placed.instance for placed in reading.use(INSTANCES))
    running = {each.image for each in instances if each.alive and each.tags.get(NODE_TYPE_TAG) == "HeadNode"}
    # Someone may have taken its tags off.
    if (node := reading.use(HEAD)) and node.alive:
        running.add(node.image)
    return running

"""The AMIs of a PCS cluster's groups."""

from hpc_warden.model.facts import IMAGE_USES, IMAGES
from hpc_warden.model.resources import ImageUse, Needs, fixed_image
from hpc_warden.platforms.images import images_in_use
from hpc_warden.platforms.pcs import api
from hpc_warden.platforms.pcs.launching import launching_groups, template_of
from hpc_warden.reading import Reading


def read(reading: Reading) -> None:
    reading.read(IMAGE_USES, _image_uses)
    # The approved ones too, since a roll judges them before any group has them.
    reading.read(IMAGES, lambda r: images_in_use(r, r.declared.images.values()))


def _image_uses(reading: Reading) -> tuple[ImageUse, ...]:
    uses = []
    for group in launching_groups(reading):
        inherited = template_of(reading, group).image_id
        if image := group.ami_id or inherited:
            use = ImageUse(
                group.name,
                fixed_image(image),
                from_template=not group.ami_id,
                template_image=fixed_image(inherited),
                needs=_needs(group),
            )
            uses.append(use)
    return tuple(uses)


def _needs(group: api.Group) -> Needs:
    stages, health = group.node_lifecycle_actions.stages, group.instance_health_checks
    settings = health.health_monitoring.mode, health.deep_health_checks.on_start.profile
    features = {
        "lifecycle actions": bool(stages.node_bootstrapped or stages.node_ready),
        "instance health checks": any(setting != "NONE" for setting in settings),
    }
    return Needs(
        instance_types=tuple(config.instance_type for config in group.instance_configs),
        product="PCS",
        agent_features=tuple(filter(features.get, features)),
    )

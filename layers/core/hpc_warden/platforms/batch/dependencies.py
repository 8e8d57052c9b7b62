"""What the launches of Batch's compute environments need, and how a person replaces what is lost."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import structs

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.launch_templates import template_version
from hpc_warden.model import short_id
from hpc_warden.model.dependencies import Dependency, Kind, needs
from hpc_warden.platforms import dependencies
from hpc_warden.platforms.batch import updates
from hpc_warden.platforms.batch.api import ENVIRONMENTS, Environment, Template
from hpc_warden.platforms.template_repairs import new_template_version
from hpc_warden.reading import Reading
from hpc_warden.rules.commands import IF_MANAGED, Chosen, Value
from hpc_warden.rules.situation import Situation

_VERSION = Chosen("version")


def read(reading: Reading, replies: dict[str, Any]) -> None:
    dependencies.read(reading, lambda r: _needs(r, replies))


def _needs(reading: Reading, replies: dict[str, Any]) -> Iterator[Dependency]:
    aws = reading.aws.remembering(replies)
    for environment in reading.need(ENVIRONMENTS):
        if environment.status == "DELETING":
            continue
        name, template = environment.compute_environment_name, environment.compute_resources.launch_template
        own = needs(name, _named(environment))
        found = {each.label: each for each in own}
        for choice in (template, *template.overrides) if template else ():
            for each in reading.attempt(_with_template, aws, own, name, choice) or ():
                # With overrides, no one template serves every instance type.
                is_partial = template and template.overrides and each.template
                found.setdefault(each.label, structs.replace(each, harm="some launches") if is_partial else each)
        yield from found.values()


def _named(environment: Environment) -> list[tuple[Kind, str]]:
    resources = environment.compute_resources
    uses_spot_fleet = resources.type == "SPOT" and resources.allocation_strategy == "BEST_FIT"
    # IAM does not delete a service-linked role that is in use.
    is_linked = "/aws-service-role/" in environment.service_role
    return [
        *(("subnet", id_) for id_ in resources.subnets),
        *(("security group", id_) for id_ in resources.security_group_ids),
        ("instance profile", short_id(resources.instance_role)),
        ("key pair", resources.ec2_key_pair),
        ("placement group", resources.placement_group),
        ("role", resources.spot_iam_fleet_role if uses_spot_fleet else ""),
        ("role", "" if is_linked else environment.service_role),
    ]


def _with_template(aws: Aws, own: list[Dependency], environment: str, template: Template) -> list[Dependency]:
    id_, name, version = template.launch_template_id, template.launch_template_name, template.version
    if not (id_ or name):
        return own
    found = template_version(aws, version, id_=id_, name=name)
    return dependencies.with_template(own, environment, (id_ or name, version), found)


def replace(situation: Situation, lost: Dependency) -> str:
    environment = updates.environment_named(situation, lost.resource)
    resources, goal = environment.compute_resources, f"without {lost.label}"
    if lost.kind == "role":
        return (
            f"Create {lost.label} again, with the same path, trust and policies. If the environment is INVALID by "
            f"then, see {updates.describe(situation.target, environment.compute_environment_arn)} for the reason."
        )
    again = f"Create a {lost.kind} of the same name, which ends no job. Or replace it. "
    first = again if lost.kind in ("key pair", "placement group") and not lost.id.startswith("pg-") else ""
    if lost.kind == "launch template" or lost.template:
        choose, settings = _other_template(situation, environment, lost)
        if resources.launch_template and resources.launch_template.overrides:
            edit = "Then name it in the environment's launchTemplate, and keep the rest of that, overrides included."
            return f"{first}{choose} {edit} {updates.what_a_change_takes(environment)}"
    else:
        choose, settings = _other_setting(environment, lost)
    if not resources.has_instances:
        update = updates.update(situation.target, environment.compute_environment_arn, compute_resources=settings)
        return f"{choose} Run {update}. On Fargate that replaces no instance. {IF_MANAGED}"
    return first + updates.to_settings(situation, environment, goal, choose, settings)


def _other_template(
    situation: Situation, environment: Environment, lost: Dependency
) -> tuple[str, Mapping[str, Value]]:
    template: str | Chosen
    if lost.template:
        template, choose = lost.template[0], new_template_version(situation, lost, _VERSION)
    else:
        template = Chosen("template")
        meaning = f"the id of a launch template to take the place of {lost.id}"
        choose = f"Before its next update, set {template.set_to(meaning)}, and {_VERSION.set_to('its version')}."
    named: dict[str, Value] = {"launchTemplateId": template, "version": _VERSION}
    # Left out, it may fall back to the default, with which a custom AL2023 AMI does not join EKS.
    if (old := environment.compute_resources.launch_template) and old.userdata_type:
        named["userdataType"] = old.userdata_type
    return choose, {"launchTemplate": named}


def _other_setting(environment: Environment, lost: Dependency) -> tuple[str, Mapping[str, Value]]:
    resources, new = environment.compute_resources, Chosen(lost.kind.removeprefix("instance ").replace(" ", "_"))
    settings: dict[Kind, Mapping[str, Value]] = {
        "subnet": {"subnets": [new if each == lost.id else each for each in resources.subnets]},
        "security group": {
            "securityGroupIds": [new if each == lost.id else each for each in resources.security_group_ids]
        },
        "instance profile": {"instanceRole": new},
        "key pair": {"ec2KeyPair": new},
        "placement group": {"placementGroup": new},
    }
    word = "id" if lost.kind in ("subnet", "security group") else "name"
    return f"Set {new.set_to(f'the {word} of another {lost.kind}')}.", settings[lost.kind]

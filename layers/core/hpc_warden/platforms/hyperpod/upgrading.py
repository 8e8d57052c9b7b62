"""Which instance groups are behind, and what each should move to."""

from collections.abc import Sequence

from hpc_warden.model.findings import Finding
from hpc_warden.model.upgrades import Upgrade
from hpc_warden.platforms.hyperpod import images
from hpc_warden.platforms.hyperpod.api import DESCRIPTION, InstanceGroup
from hpc_warden.rules import lags
from hpc_warden.rules.checks import Context
from hpc_warden.rules.images import IMAGE
from hpc_warden.rules.images import images as named_images
from hpc_warden.rules.lags import Lag
from hpc_warden.text import listed


class GroupLag(Lag, frozen=True, kw_only=True):
    group: InstanceGroup
    needs_ami: bool
    """It must be given one: the approved AMI, or else another of its owner's."""
    can_wait: bool = False
    """Nothing presses, and HyperPod is set to update it."""


def upgrade(context: Context, findings: Sequence[Finding]) -> Upgrade:
    groups = context.use(DESCRIPTION).instance_groups
    version = listed(sorted(set(map(version_of, groups))), 2) if groups else ""
    faults = [each for each in findings if not _is_patch_date(context, each)]
    return lags.standing(context, faults, lags_of(context, findings), version)


def version_of(group: InstanceGroup) -> str:
    if group.current_image_release_version:
        return f"HyperPod AMI {group.current_image_release_version}"
    return group.current_image_id if group.current_image_id.startswith("ami-") else "Untracked AMI"


def is_updating(group: InstanceGroup) -> bool:
    last, desired = group.software_update_status, group.desired_image_release_version
    # After a failed update, the desired release may stay ahead for good.
    is_due = desired not in ("", group.current_image_release_version) and last in ("", "Succeeded")
    return is_due or group.status == "SystemUpdating" or last.endswith(("Pending", "InProgress"))


def _is_patch_date(context: Context, finding: Finding) -> bool:
    """It is a notice of what will happen, and says nothing of being behind."""
    return finding.id == context.finding_id(IMAGE, finding.resource, images.PATCH)


def lags_of(context: Context, findings: Sequence[Finding]) -> list[Lag]:
    """Most pressing first."""
    found: list[Lag] = list(lags.of_kubernetes(context, findings))
    for group in context.peek(DESCRIPTION).instance_groups:
        about = lags.about_images(findings, group.instance_group_name)
        # Of an AMI that HyperPod does not track, a mere note is only a guess from its name.
        known = (each for each in about if each.severity != "info" or group.image_version_status)
        if faults := [each for each in known if not _is_patch_date(context, each)]:
            found.append(_lag(context, group, faults))
    return sorted(found, key=lambda lag: lag.rank)


def has_own_ami(group: InstanceGroup) -> bool:
    return group.current_image_id.startswith("ami-") and not group.image_version_status


def _lag(context: Context, group: InstanceGroup, faults: list[Finding]) -> GroupLag:
    name = group.instance_group_name
    approved = context.declared.image_for(name)
    is_own_at_fault = has_own_ami(group) and any(each.check == named_images.id for each in faults)
    needs_ami = bool(approved) or is_own_at_fault
    can_wait = group.updates_itself and not needs_ami and all(each.severity == "info" for each in faults)
    other_ami = approved if approved and approved != group.current_image_id else "another AMI"
    return GroupLag(
        resource=name,
        version=version_of(group),
        target=other_ami if needs_ami else "latest",
        next_step=f"Wait for {name} to be updated" if can_wait or is_updating(group) else f"Back up and update {name}",
        findings=faults,
        ends=images.last_month(group) if context.peek(DESCRIPTION).orchestrator.eks else None,
        group=group,
        needs_ami=needs_ami,
        can_wait=can_wait,
    )

"""The launch templates of a PCS cluster's groups."""

from contextlib import suppress

from hpc_warden.aws.errors import AWS_ERRORS
from hpc_warden.aws.launch_templates import TemplateData, TemplateVersion, latest_listed, template_version
from hpc_warden.model.snapshot import Fact
from hpc_warden.platforms.pcs import api
from hpc_warden.platforms.pcs.facts import GROUP_RECORDS
from hpc_warden.reading import Reading

# By group name. None for a template that is gone, and absent for a group that has none of its own.
TEMPLATES: Fact[dict[str, TemplateVersion | None]] = Fact("launch-templates", {})


def launching_groups(reading: Reading) -> list[api.Group]:
    return [group for group in reading.use(GROUP_RECORDS) if group.status not in ("DELETING", "CREATE_FAILED")]


def templates(reading: Reading) -> dict[str, TemplateVersion | None]:
    # Groups tend to share their template.
    aws, groups = reading.aws.remembering({}), launching_groups(reading)
    ids = {group.custom_launch_template.id for group in groups if group.custom_launch_template}
    latest: dict[str, TemplateVersion] = {}
    # If it fails, each is asked for by itself.
    with suppress(*AWS_ERRORS):
        latest = latest_listed(reading.sharing, ids)
    found: dict[str, TemplateVersion | None] = {}

    def fetch(group: str, template: api.Template) -> None:
        listed = latest.get(template.id)
        is_the_latest = listed is not None and template.version in ("$Latest", str(listed.version_number))
        found[group] = listed if is_the_latest else template_version(aws, template.version, id_=template.id)

    for group in groups:
        if group.custom_launch_template:
            reading.attempt(fetch, group.name, group.custom_launch_template)
    return found


def template_of(reading: Reading, group: api.Group) -> TemplateData:
    version = reading.use(TEMPLATES).get(group.name)
    return version.launch_template_data if version else TemplateData()

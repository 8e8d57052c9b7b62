"""The storage that Batch's job definitions and launch templates name. Batch makes none, so none counts as its own."""

from collections.abc import Iterator
from typing import Any

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.launch_templates import template_version
from hpc_warden.kinds import efs
from hpc_warden.model.spend import storage_ids
from hpc_warden.platforms.assets import KUBERNETES_MOUNTS, SCRIPT_MOUNTS, Clue, Mention, Unexamined, of_template
from hpc_warden.platforms.batch.api import ENVIRONMENTS, Template
from hpc_warden.platforms.batch.definitions import REVISIONS
from hpc_warden.reading import Reading

_S3_FILES = "S3 Files"
_REMEMBERED = "definitions mount "


def evidence(reading: Reading, replies: dict[str, Any]) -> Iterator[Clue]:
    for name in _of_definitions(reading):
        yield Unexamined("the S3 file systems that jobs mount") if name == _S3_FILES else Mention(name, efs.KIND)
    aws = reading.aws.remembering(replies)
    for environment in reading.use(ENVIRONMENTS):
        template = environment.compute_resources.launch_template
        if template and environment.status != "DELETING":
            for choice in (template, *template.overrides):
                yield from reading.attempt(_of_template, aws, choice) or ()
        if environment.compute_resources.has_instances or environment.type == "UNMANAGED":
            yield SCRIPT_MOUNTS
        if environment.container_orchestration_type == "EKS":
            yield KUBERNETES_MOUNTS


def _of_template(aws: Aws, template: Template) -> list[Mention]:
    id_, name = template.launch_template_id, template.launch_template_name
    found = template_version(aws, template.version, id_=id_, name=name) if id_ or name else None
    return list(of_template(found.launch_template_data)) if found else []


def _of_definitions(reading: Reading) -> list[str]:
    """Where a pass does not read every definition, the ids are kept in between. No write rests on them."""
    cursors = reading.cursors
    kept = {key.removeprefix(_REMEMBERED): at for key, at in cursors.items() if key.startswith(_REMEMBERED)}
    if reading.is_put_off(REVISIONS):
        return list(kept)
    revisions, names = reading.use(REVISIONS), set[str]()
    for volume in (volume for definition in revisions.items for volume in definition.volumes):
        names.update(storage_ids(volume.efs_volume_configuration.file_system_id))
        if volume.s3files_volume_configuration:
            names.add(_S3_FILES)
    for name, seen_at in kept.items():
        if revisions.are_all or seen_at < (revisions.round_began_at or 0):
            del cursors[_REMEMBERED + name]
    # With no time where one pass reads them all, so that the memory is not written again each time.
    cursors |= {_REMEMBERED + name: 0 if revisions.are_all else reading.now for name in sorted(names)}
    return sorted(key.removeprefix(_REMEMBERED) for key in cursors if key.startswith(_REMEMBERED))

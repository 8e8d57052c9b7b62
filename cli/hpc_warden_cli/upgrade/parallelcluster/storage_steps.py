"""The steps that keep a cluster's data."""

import re
from collections.abc import Iterator

from hpc_warden.platforms.parallelcluster.commands import install_command
from hpc_warden.rules.commands import Chosen, Value, command
from hpc_warden.text import listed
from hpc_warden_cli.upgrade.parallelcluster import accounting
from hpc_warden_cli.upgrade.parallelcluster.markdown import Section, bullets, code, shell
from hpc_warden_cli.upgrade.parallelcluster.move import CONFIG_FILE, Move
from hpc_warden_cli.upgrade.parallelcluster.settings import Association, is_false, is_true, number
from hpc_warden_cli.upgrade.parallelcluster.storage import Store

# A declared size is a user's text.
_WORDS = re.compile(r"[A-Za-z0-9 ,']+")
_STATE = "Reservations[].Instances[].State.Name"
_KEYS_BESIDE_ID = {
    "Ebs": "and no other key",
    "FsxLustre": "and no other key, not even `DeletionPolicy`",
    "Efs": "with no other key but `EncryptionInTransit`, `IamAuthorization` and `AccessPointId`",
}


def _name(store: Store) -> str:
    return f"{store.noun} {code(store.entry.name)}"


def _names(stores: list[Store]) -> str:
    return listed([_name(each) for each in stores], len(stores))


def _described(move: Move, store: Store) -> str:
    ids = [code(each) for each in store.ids] or (["id not read"] if move.live else [])
    size = store.size if _WORDS.fullmatch(store.size) else code(store.size)
    is_snapshotted = store.entry.settings.deletion_policy == "Snapshot"
    remark = ". Only a snapshot would be left" if is_snapshotted else ""
    return f"{_name(store)} at {code(store.entry.mount_dir)}: {', '.join([*ids, size])}{remark}"


def _has_own_home(move: Move) -> bool:
    return not any(store.is_home for store in move.stores)


def _keeps_root_volume(move: Move) -> bool:
    return is_false(move.settings.head_node.local_storage.root_volume.get("DeleteOnTermination", ""))


def _about_root_volume(move: Move) -> str:
    if move.live:
        return move.live.root_volume or "id not read"
    declared = number(move.settings.head_node.local_storage.root_volume.get("Size", ""))
    return f"{declared} GiB" if declared else ""


def destroyed(move: Move) -> list[str]:
    head, live = move.settings.head_node, move.live
    home = ", which holds `/home`" if _has_own_home(move) else ""
    points = [_described(move, store) for store in move.stores if store.is_destroyed]
    if head.shared_storage_type == "Efs":
        known = f": {live.internal_efs or 'id not read'}" if live else ""
        points.append(f"the cluster's internal EFS file system{home}{known}")
        home = ""
    if not _keeps_root_volume(move):
        known = _about_root_volume(move)
        points.append(f"the head node's root volume{home}{f': {known}' if known else ''}")
    if move.settings.additional_resources:
        points.append("all that its `AdditionalResources` template made and does not retain, which was not read")
    if accounting.is_on_head_node(move):
        points.append("the accounting database, which the config places on the head node")
    if move.settings.monitoring.logs.cloud_watch.get("DeletionPolicy") == "Delete":
        points.append("the cluster's log group")
    return points


def surviving(move: Move) -> str:
    # While the stack is in doubt, a `Retain` in its config may not be deployed.
    is_in_doubt = bool(move.live and move.live.doubts)
    safe = [store for store in move.stores if store.fate == "external" or not (store.is_destroyed or is_in_doubt)]
    names = [_name(store) for store in safe]
    names += ["the head node's root volume"] if _keeps_root_volume(move) else []
    return f"What survives it: {listed(names, len(names))}." if names else ""


def said_to_be_retained(move: Move) -> str:
    """A file may have been edited since it was deployed."""
    if not (stores := [store for store in move.stores if store.fate != "external" and not store.is_destroyed]):
        return ""
    return (
        f"It also destroys {_names(stores)}, unless `DeletionPolicy: Retain` is deployed. Look for that in "
        "`old-config.yaml`, as you downloaded it."
    )


def retaining(move: Move) -> Iterator[Section]:
    if not (stores := [store for store in move.stores if store.fate == "retainable"]):
        return
    live = move.live
    edits = bullets(f"{code(each.entry.name)}: under `{each.section}`" for each in stores)
    paragraphs = [
        "Skip any whose data you do not need. CloudFormation obeys the policy that is deployed, so `Retain` needs "
        "**an update of its own, with no other change**. Running jobs go on."
    ]
    if live and live.owner:
        where = "the custom resource's `ClusterConfiguration`" if live.owner != "Terraform" else "its Terraform code"
        paragraphs += [f"In {where}, set `DeletionPolicy: Retain` on these, and deploy that:", edits]
    else:
        saved = live.saved_as if live else "old-config.yaml"
        paragraphs += [
            f"In `{saved}`, set `DeletionPolicy: Retain` on these:",
            edits,
            "Only the cluster's own release can update it."
            + ("" if move.source else " Set the shell variable `version` to that."),
            shell(install_command(move.source), move.on_old("update-cluster", cluster_configuration=saved)),
            "Go on only when this shows `UPDATE_COMPLETE`:",
            shell(move.on_old("describe-cluster")),
        ]
    if move.source is None and (late := [each for each in stores if each.kind != "Ebs"]):
        paragraphs.append(f"Before 3.3 there is no such setting for {_names(late)}. There, copy the data out instead.")
    if live:
        paragraphs += [
            f"Then write these files again, before you edit `{CONFIG_FILE}`. It names storage by id only once that is "
            "retained, since the old cluster could otherwise delete what the new one is using.",
            shell(live.again),
        ]
    yield Section("Retain the storage that you want to keep", paragraphs, _names(stores))


def naming(move: Move) -> Iterator[Section]:
    """A live cluster's config is given the ids. A file does not tell them."""
    stores = [store for store in move.stores if store.fate in ("retainable", "retained")]
    if move.live or not stores:
        return
    paragraphs = [
        "Do this only for what the running cluster has been updated to retain: it could otherwise delete what the new "
        f"one is using. As it stands, `{CONFIG_FILE}` makes each anew. This lists the ids:",
        shell(
            command(
                move.cluster, "aws cloudformation list-stack-resources", stack_name=move.cluster.name or Chosen("old")
            )
        ),
        bullets(
            f"{code(each.entry.name)}: give `{each.section}` its `{each.id_key}`, {_KEYS_BESIDE_ID[each.kind]}"
            for each in stores
        ),
    ]
    if networked := [each for each in stores if each.kind != "Ebs"]:
        paragraphs.append(
            f"The old stack made a security group for {_names(networked)}, which is retained too, and admits its own "
            "members. Add each such group to `AdditionalSecurityGroups` of the head node and of every queue and pool, "
            "or to `SecurityGroups` where that is set."
        )
    yield Section("Name the retained storage in the new config", paragraphs, _names(stores))


def _why_copied(move: Move, store: Store) -> str:
    if store.kind == "Raid":
        return "no cluster can attach an existing array"
    return f"{move.source} cannot retain it. Do not mount it on the new cluster by id: it goes with the old one"


def to_copy(move: Move) -> list[str]:
    points = [
        f"{code(store.entry.mount_dir)}, on {_name(store)}: {_why_copied(move, store)}"
        for store in move.stores
        if store.fate == "to copy"
    ]
    return ["`/home`: the new cluster starts with an empty one", *points] if _has_own_home(move) else points


def copying(move: Move, *, new_exists: bool) -> Iterator[Section]:
    if not (points := to_copy(move)):
        return
    where = "to the new cluster" if new_exists else "to a place that outlives the cluster, such as an archive in S3"
    paragraphs = [f"Copy these {where}, with their owners and modes:", bullets(points)]
    if _has_own_home(move):
        paragraphs.append("Users that were added by hand must be added again, with the same ids.")
    yield Section("Copy what cannot be reattached", paragraphs, listed([each.split(":")[0] for each in points]))


def warnings(move: Move) -> list[str]:
    has_lustre = any(store.kind == "FsxLustre" and store.fate != "external" for store in move.stores)
    if has_lustre and move.is_before("3.3.1"):
        return [
            f"On {move.source}, an update that changes a subnet or a security group can replace the Lustre file "
            "system, and lose its data. Make no such change to the old cluster."
        ]
    return []


def volumes(move: Move) -> list[Store]:
    return [store for store in move.stores if store.kind == "Ebs"]


def releasing(move: Move) -> Iterator[Section]:
    if not (stores := volumes(move)):
        return
    head: Value = move.live.head_id if move.live and move.live.head_id else Chosen("head")
    detach = [
        command(move.cluster, "aws ec2 detach-volume", volume_id=_volume_id(each), instance_id=head) for each in stores
    ]
    unknown = [head.set_to("the old head node's instance id")] if isinstance(head, Chosen) else []
    unknown += [Chosen(f"volume_{each.at}").set_to(f"the id of {_name(each)}") for each in stores if not each.ids]
    paragraphs = [
        f"A volume serves one head node at a time, so the new cluster cannot be created while the old one holds "
        f"{_names(stores)}. Skip any that the new config does not name by id.",
        "Stopping the old head node ends every session and job, and erases its instance storage. To go back, attach "
        "each volume again as the same device before you start it.",
        f"Set {listed(unknown, len(unknown))}." if unknown else "",
        shell(command(move.cluster, "aws ec2 stop-instances", instance_ids=head)),
        "Wait until this shows `stopped`, since detaching a mounted volume can damage its data:",
        shell(command(move.cluster, "aws ec2 describe-instances", instance_ids=head, query=_STATE)),
        "Then detach:",
        shell(*detach),
    ]
    yield Section("Detach the volumes from the old head node", paragraphs, _names(stores))


def _volume_id(store: Store) -> Value:
    return store.ids[0] if store.ids else Chosen(f"volume_{store.at}")


def linked(move: Move) -> list[Store]:
    return [
        each for each in move.stores if each.fate != "external" and each.entry.settings.data_repository_associations
    ]


def relinking(move: Move) -> Iterator[str]:
    for store in linked(move):
        id_: Value = store.ids[0] if store.ids else Chosen("lustre")
        choice = f", with {id_.set_to('its id')}" if isinstance(id_, Chosen) else ""
        yield (
            f"The deletion also removes the data repository associations of {_name(store)}, even if that is retained. "
            "Its files that are only in S3 cannot be read until they are back. If you keep it, make them again "
            f"straight afterwards{choice}:"
        )
        yield shell(*(_relink(move, id_, each) for each in store.entry.settings.data_repository_associations))


def _relink(move: Move, file_system: Value, link: Association) -> str:
    options: dict[str, Value] = {
        "file_system_id": file_system,
        "file_system_path": link.file_system_path,
        "data_repository_path": link.data_repository_path,
    }
    if chunk := number(link.imported_file_chunk_size):
        options["imported_file_chunk_size"] = chunk
    policies = {"AutoImportPolicy": link.auto_import_policy, "AutoExportPolicy": link.auto_export_policy}
    if automatic := {name: {"Events": events} for name, events in policies.items() if events}:
        options["s3"] = automatic
    # Without it, what was put in the bucket while there was no link never appears.
    importing = " --batch-import-meta-data-on-create" if is_true(link.batch_import_meta_data_on_create) else ""
    return command(move.cluster, f"aws fsx create-data-repository-association{importing}", **options)

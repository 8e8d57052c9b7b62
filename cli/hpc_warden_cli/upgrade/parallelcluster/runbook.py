"""The steps from an old cluster to a new one, in an order that loses nothing."""

import re
from collections.abc import Iterator
from datetime import date

from hpc_warden import releases
from hpc_warden.platforms.parallelcluster.commands import install_command
from hpc_warden.rules.commands import Chosen, argument, command
from hpc_warden.text import counted, listed, quoted
from hpc_warden_cli.upgrade.parallelcluster import accounting, defaults, fit, storage_steps
from hpc_warden_cli.upgrade.parallelcluster.document import DECIDE
from hpc_warden_cli.upgrade.parallelcluster.markdown import Section, bullets, code, shell
from hpc_warden_cli.upgrade.parallelcluster.move import CONFIG_FILE, Move
from hpc_warden_cli.upgrade.parallelcluster.settings import ComputeResource, Queue, is_true, number

_USERS = {"centos7": "The default user changes from `centos` to `ec2-user`. "}


def needs_a_gap(move: Move) -> bool:
    """Whether the old cluster must stop work before the new one can be created."""
    return bool(storage_steps.volumes(move)) or accounting.cuts_off_old_cluster(move)


def about_deadline(last_day: date | None) -> list[str]:
    return [f"After {last_day} (UTC), its compute fleet may be stopped once it is idle."] if last_day else []


def opening(move: Move) -> list[str]:
    live, lost = move.live, storage_steps.destroyed(move)
    gap = "No job runs between the old cluster's last and the new one's first, so plan a pause."
    return [
        "ParallelCluster cannot be upgraded in place: you create a new cluster, move the work, and delete the old one. "
        + (gap if needs_a_gap(move) else "The two can run side by side meanwhile."),
        *about_deadline(live.deadline if live else None),
        _how_to_run(move),
        *(f"**Not known:** {code(doubt)}" for doubt in (live.doubts if live else ())),
        "**Deleting the old cluster as it is now destroys:**" if lost else "",
        bullets(lost),
        storage_steps.surviving(move),
        *storage_steps.warnings(move),
    ]


def _how_to_run(move: Move) -> str:
    start = "Run the commands in this folder, in a Python virtual environment"
    if move.live:
        return f"{start}, with credentials for account {move.cluster.account}."
    unknown = [Chosen("old").set_to("the old cluster's name")] if not move.cluster.name else []
    unknown += [Chosen("region").set_to("its region")] if "$" in move.cluster.region else []
    return (
        "This was written from a config file, so it has no ids, and is only true if the cluster runs that file. Give "
        f"`hpc-warden upgrade` the cluster's name to have it read. {start}."
        + (f" First set {listed(unknown)}." if unknown else "")
    )


def sections(move: Move, decisions: int, obstacle: str) -> list[Section]:
    """`obstacle` is why there is no new config."""
    preparing = [
        _saving(move),
        *storage_steps.retaining(move),
        *_images(move),
        *_scripts(move),
        *_settling(move, decisions, obstacle),
        *storage_steps.naming(move),
        _checking(move, is_blocked=bool(obstacle)),
    ]
    if needs_a_gap(move):
        moving = [
            _draining(move),
            *storage_steps.copying(move, new_exists=False),
            *accounting.own_database(move),
            *accounting.external_daemon(move),
            *storage_steps.releasing(move),
            _creating(move, is_blocked=bool(obstacle)),
        ]
    else:
        moving = [
            *accounting.external_daemon(move),
            _creating(move, is_blocked=bool(obstacle)),
            _draining(move),
            *storage_steps.copying(move, new_exists=True),
        ]
    return [*preparing, *moving, _moving_in(move), _deleting(move)]


def _saving(move: Move) -> Section:
    why = "Deleting a cluster erases every version of its config."
    if move.live:
        return Section("Save the old config", [why, shell(move.live.fetch)])
    how = "Download the one that it runs, from the address that this shows, as `old-config.yaml`:"
    return Section("Save the old config", [f"{why} {how}", shell(move.on_old("describe-cluster"))])


def _images(move: Move) -> Iterator[Section]:
    users: dict[str, list[str]] = {}
    for _, who, image in fit.custom_images(move):
        users.setdefault(image, []).append(_holder(who))
    for image in move.live.template_images if move.live else ():
        users.setdefault(image, []).append("a launch template that overrides the config")
    if not users:
        return
    system = fit.new_system(move) or move.settings.image.os
    build = command(
        move.cluster, "pcluster build-image", image_id=Chosen("image"), image_configuration=Chosen("recipe")
    )
    paragraphs = [
        f"A node whose AMI was built for another release aborts at boot. Build each of these again with {move.target}, "
        f"from a parent image of {code(system)}, and put the new id in its place:",
        bullets(f"{code(image)}, for {listed(who)}" for image, who in users.items()),
        "For each, set the shell variables `image` to a new name and `recipe` to its image config:",
        shell(install_command(move.target), build),
    ]
    yield Section("Rebuild the custom AMIs", paragraphs, listed([code(each) for each in users]))


def _holder(who: str) -> str:
    """A queue's or pool's name is a user's text."""
    found = re.fullmatch(r"(queue|login pool) (.*)", who, re.DOTALL)
    return f"{found[1]} {code(found[2])}" if found else who


def _scripts(move: Move) -> Iterator[Section]:
    if not (new := fit.new_system(move)):
        return
    old, users = move.settings.image.os, dict[str, dict[str, None]]()
    for _, who, nodes in move.settings.nodes():
        for action in nodes.custom_actions.values():
            for each in action.sequence or [action]:
                # A presigned address has its secret in the query.
                users.setdefault(quoted(each.script.partition("?")[0]), {})[_holder(who)] = None
    paragraphs = [
        f"{move.target} does not run on {releases.system_name(old)}, so the new cluster runs "
        f"{releases.system_name(new)}. {_USERS.get(old, '')}Software that was compiled on the old one may need to be "
        "built again."
    ]
    if users:
        paragraphs += [
            "Review these scripts for package names, services and paths. One that fails stops its node from starting.",
            bullets(f"{code(script)}, for {listed(who)}" for script, who in users.items()),
        ]
    yield Section(
        f"Prepare for {releases.system_name(new)}", paragraphs, counted(len(users), "script") if users else ""
    )


def _misfits(move: Move) -> Iterator[str]:
    if shortfall := fit.head_memory(move):
        yield f"{shortfall}."
    if old := fit.old_gpus(move, [each for _, types in fit.instance_types(move) for each in types]):
        yield (
            f"The NVIDIA driver of 3.8 and later does not support {listed([code(each) for each in old])}. Choose newer "
            "GPUs, or build an AMI with the closed driver."
        )
    if replaced := [f"`{path[-1]}`" for path in fit.replaced_software(move)]:
        yield f"`DevSettings` has {listed(replaced)}, chosen for the old release."
    slurm, (old_slurm, new_slurm) = move.settings.scheduling.slurm_settings, move.slurm_versions
    holders: list[Queue | ComputeResource] = [*move.settings.scheduling.slurm_queues, *move.settings.compute_resources]
    is_tuned = slurm.custom_slurm_settings or slurm.custom_slurm_settings_include_file
    if (is_tuned or any(each.custom_slurm_settings for each in holders)) and old_slurm != new_slurm:
        yield f"Check the custom Slurm settings against the release notes of {f'Slurm {new_slurm}'.strip()}."


def _settling(move: Move, decisions: int, obstacle: str) -> Iterator[Section]:
    if obstacle:
        paragraphs = [f"No config was written: {code(obstacle)}", f"Write `{CONFIG_FILE}` yourself."]
    elif decisions:
        paragraphs = [
            f"`{CONFIG_FILE}` explains each edit in a comment. This lists what is left for you to decide:",
            shell(f"grep -n {argument(DECIDE.strip('# :'))} {CONFIG_FILE}"),
        ]
    else:
        paragraphs = [f"`{CONFIG_FILE}` leaves nothing marked for you to decide."]
    if misfits := bullets(_misfits(move)):
        paragraphs += ["These may not suit the new release:", misfits]
    if moved := dict.fromkeys(f"Since {each.line}, {each.text}." for each in defaults.moved(move)):
        since = f"since {move.source}" if move.source else "in 3.x. Ignore those that the old cluster already has"
        paragraphs += [f"The config leans on defaults that have moved {since}:", bullets(sorted(moved))]
    gist = counted(decisions, "decision") + " marked" if decisions else ""
    yield Section("Write the new config" if obstacle else "Settle the new config", paragraphs, gist)


def _draining(move: Move) -> Section:
    queues = move.settings.scheduling.slurm_queues
    drain = [f"sudo -i scontrol update {argument(f'PartitionName={each.name}')} State=DRAIN" for each in queues]
    waiting = ["Submit nothing more to it, and wait until its jobs have ended."]
    if drain:
        waiting = [
            "On the old head node, close the queues to new jobs. Those already submitted still run, and `State=UP` "
            "opens a queue again.",
            shell(*drain),
            "When `squeue --all` shows no job, stop the fleet. That terminates every compute node, and any job on one.",
            shell(move.on_old("update-compute-fleet", status="STOP_REQUESTED")),
        ]
    if move.settings.login_nodes.pools:
        waiting.append("Have users leave the login nodes, so that nothing more is written.")
    return Section("Let the old cluster's jobs end", waiting)


def _checking(move: Move, *, is_blocked: bool) -> Section:
    paragraphs = [
        "Set the shell variable `new` to a name that no cluster has. This creates nothing:",
        shell(
            install_command(move.target),
            move.on_new("create-cluster", cluster_configuration=CONFIG_FILE, dryrun="true"),
        ),
    ]
    if storage_steps.volumes(move):
        paragraphs.append("A volume that is still in use fails the check for now. Correct all else before you go on.")
    return Section("Check the new config", paragraphs, is_blocked=is_blocked)


def _creating(move: Move, *, is_blocked: bool) -> Section:
    paragraphs = [
        shell(move.on_new("create-cluster", cluster_configuration=CONFIG_FILE)),
        "Go on when this shows `CREATE_COMPLETE`:",
        shell(move.on_new("describe-cluster")),
    ]
    if move.live and move.live.owner:
        kind = "custom resource" if move.live.owner != "Terraform" else "Terraform resource"
        paragraphs = [
            f"Add **a second {kind}** with a new cluster name and this config, on a provider of {move.target}. Leave "
            "the old one's name and provider as they are: changing either can replace the cluster, which deletes it."
        ]
    has_static_nodes = any(number(each.min_count) for each in move.settings.compute_resources)
    if has_static_nodes and not needs_a_gap(move):
        paragraphs.append("While both run, you pay for the static nodes of each, and each needs its own capacity.")
    return Section("Create the new cluster", paragraphs, is_blocked=is_blocked)


def _moving_in(move: Move) -> Section:
    restore = "Restore what you copied. " if needs_a_gap(move) and storage_steps.to_copy(move) else ""
    where = "login nodes" if move.settings.login_nodes.pools else "head node"
    text = f"{restore}Check that the data is there, and run a job in each queue. Then send users to the new {where}."
    return Section("Move the work", [text])


def _deleting(move: Move) -> Section:
    live, title = move.live, "Delete the old cluster"
    if live and live.doubts:
        text = "**Not yet:** it is not known what that would destroy. Put that right, and write these files again."
        return Section(title, [text, shell(live.again)], is_blocked=True)
    lost = storage_steps.destroyed(move)
    if is_true(move.settings.head_node.networking.elastic_ip):
        lost.append("the head node's Elastic IP address")
    but = ", except for what you have retained since" if any(storage_steps.retaining(move)) else ""
    paragraphs = [
        f"**This cannot be undone.** It destroys these{but}:",
        bullets([*lost, "every instance of the cluster, any job on one, and its stored config"]),
    ]
    if any(store.is_destroyed and store.kind != "Raid" for store in move.stores):
        paragraphs.append("That holds even for storage that the new cluster, or any other, is using.")
    if not live and (retained := storage_steps.said_to_be_retained(move)):
        paragraphs.append(retained)
    if storage_steps.linked(move):
        paragraphs.append("First let every export from Lustre to S3 finish.")
    if live and live.owner:
        where = "custom resource out of its stack" if live.owner != "Terraform" else "cluster out of the Terraform code"
        paragraphs.append(f"Take the old {where}, and deploy that.")
    else:
        paragraphs.append(shell(live.delete if live else move.on_old("delete-cluster")))
    if groups := [code(store.security_group) for store in move.stores if store.is_handed_over and store.security_group]:
        paragraphs.append(f"Keep {listed(groups)}: the old stack leaves it behind, and the new nodes need it.")
    return Section(title, [*paragraphs, *storage_steps.relinking(move)])

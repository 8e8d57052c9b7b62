"""The short route from ParallelCluster 2, whose config is only on its owner's machine."""

from packaging.version import Version

from hpc_warden.platforms.parallelcluster.commands import install_command, stack_command
from hpc_warden.platforms.parallelcluster.deadline import deadline_of
from hpc_warden.rules.commands import argument
from hpc_warden_cli.upgrade import again
from hpc_warden_cli.upgrade.guide import Guide, Request
from hpc_warden_cli.upgrade.parallelcluster import guides, runbook
from hpc_warden_cli.upgrade.parallelcluster.markdown import Section, bare, page, shell
from hpc_warden_cli.upgrade.parallelcluster.move import STEPS_FILE
from hpc_warden_cli.upgrade.parallelcluster.settings import CONVERT_VERSION_2

_DESTROYS = "destroys its instances, their jobs, `/home`, and every volume and file system that it created"


def guide(request: Request, source: Version, target: Version) -> Guide:
    context, cluster = request.context, request.context.target
    flags = f"{again.flags(again.from_any_folder(request.options))} --region {cluster.region}"
    listing, to = stack_command(cluster, "list-stack-resources"), argument(str(target))
    sections = [
        Section(
            "Find its storage",
            [
                "Version 2 cannot retain storage, and hpc-warden does not read what it has. Its volumes and file "
                "systems are in the nested stacks that this lists:",
                shell(listing),
            ],
        ),
        Section(
            "Convert its config",
            [
                "Use the config that it was created from. If that has several `[cluster]` sections, add "
                "`--cluster-template` and this one's name.",
                shell(
                    install_command(target),
                    CONVERT_VERSION_2,
                    f"hpc-warden upgrade --config converted.yaml --pcluster-version 3.0.0 --to {to}{flags}",
                ),
                "Of the steps that this writes, follow those that prepare and create the new cluster. Those that act "
                "on the old cluster do not work on version 2. Name none of its storage by id.",
            ],
        ),
        Section("Move the work", ["Let the old jobs end. Copy `/home` and all other data over, and check the copy."]),
        Section(
            "Delete the old cluster",
            [f"**This cannot be undone.** It {_DESTROYS}.", shell(stack_command(cluster, "delete-stack"))],
        ),
    ]
    summary = "There is no upgrade in place, and version 3 has another config format."
    deadline = runbook.about_deadline(deadline_of(context, context.declared.versions))
    opening = [summary, *deadline, f"Run the commands with credentials for account {cluster.account}."]
    return Guide(
        version=guides.named(source),
        target=guides.named(target),
        summary=f"{summary} {STEPS_FILE} leads to a new cluster.",
        steps=guides.steps(sections),
        warnings=[f"Deleting it {_DESTROYS}.", *deadline],
        command=bare(listing),
        files={STEPS_FILE: page(f"Moving {cluster.name} from ParallelCluster {source} to {target}", opening, sections)},
    )

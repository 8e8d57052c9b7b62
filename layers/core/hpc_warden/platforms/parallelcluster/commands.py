"""The commands that change a ParallelCluster, and the states in which they work."""

from packaging.version import Version

from hpc_warden import releases
from hpc_warden.model import Target, short_id
from hpc_warden.model.facts import RELEASE, TAGS
from hpc_warden.platforms.parallelcluster.facts import STACK
from hpc_warden.platforms.parallelcluster.names import VERSION_TAG
from hpc_warden.platforms.parallelcluster.stack import SETTLED, TORN_DOWN, config_object
from hpc_warden.rules.commands import command
from hpc_warden.rules.situation import Situation

DELETION_DESTROYS = (
    "destroys its instances, their jobs, /home, and the storage that it manages, unless that is set to be retained"
)
_FIRST_WITHOUT_PKG_RESOURCES = Version("3.14")


def install_command(version: Version | None) -> str:
    """Adds the packages without which `pcluster` cannot start. An unknown release becomes a shell variable."""
    release = version or '"${version:?}"'
    # Every release imports six without declaring it. Older ones import a part of setuptools that 70 removed.
    is_old = version is None or version < _FIRST_WITHOUT_PKG_RESOURCES
    return f"pip install aws-parallelcluster=={release} six" + (" 'setuptools<70'" if is_old else "")


def pcluster_command(target: Target, action: str, **options: str) -> str:
    """Only for 3.x: it goes by name, and a 2.x cluster may have the name of a 3.x one."""
    return command(target, f"pcluster {action}", cluster_name=target.name, **options)


def stack_command(target: Target, action: str, **options: str) -> str:
    return command(target, f"aws cloudformation {action}", stack_name=target.id, **options)


def is_version_2(situation: Situation) -> bool:
    return VERSION_TAG not in situation.peek(TAGS)


def is_custom_resource(situation: Situation) -> bool:
    return "parallelcluster:custom_resource" in situation.peek(TAGS)


def version_of(situation: Situation) -> str:
    release = situation.peek(RELEASE)
    return release.version if release else ""


def _status(situation: Situation) -> str:
    stack = situation.peek(STACK)
    return stack.stack_status if stack else ""


def once_it_works(situation: Situation) -> str:
    """`pcluster` changes nothing while the stack is busy or broken."""
    status = _status(situation)
    return "" if status in SETTLED else f"The stack is {status}, so first let it finish, or repair it. "


def config_file(target: Target) -> str:
    """Includes part of the stack's id, so that fetching the config overwrites none of the user's files."""
    return f"{target.name}-{short_id(target.id)[:8]}.yaml"


def fetch_config(situation: Situation) -> str:
    """Empty if the stack does not say where its config is."""
    stack = situation.peek(STACK)
    try:
        bucket, key, version = config_object(stack.parameter_values if stack else {})
    except KeyError:
        return ""
    start = f"aws s3api get-object {config_file(situation.target)}"
    return command(situation.target, start, bucket=bucket, key=key, version_id=version)


def change_config(situation: Situation, edit: str, effect: str) -> str:
    """`edit` is a clause that says what to change in the config, and `effect` the sentences on what that does."""
    target, version, fetch = situation.target, releases.parse(version_of(situation)), fetch_config(situation)
    if is_version_2(situation) or _status(situation).startswith(TORN_DOWN):
        return f"In the 3.x config of the cluster that replaces this one, {edit}."
    if is_custom_resource(situation):
        where = "A custom resource manages this cluster. In its ClusterConfiguration"
        return f"{once_it_works(situation)}{where}, {edit}, and update the stack that holds it. {effect}"
    update = pcluster_command(target, "update-cluster", cluster_configuration=config_file(target))
    get = f"Fetch its config with {fetch}" if fetch else f"Copy its config to {config_file(target)}"
    install = f" (`{install_command(version)}`)" if version else ""
    return (
        f"{once_it_works(situation)}{get}, and {edit}. Then, with the cluster's own release of ParallelCluster"
        f"{install}, run {update}. {effect}"
    )


def delete_cluster(situation: Situation) -> str:
    """By the stack's id, which is all that `pcluster` deletes, since a new cluster can take the name."""
    if is_custom_resource(situation):
        return f"Delete it through the stack whose custom resource made it. That {DELETION_DESTROYS}."
    delete, fetch = stack_command(situation.target, "delete-stack"), fetch_config(situation)
    if is_version_2(situation):
        return f"Run {delete}, which destroys its instances, their jobs, /home and all storage that it created."
    save = f" It erases the stored config too, so first save that with {fetch}." if fetch else ""
    return f"Deleting it {DELETION_DESTROYS}.{save} To delete it, run {delete}."

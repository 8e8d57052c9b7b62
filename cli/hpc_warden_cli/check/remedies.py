"""What to do about a finding in a file, where the advice for a live cluster does not apply."""

import shlex
from collections.abc import Sequence

from hpc_warden import releases
from hpc_warden.model import Tags
from hpc_warden.model.findings import Finding
from hpc_warden.model.resources import Resource
from hpc_warden.model.tags import Taggable
from hpc_warden.policy import Versions
from hpc_warden.rules.profile import Advice
from hpc_warden.rules.situation import Situation
from hpc_warden.text import listed
from hpc_warden_cli.check.values import STACK_TAGS

THE_CLIENT = "the `pcluster` that deploys it"
SCAN_LATER = "Scan it once it is deployed."
_OPTIONS = {
    THE_CLIENT: "--pcluster-version",
    "AWS::Region": "--region",
    "AWS::AccountId": "--account",
    STACK_TAGS: "--stack-tags",
    "name": "--cluster",
    "account": "--account",
    "region": "--region",
}
_REPLACES_AN_ENVIRONMENT = "If it is deployed already, see whether that would replace it, which ends its jobs."


class FileAdvice(Advice):
    def failed(self, situation: Situation, resource: Resource) -> str:
        raise AssertionError("a file has no status")

    def set_queue_groups(self, situation: Situation, queue: str, groups: Sequence[str], *, exists: bool) -> str:
        return ""

    def change_image(self, situation: Situation, resource: str, image: str | None) -> str:
        return f"Set its AMI to {image}, or change `images` in the policy."

    def set_tags(self, situation: Situation, resources: Sequence[Taggable], tags: Tags) -> str:
        wanted = listed([f"{key} to {value!r}" if value else key for key, value in tags.items()], len(tags))
        return f"Set {wanted} in its tags."

    def upgrade(self, situation: Situation) -> str:
        return (
            "Choose a version that is supported. If it is deployed already, `hpc-warden upgrade` gives the way there."
        )

    def upgrade_slurm(self, situation: Situation) -> str:
        return self.upgrade(situation).replace("is supported", "the policy allows")


def how_to_settle(*unknowns: str) -> str:
    options = list(filter(None, map(_option_for, unknowns)))
    return f"To settle it, pass {listed(options)}, or scan it once it is deployed." if options else SCAN_LATER


def _option_for(unknown: str) -> str:
    if unknown in _OPTIONS:
        return _OPTIONS[unknown]
    if unknown.startswith(("the parameter ", "AWS::")):
        return f"--parameter {unknown.removeprefix('the parameter ')}=VALUE"
    return ""


def remedy_for(finding: Finding, versions: Versions, config_file: str, flags: str) -> str:
    """`config_file` is the file's name, if it is a ParallelCluster config by itself."""
    convert = f" `hpc-warden upgrade --config {shlex.quote(config_file)}{flags}` converts it." if config_file else ""
    match finding.check, finding.rule:
        case _, "versions.parallelcluster":
            demand = releases.demand(versions.parallelcluster)
            return f"Deploy it with ParallelCluster {demand}. For a cluster that exists, that means a new one.{convert}"
        case "parallelcluster.system", "versions.end-of-life":
            return f"Choose another Image/Os, and review its scripts. A cluster that exists cannot change it.{convert}"
        case "parallelcluster.cookbook", "versions.cookbook":
            return "Remove that setting, or exempt this cluster."
        case "batch.image_types", "versions.end-of-life":
            return f"Choose an AL2023 image type, and check its user data on that. {_REPLACES_AN_ENVIRONMENT}"
        case "batch.image_types", "versions.unverified":
            return "Approve its AMI under `images` in the policy, or scan it once it is deployed."
        case "batch.image_hardware", _:
            return "Give it an image type that suits its instance types."
        case "kubernetes.support" | "versions.slurm_version", "versions.unverified":
            return SCAN_LATER
        case "versions.support", "versions.unverified":
            return "Correct it if it is mistyped. If it is new, add its date to `versions.end_of_life` in the policy."
        case "parallelcluster.system", "versions.unverified":
            return "Correct Image/Os if it is mistyped. If it is new, ask its vendor when its support ends."
        case "multinode.definitions", _ if finding.severity != "info":
            return "Make its ranges cover its main node and every node from 0, each apart from or inside the others."
        case _, "versions.instance-family":
            return "Choose an approved instance type. Where it is deployed already, that replaces its nodes."
        case _, "mappings.drift" | "mappings.missing-queue" | "mappings.unknown-group":
            return "Make the file agree with `queues` in the policy, or change that."
    return finding.remedy.replace("`hpc-warden upgrade`", f"`hpc-warden upgrade{flags}`")

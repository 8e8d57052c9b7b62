"""AMIs, and what their names, descriptions and tags say of the software on them."""

import re
from collections.abc import Iterable
from datetime import datetime

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.ec2 import FILTER_VALUES
from hpc_warden.aws.operations import Listing, Pascal, Tag, chunks, ec2_filter, tags_of
from hpc_warden.model.resources import Image

# By how AWS names its images: what each is made for.
_MADE_FOR = {
    r"aws-pcs-": "PCS",
    r"aws-parallelcluster-": "ParallelCluster",
    r"(?:amzn2?|al2023)-ami-.*ecs-": "ECS",
    r"amazon-eks-": "EKS",
    r"al2023-ami-(?:minimal-)?2023\.|amzn2-ami-(?:minimal-|kernel-[\d.]+-)?hvm-|ubuntu/images/": "general use",
}
_SYSTEMS = {
    r"(?:al|amzn|alinux)2023": "alinux2023",
    r"(?:al|amzn|alinux)2|amazon-eks-(?:gpu-|arm64-)?node-1": "alinux2",
    r"amzn-ami": "alinux",
    r"ubuntu-?(?:[a-z]+-)?(\d\d)\.?04": r"ubuntu\g<1>04",
    r"(centos|rhel|rocky)-?(\d\d?)": r"\1\2",
}
_WITHOUT_GPU_DRIVER = r"(?:amzn2|al2023)-ami-ecs-(?:kernel-[\d.]+-)?hvm|amazon-eks-node-(?:1|al2023-\w+-standard)"
# The open NVIDIA driver, which ParallelCluster has shipped since 3.8, does not work on these.
CLOSED_DRIVER_FAMILIES = ("p2", "p3", "p3dn", "g2", "g3", "g3s")


class _Image(Pascal):
    image_id: str
    name: str = ""
    description: str = ""
    state: str = ""
    architecture: str = ""
    image_owner_alias: str = ""
    creation_date: str = ""
    deprecation_time: str = ""
    tags: tuple[Tag, ...] = ()


_DESCRIBE_IMAGES = Listing("ec2", "DescribeImages", "Images", _Image)


def images(aws: Aws, ids: Iterable[str]) -> dict[str, Image]:
    hidden_too = {"IncludeDeprecated": True, "IncludeDisabled": True}
    return {
        raw.image_id: _image(raw)
        for some in chunks(sorted(set(ids) - {""}), FILTER_VALUES)
        for raw in aws.pages(_DESCRIBE_IMAGES, Filters=[ec2_filter("image-id", some)], **hidden_too)
    }


def amazon_images(aws: Aws, name: str) -> list[Image]:
    """Those of AWS's own whose names match the glob, and that are not deprecated. Newest first."""
    found = aws.pages(_DESCRIBE_IMAGES, Owners=["amazon"], Filters=[ec2_filter("name", [name])])
    return [_image(raw) for raw in sorted(found, key=lambda raw: (raw.creation_date, raw.name), reverse=True)]


def _image(raw: _Image) -> Image:
    tags, proven = tags_of(raw.tags), _proven_cookbook(raw)
    # Anyone can name an AMI as AWS does.
    official = raw.name if raw.image_owner_alias == "amazon" else ""
    tagged_system, agent = tags.get("parallelcluster:os", ""), re.search(r"PCS Agent: (\d+\.\d+\.\d+)", raw.description)
    return Image(
        id=raw.image_id,
        name=raw.name,
        available=raw.state in ("available", "pending"),
        pending=raw.state == "pending",
        disabled=raw.state == "disabled",
        architecture=raw.architecture,
        deprecated_at=datetime.fromisoformat(raw.deprecation_time).timestamp() if raw.deprecation_time else None,
        slurm=_slurm_versions(raw),
        cookbook=proven or tags.get("parallelcluster:version", ""),
        cookbook_proven=bool(proven),
        system=_system(tagged_system) or _system(raw.name),
        system_proven=bool(official or _system(tagged_system)),
        agent=agent[1] if agent else "",
        made_for=next((product for pattern, product in _MADE_FOR.items() if re.match(pattern, official)), ""),
        lacks_gpu_driver=bool(re.match(_WITHOUT_GPU_DRIVER, official)),
        unsupported_families=_unsupported_families(official),
    )


def _system(name: str) -> str:
    for pattern, system in _SYSTEMS.items():
        if found := re.search(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", name.lower()):
            return found.expand(system)
    return ""


def _unsupported_families(official: str) -> tuple[str, ...]:
    families = ["a1"] if _system(official) == "alinux2023" else []
    if official.startswith("al2023-ami-ecs-gpu-"):
        families += ["p3", "g3"]
    if (release := re.match(r"aws-parallelcluster-3\.(\d+)\.", official)) and int(release[1]) >= 8:
        families += CLOSED_DRIVER_FAMILIES
    return tuple(families)


def _slurm_versions(raw: _Image) -> tuple[str, ...]:
    if described := re.search(r"Slurm: ((?:\d\d\.\d\d[-.\d]*,? ?)+)", raw.description):
        return tuple(re.findall(r"(?<![.\d])\d\d\.\d\d", described[1]))
    return tuple(re.findall(r"slurm-(\d\d\.\d\d)", raw.name))


def _proven_cookbook(raw: _Image) -> str:
    """Anyone can give an AMI an official name, and the version tag is often set by hand."""
    official = re.match(r"aws-parallelcluster-(\d[^-]*)-", raw.name)
    if official and raw.image_owner_alias == "amazon":
        return official[1]
    baked = tags_of(raw.tags).get("parallelcluster:bootstrap_file", "")
    return baked.strip().removeprefix("aws-parallelcluster-cookbook-")

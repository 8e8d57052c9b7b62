"""The parts of a ParallelCluster config that the rules need. The rest, URLs included, is dropped here."""

from functools import lru_cache
from typing import Any

from msgspec import Struct, convert, to_builtins

from hpc_warden import yaml_nodes
from hpc_warden.aws.errors import Unreadable
from hpc_warden.model import Tags
from hpc_warden.model.dependencies import Dependency
from hpc_warden.model.resources import Group, Queue
from hpc_warden.platforms.parallelcluster.names import LOGIN_POOL
from hpc_warden.platforms.parallelcluster.needs import Storage, declared_needs, declared_storage
from hpc_warden.text import quoted

_SOFTWARE_SETTINGS = ("ChefCookbook", "ExtraChefAttributes", "NodePackage", "ClusterTemplate", "AmiSearchFilters")


class Config(Struct, frozen=True):
    queues: tuple[Queue, ...] = ()
    groups: tuple[Group, ...] = ()
    tags: dict[str, Tags] = {}
    """By queue or group id."""
    cluster_tags: Tags = {}
    images: dict[str, str] = {}
    """By queue or login pool: its own custom AMI, or "" if it takes the cluster's."""
    image: str = ""
    head_image: str = ""
    systems: tuple[str, ...] = ()
    dev_settings: tuple[str, ...] = ()
    needs: tuple[Dependency, ...] = ()
    storage: Storage = Storage()

    def template_names(self, cluster: str) -> dict[str, str]:
        """The launch template that ParallelCluster makes for each compute resource and login pool, by its label."""
        pools = (label for label in self.images if label.startswith(LOGIN_POOL))
        of_pools = {label: f"{cluster}-{label.removeprefix(LOGIN_POOL)}" for label in pools}
        return {group.label: template_name(cluster, group) for group in self.groups} | of_pools


def template_name(cluster: str, group: Group) -> str:
    return f"{cluster}-{group.home}-{group.name}"


@lru_cache(maxsize=16)
def parse(data: bytes) -> Config:
    try:
        root = yaml_nodes.compose(data)
        raw = yaml_nodes.plain(root) if root else {}
    except yaml_nodes.YamlError as error:
        raise Unreadable(f"the cluster's config, {error}") from None
    except RecursionError:
        raise Unreadable("the cluster's config is nested too deeply once its aliases are expanded") from None
    return config_of(raw)


def config_of(raw: Any) -> Config:
    """From dictionaries, lists and text."""
    # Refuses a section that stands where the rules expect text.
    return convert(to_builtins(_config(raw)), Config)


def _config(raw: Any) -> Config:
    scheduling = raw["Scheduling"]
    idle = max(0, int(scheduling.get("SlurmSettings", {}).get("ScaledownIdletime", 10))) * 60
    queues, groups, tags = [], [], {}
    images = {f"{LOGIN_POOL}{pool['Name']}": _image(pool) for pool in raw.get("LoginNodes", {}).get("Pools", ())}
    for queue in scheduling.get("SlurmQueues") or scheduling.get("AwsBatchQueues") or ():
        name, resources = queue["Name"], queue.get("ComputeResources", ())
        queues.append(Queue(id=name, name=name, groups=tuple(resource["Name"] for resource in resources)))
        tags[name], images[name] = _tags(queue), _image(queue)
        for resource in resources:
            groups.append(_group(name, resource, idle, prepaid=queue.get("CapacityType") == "CAPACITY_BLOCK"))
            tags[groups[-1].id] = _tags(resource)
    dev = raw.get("DevSettings", {})
    return Config(
        queues=tuple(queues),
        groups=tuple(groups),
        tags=tags,
        cluster_tags=_tags(raw),
        needs=declared_needs(raw),
        storage=declared_storage(raw),
        images=images,
        image=_image(raw),
        head_image=_image(raw.get("HeadNode", {})),
        systems=tuple(filter(None, [quoted(raw.get("Image", {}).get("Os", ""), 100)])),
        dev_settings=tuple(name for name in _SOFTWARE_SETTINGS if dev.get(name) or dev.get("Cookbook", {}).get(name)),
    )


def _image(section: Any) -> str:
    return quoted(section.get("Image", {}).get("CustomAmi", ""), 100)


def _tags(section: Any) -> Tags:
    return {tag["Key"]: tag.get("Value", "") for tag in section.get("Tags", ())}


def _group(queue: str, raw: Any, idle: int, *, prepaid: bool) -> Group:
    types = [raw.get("InstanceType"), *(entry["InstanceType"] for entry in raw.get("Instances", ()))]
    return Group(
        id=f"{queue}/{raw['Name']}",
        name=raw["Name"],
        home=queue,
        minimum=int(raw.get("MinCount", 0)),
        maximum=int(raw.get("MaxCount", 10)),
        instance_types=tuple(filter(None, [*types, *raw.get("InstanceTypes", ())])),
        idle_seconds=idle,
        prepaid=prepaid,
    )

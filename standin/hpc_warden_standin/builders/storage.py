"""File systems, volumes and what else a cluster pays for beside its nodes, and the ways in which clusters use them."""

import base64
from typing import TYPE_CHECKING, Any

from ..place import Json, Tags, now
from ..services.cloudformation import Stack
from ..services.instance import Node
from .batch import Environment
from .hyperpod import HyperPod
from .parallelcluster import LOGIN_STACK, ParallelCluster
from .parallelcluster_templates import digest
from .pcs import PcsGroup

if TYPE_CHECKING:
    from .site import Site

# By StorageType: the stack's output, the type of its resource, and the setting that names an external one.
_TYPES = {
    "FsxLustre": ("FSXIds", "AWS::FSx::FileSystem", "FileSystemId"),
    "Efs": ("EFSIds", "AWS::EFS::FileSystem", "FileSystemId"),
    "Ebs": ("EBSIds", "AWS::EC2::Volume", "VolumeId"),
    "FsxOntap": ("FSXIds", "", "VolumeId"),
    "FsxOpenZfs": ("FSXIds", "", "VolumeId"),
    "FileCache": ("FSXIds", "", "FileCacheId"),
}


def _next_name(cluster: ParallelCluster) -> str:
    return f"shared{len(cluster.config.get('SharedStorage', ()))}"


class Storage:
    """Each builder returns an id. `age` backdates it, and `members` add to its record."""

    def __init__(self, site: "Site") -> None:
        self.site, self._services = site, site.services

    def lustre(self, gib: int = 1200, *, tags: Tags | None = None, age: float = 0, **members: Any) -> str:
        record: Json = {"FileSystemType": "LUSTRE", "StorageCapacity": gib, "StorageType": "SSD"}
        record["LustreConfiguration"] = {"DeploymentType": "PERSISTENT_2", "PerUnitStorageThroughput": 125}
        return self._services.fsx.add("fs", "file-system", record | members, tags or {}, age)

    def fsx_volume(self, kind: str = "ONTAP", *, tags: Tags | None = None) -> tuple[str, str]:
        """An ONTAP or OPENZFS volume, and its file system."""
        system = self.lustre(1024, FileSystemType=kind, LustreConfiguration=None)
        record = {"FileSystemId": system, "VolumeType": kind}
        return self._services.fsx.add("fsvol", f"volume/{system}", record, tags or {}), system

    def file_cache(self, gib: int = 1200, *, tags: Tags | None = None) -> str:
        return self._services.fsx.add("fc", "file-cache", {"StorageCapacity": gib}, tags or {})

    def efs(self, gib: float = 100, *, tags: Tags | None = None, age: float = 0, **members: Any) -> str:
        return self._services.efs.add(members, tags or {}, int(gib * 1024**3), age)

    def volume(self, gib: int = 35, *, tags: Tags | None = None, age: float = 0, **members: Any) -> str:
        record = {"Size": gib, "VolumeType": "gp3", "Iops": 3000, "Throughput": 125, "CreateTime": now(-age)}
        return self._services.ec2.add("vol", "VolumeId", record | members, tags)

    def attach(self, volume: str, node: Node, *, after: float = 120, deleted_with_it: bool = False) -> None:
        """`after` is seconds from the node's launch."""
        node.other_volumes[volume] = after, deleted_with_it

    def address(self, *, tags: Tags | None = None) -> str:
        """An Elastic IP's allocation id."""
        ec2 = self._services.ec2
        number = 1 + sum(id_.startswith("eipalloc-") for id_ in ec2.records)
        record = {"PublicIp": f"203.0.113.{number}", "Domain": "vpc", "PublicIpv4Pool": "amazon"}
        return ec2.add("eipalloc", "AllocationId", record, tags)

    def delete(self, id_: str) -> None:
        services = self._services
        stores: tuple[Json, ...] = (services.fsx.records, services.efs.records, services.ec2.records)
        for store in (*stores, services.elbv2.tags):
            store.pop(id_, None)

    def managed(
        self, cluster: ParallelCluster, kind: str = "FsxLustre", *, retain: bool = False, **options: Any
    ) -> str:
        """Storage that the cluster's stack makes. `kind` is FsxLustre, Efs or Ebs, and options are its builder's.

        It has its name and the stack's tags, unless `tags` replaces those that the user gave.
        """
        build: Any = {"FsxLustre": self.lustre, "Efs": self.efs, "Ebs": self.volume}[kind]
        output, resource_type, _ = _TYPES[kind]
        logical_id = f"{output[:3]}{digest(_next_name(cluster))}"
        tags = self._stack_tags(cluster.stack, logical_id, options.get("tags"), {"Name": _next_name(cluster)})
        id_: str = build(**options | {"tags": tags})
        settings: Json = {"DeletionPolicy": "Retain" if retain else "Delete"}
        if kind == "FsxLustre":
            settings["StorageCapacity"] = self._services.fsx.records[id_]["StorageCapacity"]
        self._own(cluster, logical_id, resource_type, id_, None if retain else id_)
        self._share(cluster, kind, output, [id_], settings)
        return id_

    def raid(self, cluster: ParallelCluster, count: int = 2, *, tags: Tags | None = None) -> list[str]:
        ids, name = [], _next_name(cluster)
        for logical_id in (f"RAID{digest(name)}Volume{number}" for number in range(count)):
            ids.append(self.volume(tags=self._stack_tags(cluster.stack, logical_id, tags, {"Name": name})))
            self._own(cluster, logical_id, "AWS::EC2::Volume", ids[-1], ids[-1])
        self._share(cluster, "Ebs", "RAIDIds", ids, {"Raid": {"Type": 0, "NumberOfVolumes": count}})
        return ids

    def elastic_ip(self, cluster: ParallelCluster, supplied: str = "", *, tags: Tags | None = None) -> str:
        """The head node's: the `supplied` one, or else one that the stack makes."""
        id_ = supplied or self.address(tags=self._stack_tags(cluster.stack, "HeadNodeEIP", tags))
        record = self._services.ec2.records[id_]
        record |= {"InstanceId": cluster.head.id, "AssociationId": id_.replace("eipalloc", "eipassoc")}
        if not supplied:
            self._own(cluster, "HeadNodeEIP", "AWS::EC2::EIP", record["PublicIp"], id_)
        cluster.config["HeadNode"]["Networking"]["ElasticIp"] = record["PublicIp"] if supplied else True
        cluster.stack.parameters["ConfigVersion"] = cluster.upload_config(cluster.config)
        return id_

    def load_balancer(self, cluster: ParallelCluster, *, tags: Tags | None = None) -> str:
        """The ARN of the one in front of the cluster's login nodes."""
        place = self.site.place
        arn = place.arn("elasticloadbalancing", f"loadbalancer/net/{cluster.name[:20]}-login/{place.new_id('', 16)}")
        nested, logical_id = cluster.nested(LOGIN_STACK), f"{cluster.name}loginloginLoadBalancer57CF7F2B"
        logical_id, pool = logical_id.replace("-", ""), {"parallelcluster:login-nodes-pool": "login"}
        self._services.elbv2.tags[arn] = self._stack_tags(nested, logical_id, tags, pool)
        nested.resource(logical_id, "AWS::ElasticLoadBalancingV2::LoadBalancer", arn)
        cluster.deleted_with_it.append(arn)
        return arn

    def log_group(self, cluster: ParallelCluster, *, tags: Tags | None = None) -> str:
        """The name of the cluster's own, which outlives it."""
        name, logs = cluster.stack.parameters["ClusterCWLogGroup"], self._services.logs
        logs.groups.setdefault(name, [])
        logs.tags[name] = self._stack_tags(cluster.stack, "CloudWatchLogGroup", tags)
        self._own(cluster, "CloudWatchLogGroup", "AWS::Logs::LogGroup", name, None)
        return name

    def mount(self, user: ParallelCluster | PcsGroup | Environment | HyperPod, id_: str) -> None:
        """As external storage, in the platform's own way: its config, user data, or an instance group's settings."""
        if isinstance(user, ParallelCluster):
            kind = self._storage_type(id_)
            output, _, setting = _TYPES[kind]
            self._share(user, kind, output, [id_], {setting: id_})
        elif isinstance(user, HyperPod):
            config = {"DnsName": self._host(id_), "MountName": "fsx", "MountPath": "/fsx"}
            user.record["InstanceGroups"][-1].setdefault("InstanceStorageConfigs", []).append(
                {"FsxLustreConfig": config}
            )
        else:
            self._append(user.template if isinstance(user, PcsGroup) else self._template(user), id_)

    def mount_by_action(self, group: PcsGroup, id_: str) -> None:
        """By a lifecycle action, as AWS's own scripts do."""
        is_efs = id_ in self._services.efs.records
        arguments = ["--file-system-id", id_] if is_efs else ["--fsx-dns-name", self._host(id_)]
        script = {"name": "mount", "scriptSource": {"scriptLocation": "s3://scripts/mount.sh"}, "arguments": arguments}
        stages = group.record.setdefault("nodeLifecycleActions", {"stages": {}})["stages"]
        stages.setdefault("nodeBootstrapped", []).append(script)

    def mount_in_jobs(self, definition: Json, id_: str) -> None:
        """An EFS file system, in the last node range of a multi-node definition."""
        volumes = {"volumes": [{"name": "data", "efsVolumeConfiguration": {"fileSystemId": id_}}]}
        if nodes := definition.get("nodeProperties"):
            last = nodes["nodeRangeProperties"][-1]
            last["container"] = last["container"] | volumes
        else:
            definition["containerProperties"] = definition["containerProperties"] | volumes

    def _host(self, id_: str) -> str:
        return f"{id_}.{'efs' if id_ in self._services.efs.records else 'fsx'}.{self.site.region}.amazonaws.com"

    def _template(self, environment: Environment) -> Json:
        ec2, resources = self._services.ec2, environment.record["computeResources"]
        if not resources.get("launchTemplate"):
            resources["launchTemplate"] = {"launchTemplateId": ec2.add_template(f"batch-{environment.name}", {})}
        return ec2.template_versions[resources["launchTemplate"]["launchTemplateId"]][0]

    def _append(self, template: Json, id_: str) -> None:
        script = base64.b64decode(template.get("UserData", "")).decode() or "#!/bin/bash\n"
        template["UserData"] = base64.b64encode(f"{script}mount {self._host(id_)}:/ /mnt/data\n".encode()).decode()

    def _storage_type(self, id_: str) -> str:
        if id_.startswith("fsvol-"):
            return "FsxOntap" if self._services.fsx.records[id_]["VolumeType"] == "ONTAP" else "FsxOpenZfs"
        file_system = "Efs" if id_ in self._services.efs.records else "FsxLustre"
        return {"vol": "Ebs", "fc": "FileCache"}.get(id_.partition("-")[0], file_system)

    def _stack_tags(self, stack: Stack, logical_id: str, tags: Tags | None, declared: Tags | None = None) -> Tags:
        """`declared` are those in its template."""
        given = stack.tags_for(logical_id)
        if tags is None:
            return given | (declared or {})
        return tags | {key: value for key, value in given.items() if key.startswith(("parallelcluster:", "aws:"))}

    def _own(
        self, cluster: ParallelCluster, logical_id: str, kind: str, physical_id: str, to_delete: str | None
    ) -> None:
        """Adds a resource to the cluster's stack. `to_delete` is the id to delete along with the cluster, if any."""
        cluster.stack.resource(logical_id, kind, physical_id)
        cluster.deleted_with_it += [to_delete] if to_delete else []

    def _share(self, cluster: ParallelCluster, kind: str, output: str, ids: list[str], settings: Json) -> None:
        entries, outputs = cluster.config.setdefault("SharedStorage", []), cluster.stack.outputs
        name = _next_name(cluster)
        entries.append({"Name": name, "MountDir": f"/{name}", "StorageType": kind, f"{kind}Settings": settings})
        cluster.stack.parameters["ConfigVersion"] = cluster.upload_config(cluster.config)
        outputs[output] = ",".join(filter(None, [outputs.get(output), *ids]))
        for id_ in ids if kind == "Ebs" else ():
            self.attach(id_, cluster.head)

"""EC2 on plain dictionaries. moto's takes seconds for a few thousand instances and checks no ids."""

import re
import sys
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..place import Json, Place, Tags, now, tag_list, tag_map
from .base import Refusal, Service, is_system_key, over_tag_limit
from .ec2_filters import candidates, matching
from .instance import Launch, Node
from .instance_types import instance_types

MAX_TAGGED_RESOURCES = MAX_DESCRIBED_IDS = 1000

# By id prefix: the resource type, and the error for an id that does not exist.
_KINDS = {
    "i": ("instance", "InvalidInstanceID.NotFound"),
    "vol": ("volume", "InvalidVolume.NotFound"),
    "eni": ("network-interface", "InvalidNetworkInterfaceID.NotFound"),
    "ami": ("image", "InvalidAMIID.NotFound"),
    "lt": ("launch-template", "InvalidLaunchTemplateId.NotFound"),
    "sg": ("security-group", "InvalidGroup.NotFound"),
    "cr": ("capacity-reservation", "InvalidCapacityReservationId.NotFound"),
    "subnet": ("subnet", "InvalidSubnetID.NotFound"),
    "eipalloc": ("elastic-ip", "InvalidAllocationID.NotFound"),
    "key": ("key-pair", "InvalidKeyPair.NotFound"),
    "pg": ("placement-group", "InvalidPlacementGroup.Unknown"),
}
_NODE_FIELDS: dict[str, Callable[[Node], str]] = {
    "instance-id": lambda node: node.id,
    "instance-state-name": lambda node: node.state,
    "instance-type": lambda node: node.launch.instance_type,
    "image-id": lambda node: node.launch.image,
}


def _kind(resource: str) -> tuple[str, str]:
    return _KINDS.get(resource.partition("-")[0], ("resource", "InvalidID"))


class Ec2(Service):
    invalid_code = "InvalidParameterValue"

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.tags: dict[str, Tags] = {}
        self.nodes: dict[str, Node] = {}
        self.records: dict[str, Json] = {}
        self.template_versions: dict[str, list[Json]] = {}
        self._deleted_versions: set[tuple[str, int]] = set()
        self._owners: dict[str, Node] = {}
        self.vpc = place.new_id("vpc-")
        self.subnet = self.add_subnet()
        self.security_group = self.add_security_group("cluster")

    def add(self, prefix: str, id_member: str, record: Json, tags: Tags | None = None) -> str:
        resource = self.place.new_id(f"{prefix}-")
        self.records[resource], self.tags[resource] = {id_member: resource, **record}, dict(tags or {})
        return resource

    def remove(self, resource: str) -> Json:
        self.require([resource])
        del self.records[resource], self.tags[resource]
        return {}

    def add_subnet(self, free: int = 65_531) -> str:
        record = {"VpcId": self.vpc, "AvailabilityZone": f"{self.place.region}a", "AvailableIpAddressCount": free}
        return self.add("subnet", "SubnetId", record)

    def add_security_group(self, name: str) -> str:
        return self.add("sg", "GroupId", {"GroupName": name, "VpcId": self.vpc, "OwnerId": self.place.account})

    def template_named(self, name: str) -> str | None:
        templates = filter(self.exists, self.template_versions)
        return next((each for each in templates if self.records[each]["LaunchTemplateName"] == name), None)

    def add_template(self, name: str, data: Json) -> str:
        template = self.add("lt", "LaunchTemplateId", {"LaunchTemplateName": name})
        self.template_versions[template] = [data]
        return template

    def launch(
        self,
        count: int,
        image: str,
        instance_type: str,
        tags: Tags,
        *,
        volume_tags: Tags | None = None,
        interface_tags: Tags | None = None,
        state: str = "running",
        age: float = 0,
        lag: float = 0,
        metadata_tags: bool = False,
        spot: bool = False,
    ) -> list[Node]:
        """`age` backdates the launch. For `lag` seconds the API denies that the nodes exist."""
        new_id, started, visible = self.place.new_id, now(-age), time.time() + lag if lag else 0
        network = self.subnet, self.vpc, self.security_group
        launch = Launch(self.place, new_id("r-"), image, instance_type, started, visible, *network, metadata_tags, spot)
        numbers = range(len(self.nodes), len(self.nodes) + count)
        nodes = [Node(launch, n, new_id("i-"), new_id("vol-"), new_id("eni-"), dict(tags), state) for n in numbers]
        for node in nodes:
            parts = {node.id: node.tags, node.volume: dict(volume_tags or {})}
            parts[node.interface] = dict(interface_tags or {})
            self.nodes[node.id] = node
            self.tags |= parts
            self._owners |= dict.fromkeys(parts, node)
        return nodes

    def exists(self, resource: str) -> bool:
        if node := self._owners.get(resource):
            return node.visible and (resource == node.id or node.state != "terminated")
        return resource in self.records

    def require(self, resources: Iterable[str]) -> None:
        for resource in resources:
            if not self.exists(resource):
                kind, code = _kind(resource)
                raise Refusal(code, f"The {kind.replace('-', ' ')} ID '{resource}' does not exist")

    def run_instances(self, params: Json) -> Json:
        tags = {each["ResourceType"]: tag_map(each["Tags"]) for each in params.get("TagSpecifications", [])}
        metadata_tags = params.get("MetadataOptions", {}).get("InstanceMetadataTags") == "enabled"
        for kind, added in tags.items():
            self._check_tags({}, added, metadata_tags and kind == "instance")
        if "ImageId" not in params:
            raise Refusal("MissingParameter", "The request must contain the parameter ImageId")
        nodes = self.launch(
            params["MaxCount"],
            params["ImageId"],
            params.get("InstanceType", "m1.small"),
            tags.get("instance", {}),
            volume_tags=tags.get("volume"),
            interface_tags=tags.get("network-interface"),
            metadata_tags=metadata_tags,
        )
        return self._reservation(nodes[0].launch, nodes)

    def terminate_instances(self, params: Json) -> Json:
        return {"TerminatingInstances": self._change_state(params, Node.terminate)}

    def stop_instances(self, params: Json) -> Json:
        return {"StoppingInstances": self._change_state(params, Node.stop)}

    def start_instances(self, params: Json) -> Json:
        return {"StartingInstances": self._change_state(params, Node.start)}

    def _change_state(self, params: Json, change: Callable[[Node], None]) -> list[Json]:
        self.require(params["InstanceIds"])
        changes = []
        for node in (self.nodes[name] for name in params["InstanceIds"]):
            before = node.state_record()
            change(node)
            changes.append({"InstanceId": node.id, "PreviousState": before, "CurrentState": node.state_record()})
        return changes

    def describe_instances(self, params: Json) -> Json:
        def rows() -> Iterable[Node]:
            names = self._named(params, "InstanceIds") or candidates(self.nodes, params, "instance-id")
            nodes = (self.nodes[name] for name in names)
            return (node for node in matching(nodes, params, _NODE_FIELDS, lambda node: node.tags) if node.visible)

        nodes, token = self._page(rows, params)
        launches = groupby(nodes, lambda node: node.launch)
        return {"Reservations": [self._reservation(*launch) for launch in launches], "NextToken": token}

    def _reservation(self, launch: Launch, nodes: Iterable[Node]) -> Json:
        return {"ReservationId": launch.id, "OwnerId": self.place.account, "Instances": [n.record() for n in nodes]}

    def describe_tags(self, params: Json) -> Json:
        columns = ("ResourceId", "ResourceType", "Key", "Value")
        fields = {name: itemgetter(n) for n, name in enumerate(("resource-id", "resource-type", "key", "value"))}

        def rows() -> Iterable[tuple[str, ...]]:
            resources = filter(self.exists, candidates(self.tags, params, "resource-id"))
            pairs = ((name, _kind(name)[0], *pair) for name in resources for pair in self.tags[name].items())
            return matching(pairs, params, fields, lambda row: {row[2]: row[3]})

        found, token = self._page(rows, params, default=1000)
        return {"Tags": [dict(zip(columns, row, strict=True)) for row in found], "NextToken": token}

    def create_tags(self, params: Json) -> Json:
        added = tag_map(params.get("Tags", []))
        if not added:
            raise Refusal("MissingParameter", "The request must contain the parameter tagSet")
        for resource in self._tagged(params):
            node = self.nodes.get(resource)
            self._check_tags(self.tags[resource], added, bool(node and node.launch.metadata_tags))
        for resource in params["Resources"]:
            self.tags[resource].update(added)
        return {}

    def delete_tags(self, params: Json) -> Json:
        self.check_tag_keys(tag_map(params.get("Tags", [])))
        for tags in [self.tags[resource] for resource in self._tagged(params)]:
            for tag in params.get("Tags") or [{"Key": key} for key in tags if not is_system_key(key)]:
                if tag["Key"] in tags and tag.get("Value") in (None, tags[tag["Key"]]):
                    del tags[tag["Key"]]
        return {}

    def _tagged(self, params: Json) -> list[str]:
        resources: list[str] = params.get("Resources", [])
        if not 0 < len(resources) <= MAX_TAGGED_RESOURCES:
            raise self.invalid(f"A call takes 1 to {MAX_TAGGED_RESOURCES} resource IDs, not {len(resources)}")
        self.require(resources)
        return resources

    def _check_tags(self, present: Tags, added: Tags, in_metadata: bool) -> None:
        self.check_tag_keys(added)
        for key, value in added.items():
            if not 0 < len(key) <= 128 or len(value) > 256:
                raise self.invalid("A tag key has 1 to 128 characters, and a value at most 256")
            if in_metadata and (" " in key or "/" in key):
                raise self.invalid(f"'{key}' is not a valid tag key while instance metadata tags are enabled")
        if over_tag_limit(present, added):
            raise Refusal("TagLimitExceeded", "The maximum number of Tags for a resource has been reached.")

    def describe_images(self, params: Json) -> Json:
        def is_own(image: Json) -> bool:
            return bool(image["OwnerId"] == self.place.account)

        def shown(image: Json) -> bool:
            owners = [self.place.account if name == "self" else name for name in params.get("Owners", [])]
            if owners and not {image["OwnerId"], image.get("ImageOwnerAlias")}.intersection(owners):
                return False
            if image["State"] == "disabled" and not (params.get("IncludeDisabled") and is_own(image)):
                return False
            deprecated = image.get("DeprecationTime") and datetime.fromisoformat(image["DeprecationTime"]) <= now()
            asked = params.get("IncludeDeprecated") or params.get("ImageIds")
            return bool(not deprecated or asked or is_own(image))

        return self._describe(params, "ami-", "Image", {"image-id": "ImageId", "name": "Name", "state": "State"}, shown)

    def disable_image(self, params: Json) -> Json:
        self.require([params["ImageId"]])
        self.records[params["ImageId"]]["State"] = "disabled"
        return {"Return": True}

    def enable_image(self, params: Json) -> Json:
        self.require([params["ImageId"]])
        self.records[params["ImageId"]]["State"] = "available"
        return {"Return": True}

    def deregister_image(self, params: Json) -> Json:
        return self.remove(params["ImageId"])

    def describe_instance_types(self, params: Json) -> Json:
        known, size = instance_types(), params.get("MaxResults", 100)
        names = self.at_most(100, params.get("InstanceTypes", []))
        if unknown := [name for name in names if name not in known]:
            raise Refusal("InvalidInstanceType", f"The following supplied instance types do not exist: {unknown}")
        if not 5 <= size <= 100:
            raise self.invalid(f"Value ( {size} ) for parameter maxResults is invalid.")
        rows = matching(names or known, params, {"instance-type": str}, lambda _name: {})
        found, token = self.page(lambda: rows, params.get("NextToken"), size)
        return {"InstanceTypes": [known[name] for name in found], "NextToken": token}

    def describe_subnets(self, params: Json) -> Json:
        return self._describe(params, "subnet-", "Subnet", {"subnet-id": "SubnetId"})

    def describe_route_tables(self, params: Json) -> Json:
        """Every subnet is private, and has the VPC's one table."""
        return {"RouteTables": [{"VpcId": self.vpc, "Routes": [{"GatewayId": "local", "State": "active"}]}]}

    def describe_volumes(self, params: Json) -> Json:
        """Those that were added. Root volumes are found by id, or by the filter `attachment.instance-id`."""
        match params.get("Filters"):
            case [{"Name": "attachment.instance-id", "Values": ids}]:
                nodes = [self.nodes[id_] for id_ in ids if id_ in self.nodes and self.nodes[id_].state != "terminated"]
                return {"Volumes": [self._volume(node.volume) for node in nodes]}
        alive = [node for node in self.nodes.values() if node.state != "terminated"]
        attached = {id_ for node in alive for id_ in (node.volume, *node.other_volumes)}
        for id_, record in self.records.items():
            if id_.startswith("vol-") and record.get("State") in (None, "available", "in-use"):
                record["State"] = "in-use" if id_ in attached else "available"
        if "VolumeIds" in params and "Filters" not in params:
            return {"Volumes": list(map(self._volume, self._named(params, "VolumeIds")))}
        return self._describe(params, "vol-", "Volume", {"volume-id": "VolumeId", "status": "State"})

    def _volume(self, id_: str) -> Json:
        record = self._owners[id_].volume_record() if id_ in self._owners else self.records[id_]
        return record | {"Tags": tag_list(self.tags[id_]) or None}

    def describe_network_interfaces(self, params: Json) -> Json:
        if "Filters" in params or not (ids := self._named(params, "NetworkInterfaceIds")):
            raise Refusal("NotImplemented", "The stand-in finds network interfaces only by id.")
        records = (self._owners[id_].interface_record() | {"TagSet": tag_list(self.tags[id_])} for id_ in ids)
        return {"NetworkInterfaces": list(records)}

    def describe_addresses(self, params: Json) -> Json:
        fields = {"public-ip": "PublicIp", "allocation-id": "AllocationId"}
        return {"Addresses": self._describe(params, "eipalloc-", "Item", fields, id_member="AllocationId")["Items"]}

    def describe_key_pairs(self, params: Json) -> Json:
        if "KeyNames" in params:
            raise Refusal("NotImplemented", "The stand-in finds key pairs by id or by filter.")
        return self._unpaged(params, "key-", "KeyPair", {"key-name": "KeyName"}, "KeyPairId")

    def describe_placement_groups(self, params: Json) -> Json:
        if "GroupNames" in params:
            raise Refusal("NotImplemented", "The stand-in finds placement groups by id or by filter.")
        # The real call has no filter by id.
        return self._unpaged(params, "pg-", "PlacementGroup", {"group-name": "GroupName", "state": "State"}, "GroupId")

    def _unpaged(self, params: Json, prefix: str, noun: str, fields: dict[str, str], id_member: str) -> Json:
        return {f"{noun}s": list(self._select(params, prefix, fields, id_member))}

    def describe_security_groups(self, params: Json) -> Json:
        fields = {"group-id": "GroupId", "group-name": "GroupName"}
        return self._describe(params, "sg-", "SecurityGroup", fields, id_member="GroupId")

    def delete_security_group(self, params: Json) -> Json:
        return self.remove(params["GroupId"])

    def describe_capacity_reservations(self, params: Json) -> Json:
        for id_ in params.get("CapacityReservationIds", ()):
            if not re.fullmatch(r"cr-[0-9a-f]{17}", id_):
                raise Refusal("InvalidCapacityReservationId.Malformed", f"Capacity Reservation ID '{id_}' is malformed")
        # The real call has no filter by id.
        return self._describe(params, "cr-", "CapacityReservation", {"state": "State", "instance-type": "InstanceType"})

    def describe_launch_template_versions(self, params: Json) -> Json:
        name = params.get("LaunchTemplateName")
        if not name and "LaunchTemplateId" not in params:
            return self._versions_of_every_template(params)
        template = params.get("LaunchTemplateId") or self.template_named(name or "")
        if template is None:
            raise Refusal("InvalidLaunchTemplateName.NotFoundException", f"Launch template {name} does not exist.")
        self.require([template])
        versions = params.get("Versions") or [str(n + 1) for n in range(len(self.template_versions[template]))]
        return {"LaunchTemplateVersions": [self.template_version(template, version) for version in versions]}

    def delete_launch_template(self, params: Json) -> Json:
        return self.remove(params["LaunchTemplateId"])

    def delete_launch_template_versions(self, params: Json) -> Json:
        self.require([template := params["LaunchTemplateId"]])
        versions = [self.template_version(template, version) for version in params["Versions"]]
        if any(version["DefaultVersion"] for version in versions):
            raise self.invalid("The default version cannot be deleted.")
        self._deleted_versions |= {(template, version["VersionNumber"]) for version in versions}
        return {}

    def _versions_of_every_template(self, params: Json) -> Json:
        versions, size = params.get("Versions", []), params.get("MaxResults", 200)
        if not versions or set(versions) - {"$Latest", "$Default"} or not 1 <= size <= 200:
            raise self.invalid("Without a template, Versions must be $Latest or $Default, at most 200 to a page.")

        def rows() -> Iterable[Json]:
            templates = filter(self.exists, self.template_versions)
            return (self.template_version(template, version) for template in templates for version in versions)

        found, token = self.page(rows, params.get("NextToken"), size)
        return {"LaunchTemplateVersions": found, "NextToken": token}

    def template_version(self, template: str, version: str) -> Json:
        versions = self.template_versions[template]
        number = {"$Latest": len(versions), "$Default": 1}.get(version, int(version) if version.isdecimal() else 0)
        if not 0 < number <= len(versions) or (template, number) in self._deleted_versions:
            message = f"Could not find launch template version {version} for template {template}"
            raise Refusal("InvalidLaunchTemplateId.VersionNotFound", message)
        data = {"VersionNumber": number, "DefaultVersion": number == 1, "LaunchTemplateData": versions[number - 1]}
        return self.records[template] | data

    def _describe(
        self,
        params: Json,
        prefix: str,
        noun: str,
        fields: dict[str, str],
        shown: Callable[[Json], bool] = bool,
        id_member: str = "",
    ) -> Json:
        id_member = id_member or f"{noun}Id"
        found, token = self._page(lambda: self._select(params, prefix, fields, id_member, shown), params)
        tagged = [record | {"Tags": tag_list(self.tags[record[id_member]]) or None} for record in found]
        return {f"{noun}s": tagged, "NextToken": token}

    def _select(
        self, params: Json, prefix: str, fields: dict[str, str], id_member: str, shown: Callable[[Json], bool] = bool
    ) -> Iterable[Json]:
        """The records that the request's ids and filters pick. `fields` has the member that each filter tests."""
        names = self._named(params, f"{id_member}s") or [name for name in self.records if name.startswith(prefix)]
        getters = {name: itemgetter(member) for name, member in fields.items()}
        records = filter(shown, (self.records[name] for name in names))
        return matching(records, params, getters, lambda record: self.tags[record[id_member]])

    def _named(self, params: Json, member: str) -> list[str]:
        names: list[str] = params.get(member, [])
        if names and "MaxResults" in params:
            raise Refusal("InvalidParameterCombination", f"The parameter {member} cannot be used with maxResults")
        self.require(self.at_most(MAX_DESCRIBED_IDS, names))
        return names

    def _page(
        self, rows: Callable[[], Iterable[Any]], params: Json, default: int = sys.maxsize
    ) -> tuple[list[Any], str | None]:
        if not 5 <= params.get("MaxResults", 5) <= 1000:
            raise self.invalid(f"Value ( {params['MaxResults']} ) for parameter maxResults is invalid.")
        return self.page(rows, params.get("NextToken"), params.get("MaxResults", default))

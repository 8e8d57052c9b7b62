"""The launch templates that a ParallelCluster's stacks keep, one for each compute resource and login pool."""

import hashlib
from typing import TYPE_CHECKING

from ..place import Json

if TYPE_CHECKING:
    from .site import Site


def digest(name: str) -> str:
    """How `pcluster` spells a name in a logical id."""
    return hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()[:16].capitalize()


class LaunchTemplates:
    def __init__(self, site: "Site", cluster: str, official_image: str) -> None:
        self._site, self._cluster, self._official_image = site, cluster, official_image
        self._ec2 = site.services.ec2
        # Both by name.
        self._deployed: dict[str, Json] = {}
        self._profiles: dict[str, str] = {}

    def deploy(self, config: Json) -> None:
        """Makes those that are missing, and gives a new version to those whose settings have changed."""
        image = _image(config) or self._official_image
        for queue in config["Scheduling"].get("SlurmQueues") or ():
            for resource in queue["ComputeResources"]:
                self._deploy(f"{queue['Name']}-{resource['Name']}", self._data(queue, resource, image))
        for pool in (config.get("LoginNodes") or {}).get("Pools") or ():
            self._deploy(pool["Name"], self._data(pool, pool, image))

    def _deploy(self, ending: str, data: Json) -> None:
        name = f"{self._cluster}-{ending}"
        template = self._ec2.template_named(name)
        if template is None:
            self._ec2.add_template(name, dict(data))
        elif data != self._deployed.get(name):
            self._ec2.template_versions[template].append(dict(data))
        self._deployed[name] = data

    def _data(self, holder: Json, resource: Json, image: str) -> Json:
        """`holder` is the queue or the login pool."""
        networking = holder.get("Networking", {})
        groups = networking.get("SecurityGroups") or [self._ec2.security_group]
        return {
            "ImageId": _image(holder) or image,
            "InstanceType": resource.get("InstanceType"),
            "IamInstanceProfile": {"Name": self._profile(holder)},
            "NetworkInterfaces": [
                {"DeviceIndex": 0, "Groups": [*groups, *networking.get("AdditionalSecurityGroups", ())]}
            ],
        }

    def _profile(self, holder: Json) -> str:
        if supplied := holder.get("Iam", {}).get("InstanceProfile"):
            return str(supplied.rpartition("/")[2])
        name = holder["Name"]
        if name not in self._profiles:
            self._profiles[name] = f"{self._cluster[:20]}-InstanceProfile-{self._site.place.new_id('', 12)}"
            self._site.instance_profile(self._profiles[name])
        return self._profiles[name]


def _image(section: Json) -> str:
    return str(section.get("Image", {}).get("CustomAmi", ""))

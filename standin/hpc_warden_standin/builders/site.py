"""One account in one region."""

import json
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any

from ..place import Json, Tags, now, tag_list
from ..services.catalogue import Services
from ..services.cloudformation import Stack
from ..services.instance import Node
from .batch import BatchEstate
from .hyperpod import HyperPod
from .parallelcluster import ParallelCluster
from .pcs import PcsCluster
from .storage import Storage

AMAZON_ACCOUNT = "999999999999"


class Site:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.place = services.place
        self.account, self.region = self.place.account, self.place.region
        self.batch = BatchEstate(self)
        self.storage = Storage(self)

    def client(self, service: str) -> Any:
        """A client whose calls are neither recorded nor faulted, for acting as a person."""
        return self.place.client(service)

    def confirm_email(self, address: str) -> None:
        """As its reader does, by the link in each invitation that SNS has sent there."""
        sns = self.services.sns
        sns.unconfirmed = {(topic, other) for topic, other in sns.unconfirmed if other != address}

    def tags(self, id_or_arn: str) -> Tags:
        """A copy of the tags of any resource, even one that the API no longer shows."""
        services = self.services
        for service in (services.ec2, services.fsx, services.efs, services.elbv2, services.logs):
            if id_or_arn in service.tags:
                return dict(service.tags[id_or_arn])
        for resource in services.pcs.resources.values():
            if id_or_arn in (resource.id, resource.record["arn"]):
                return dict(resource.tags)
        by_service: dict[str, Callable[[str], Tags]] = {
            "batch": services.batch.tags,
            "ecs": services.ecs.tags.__getitem__,
            "sagemaker": services.sagemaker.tags.__getitem__,
            "cloudformation": lambda arn: services.cloudformation.stacks[arn].tags,
        }
        if not id_or_arn.startswith("arn:"):
            raise KeyError(f"{self.account} has no resource {id_or_arn} in {self.region}")
        return dict(by_service[id_or_arn.split(":")[2]](id_or_arn))

    def image(
        self,
        name: str = "custom-image",
        *,
        description: str | None = None,
        amazon: bool = False,
        owner: str | None = None,
        architecture: str = "x86_64",
        deprecated_in: float | None = None,
        tags: Tags | None = None,
    ) -> str:
        """An AMI's id. `deprecated_in` is seconds from now; a negative number means that it already is."""
        stamp = "%Y-%m-%dT%H:%M:%S.000Z"
        record = {
            "Name": name,
            "Description": description,
            "OwnerId": AMAZON_ACCOUNT if amazon else owner or self.account,
            "ImageOwnerAlias": "amazon" if amazon else None,
            "Public": amazon,
            "Architecture": architecture,
            "State": "available",
            "ImageType": "machine",
            "RootDeviceType": "ebs",
            "BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 40}}],
            "CreationDate": now().strftime(stamp),
            "DeprecationTime": None if deprecated_in is None else now(deprecated_in).strftime(stamp),
        }
        return self.services.ec2.add("ami", "ImageId", record, tags)

    def pcs_image(self, *slurm: str, architecture: str = "x86_64", **options: Any) -> str:
        """AWS's production image for PCS, whose description lists its Slurm versions."""
        versions = ", ".join(f"{version}.5-2" for version in slurm or ("25.05", "25.11", "26.05"))
        return self.image(
            f"aws-pcs-ready-dlami-base-ubuntu2404-{architecture}-{now():%Y%m%d}",
            description=f"PCS-ready DLAMI. PCS Agent: 1.6.0-1. Slurm: {versions}. EFS Utils: 2.4.2",
            amazon=True,
            architecture=architecture,
            **options,
        )

    def parallelcluster_image(self, version: str = "3.16.1", *, cookbook: str | None = None, **options: Any) -> str:
        """The official AMI; or, given `cookbook`, a custom one tagged as `pcluster build-image` tags it."""
        if cookbook is None:
            name = f"aws-parallelcluster-{version}-amzn2023-hvm-x86_64-{now():%Y%m%d%H%M %Y-%m-%dT%H-%M-%S.000Z}"
            return self.image(name, amazon=True, **options)
        tags = {
            "parallelcluster:version": version,
            "parallelcluster:bootstrap_file": f"aws-parallelcluster-cookbook-{cookbook}",
            "parallelcluster:os": "alinux2023",
            "parallelcluster:build_status": "available",
        }
        return self.image(f"custom {now():%Y-%m-%dT%H-%M-%S.000Z}", tags=tags, **options)

    def template(self, name: str, *images: str) -> str:
        """A launch template's id. It has a version for each AMI, or one that names none; the first is the default.

        Names are unique, so it replaces any template of that name.
        """
        ec2 = self.services.ec2
        if existing := ec2.template_named(name):
            ec2.remove(existing)
        template = ec2.add_template(name, {})
        ec2.template_versions[template] = [{"ImageId": image} if image else {} for image in images or [""]]
        return template

    def security_group(self, name: str = "nodes") -> str:
        return self.services.ec2.add_security_group(name)

    def capacity_block(self, state: str = "active", *, ends_in: float = 7 * 86400) -> str:
        record = {
            "ReservationType": "capacity-block",
            "State": state,
            "OwnerId": self.account,
            "InstanceType": "p5.48xlarge",
            "TotalInstanceCount": 2,
            "AvailableInstanceCount": 2 if state == "active" else 0,
            "StartDate": now(ends_in - 7 * 86400),
            "EndDate": now(ends_in),
            "EndDateType": "limited",
        }
        return self.services.ec2.add("cr", "CapacityReservationId", record)

    def reservation(self, state: str = "active", *, starts_in: float = -86400, ends_in: float | None = None) -> str:
        """A targeted On-Demand Capacity Reservation."""
        record = {
            "ReservationType": "default",
            "InstanceMatchCriteria": "targeted",
            "State": state,
            "OwnerId": self.account,
            "InstanceType": "c7i.xlarge",
            "StartDate": now(starts_in),
            "EndDate": None if ends_in is None else now(ends_in),
            "EndDateType": "unlimited" if ends_in is None else "limited",
        }
        return self.services.ec2.add("cr", "CapacityReservationId", record)

    def training_plan(self, status: str = "Active", *, starts_in: float = -86400, ends_in: float = 180 * 86400) -> str:
        """Its ARN."""
        name = self.place.new_id("plan-", 8)
        arn = self.place.arn("sagemaker", f"training-plan/{name}")
        record = {"Status": status, "StartTime": now(starts_in), "EndTime": now(ends_in)}
        self.services.sagemaker.plans[name] = {"TrainingPlanArn": arn, "TrainingPlanName": name, **record}
        return arn

    def metric(self, namespace: str, name: str, dimensions: Tags, daily: Sequence[float | None]) -> None:
        """A value for each day, the latest first, measured a minute before that day's end. None is no data."""
        common = {"MetricName": name, "Dimensions": tag_list(dimensions, "Name")}
        days = ((day, value) for day, value in enumerate(daily) if value is not None)
        latest = now(-60)
        data = [common | {"Timestamp": latest - timedelta(days=day), "Value": value} for day, value in days]
        self.client("cloudwatch").put_metric_data(Namespace=namespace, MetricData=data)

    def key_pair(self, name: str = "admin") -> str:
        """Its name."""
        self.services.ec2.add("key", "KeyPairId", {"KeyName": name})
        return name

    def placement_group(self, name: str = "tight") -> str:
        """Its name."""
        self.services.ec2.add("pg", "GroupId", {"GroupName": name, "State": "available", "Strategy": "cluster"})
        return name

    def kms_key(self) -> str:
        """Its ARN."""
        return str(self.client("kms").create_key()["KeyMetadata"]["Arn"])

    def role(self, name: str) -> str:
        """The ARN of a role, made unless it exists."""
        iam = self.client("iam")
        if all(each["RoleName"] != name for each in iam.list_roles()["Roles"]):
            iam.create_role(RoleName=name, AssumeRolePolicyDocument="{}")
        return self.place.arn("iam", f"role/{name}")

    @cached_property
    def hyperpod_role(self) -> str:
        return self.role("hyperpod")

    def launch(self, count: int = 1, *, tags: Tags | None = None, **options: Any) -> list[Node]:
        """Instances that belong to no cluster."""
        return self.services.ec2.launch(count, self.image(), "t3.micro", tags or {}, **options)

    def stack(
        self,
        name: str,
        *,
        tags: Tags | None = None,
        parameters: Tags | None = None,
        outputs: Tags | None = None,
        resources: Sequence[tuple[str, str, str]] = (),
    ) -> Stack:
        """Any stack. Each resource is a logical id, a type and a physical id."""
        stack = self.services.cloudformation.add(name, tags or {}, parameters or {}, outputs or {})
        for resource in resources:
            stack.resource(*resource)
        stack.set_status("CREATE_COMPLETE")
        return stack

    def spoke(self, *, hub_account: str, hub_region: str, hub_name: str = "hpc-warden") -> Stack:
        """stacks/spoke.yaml, as deployed in this region. The account's first one also makes the read role."""
        parameters = {"HubName": hub_name, "HubAccount": hub_account, "HubRegion": hub_region}
        iam, role, hub = self.client("iam"), f"{hub_name}-read", f"arn:{self.place.partition}:iam::{hub_account}"
        callers = [f"{hub}:role/{hub_name}-{function}" for function in ("tagger", "intake", "reconciler")]
        trust = {
            "Effect": "Allow",
            "Principal": {"AWS": f"{hub}:root"},
            "Action": "sts:AssumeRole",
            "Condition": {
                "StringEquals": {"sts:RoleSessionName": "hpc-warden"},
                "ArnEquals": {"aws:PrincipalArn": callers},
            },
        }
        resources = []
        if all(each["RoleName"] != role for each in iam.list_roles()["Roles"]):
            document = json.dumps({"Version": "2012-10-17", "Statement": [trust]})
            iam.create_role(RoleName=role, AssumeRolePolicyDocument=document)
            resources.append(("ReadRole", "AWS::IAM::Role", role))
        return self.stack(f"{hub_name}-spoke", parameters=parameters, resources=resources)

    def owned_by(self, name: str, kind: str, physical_id: str) -> Tags:
        """Make a resource part of the named stack, and return the tags that CloudFormation would give it."""
        stacks = self.services.cloudformation.stacks.values()
        stack = next((stack for stack in stacks if stack.name == name), None) or self.stack(name)
        logical_id = f"{kind.rpartition(':')[2]}{len(stack.resources)}"
        stack.resource(logical_id, kind, physical_id)
        return stack.system_tags_for(logical_id)

    def bucket(self, name: str) -> str:
        """A versioned bucket, made unless it exists."""
        s3 = self.client("s3")
        if all(bucket["Name"] != name for bucket in s3.list_buckets()["Buckets"]):
            located = {"CreateBucketConfiguration": {"LocationConstraint": self.region}}
            s3.create_bucket(Bucket=name, **({} if self.region == "us-east-1" else located))
            s3.put_bucket_versioning(Bucket=name, VersioningConfiguration={"Status": "Enabled"})
        return name

    def instance_profile(self, name: str) -> str:
        """The ARN of a new instance profile that holds a role of the same name."""
        iam = self.client("iam")
        iam.create_role(RoleName=name, AssumeRolePolicyDocument="{}")
        profile: Json = iam.create_instance_profile(InstanceProfileName=name)["InstanceProfile"]
        iam.add_role_to_instance_profile(InstanceProfileName=name, RoleName=name)
        return str(profile["Arn"])

    @cached_property
    def pcs_profile(self) -> str:
        return self.instance_profile(f"AWSPCS-nodes-{self.region}")

    def pcs(self, name: str, **options: Any) -> PcsCluster:
        return PcsCluster(self, name, **options)

    def parallelcluster(self, name: str, **options: Any) -> ParallelCluster:
        return ParallelCluster(self, name, **options)

    def hyperpod(self, name: str, **options: Any) -> HyperPod:
        return HyperPod(self, name, **options)

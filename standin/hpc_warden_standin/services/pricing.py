"""The Price List API, with made-up prices in the shape of the real ones."""

import json
import re
from collections.abc import Iterator

from ..place import Json, Place
from .base import Service

_REGIONS = ("us-east-1", "eu-central-1", "ap-south-1")
# An hour of one xlarge, by the first letters of the type.
_XLARGE = {"p": 1.15, "g": 1.0, "hpc": 0.06, "r": 0.26, "m": 0.2, "c": 0.18, "t": 0.17}
_SMALLER = {"micro": 1 / 16, "small": 1 / 8, "medium": 1 / 4, "large": 1 / 2, "xlarge": 1}


def hourly(instance_type: str) -> float | None:
    """None for a type that the list does not have."""
    family, _, size = instance_type.partition(".")
    series, times = re.match("[a-z]*", family), re.fullmatch(r"(\d+)xlarge", size)
    rate, share = _XLARGE.get(series[0] if series else ""), int(times[1]) if times else _SMALLER.get(size)
    return round(rate * share, 4) if rate and share else None


class Pricing(Service):
    invalid_code = "InvalidParameterException"
    checks_model = True

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.more: list[tuple[str, Json, str, float]] = []
        """Further rows: the service, the attributes, the unit and the price."""

    def get_products(self, params: Json) -> Json:
        if self.place.region not in _REGIONS:
            raise self.invalid(f"The Price List has no endpoint in {self.place.region}.")
        filters = {each["Field"]: each["Value"] for each in params.get("Filters", ())}
        region = filters.pop("regionCode", "us-east-1")

        def matching() -> Iterator[str]:
            for service, attributes, unit, price in (*_rows(filters.get("instanceType", "")), *self.more):
                if service == params["ServiceCode"] and filters.items() <= attributes.items():
                    yield _offer(attributes | {"regionCode": region}, unit, price)

        page, token = self.page(matching, params.get("NextToken"), self.page_size(params, "MaxResults", 100))
        return {"FormatVersion": "aws_v1", "PriceList": page, "NextToken": token}


def _offer(attributes: Json, unit: str, price: float) -> str:
    family = attributes.pop("productFamily", "")
    dimension = {"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": f"{price:.10f}"}}
    terms = {"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": dimension}}}}
    return json.dumps({"product": {"productFamily": family, "attributes": attributes, "sku": "SKU"}, "terms": terms})


def _rows(instance_type: str) -> Iterator[tuple[str, Json, str, float]]:
    if rate := hourly(instance_type):
        linux = {"instanceType": instance_type, "operatingSystem": "Linux", "operation": "RunInstances"}
        linux |= {"tenancy": "Shared", "preInstalledSw": "NA", "capacitystatus": "Used", "marketoption": "OnDemand"}
        yield "AmazonEC2", linux | {"marketoption": "CapacityBlock"}, "Hrs", 0
        yield "AmazonEC2", linux | {"operatingSystem": "RHEL", "operation": "RunInstances:0010"}, "Hrs", rate * 1.3
        yield "AmazonEC2", linux | {"tenancy": "Dedicated"}, "Hrs", rate * 1.1
        yield "AmazonEC2", linux, "Hrs", rate
    managed = instance_type.removesuffix("-Cluster")
    if managed != instance_type and (rate := hourly(managed.removeprefix("ml."))):
        yield (
            "AmazonSageMaker",
            {"instanceType": instance_type, "usagetype": f"USE1-Cluster:{managed}"},
            "Hrs",
            rate * 1.2,
        )
    for size, rate in (("Small", 0.6), ("Medium", 3.3), ("Large", 6.5)):
        yield "AWSPCS", {"controllersize": size, "controllerstate": "Running"}, "Hrs", rate
        yield "AWSPCS", {"controllersize": size, "dbstate": "Running"}, "Hrs", rate / 2
    yield "AWSPCS", {"nodetype": "SlurmStd"}, "Hrs", 0.08
    yield "AWSPCS", {"nodetype": "SlurmAdv"}, "Hrs", 0.64
    for kind, rate in (("gp3", 0.08), ("gp2", 0.1), ("io1", 0.125), ("io2", 0.125), ("st1", 0.045)):
        yield "AmazonEC2", {"volumeApiName": kind, "productFamily": "Storage"}, "GB-Mo", rate
    for kind, rate in (("gp3", 0.005), ("io1", 0.065), ("io2", 0.065), ("io2", 0.046)):
        yield "AmazonEC2", {"volumeApiName": kind, "productFamily": "System Operation"}, "IOPS-Mo", rate
    yield "AmazonEC2", {"volumeApiName": "gp3", "productFamily": "Provisioned Throughput"}, "GiBps-mo", 40.96
    lustre = {"fileSystemType": "Lustre", "storageType": "SSD", "deploymentOption": "Persistent"}
    yield "AmazonFSx", lustre | {"deploymentOption": "Single-AZ", "usagetype": "USE1-Storage"}, "GB-Mo", 0.14
    for speed, rate in ((125, 0.145), (250, 0.21), (500, 0.34), (1000, 0.6)):
        yield "AmazonFSx", lustre | {"usagetype": f"USE1-Storage.SSD.{speed}"}, "GB-Mo", rate
    yield "AmazonFSx", lustre | {"storageType": "HDD", "usagetype": "USE1-Storage.HDD.12"}, "GB-Mo", 0.025
    yield "AmazonEFS", {"usagetype": "USE1-TimedStorage-ByteHrs"}, "GB-Mo", 0.3
    for tier, rate in (("IATimedStorage", 0.025), ("IATimedStorage-ET", 0.016), ("ArchiveTimedStorage", 0.008)):
        yield "AmazonEFS", {"usagetype": f"USE1-{tier}-ByteHrs"}, "GB-Mo", rate
    yield "AmazonVPC", {"group": "VPCPublicIPv4Address", "usagetype": "USE1-PublicIPv4:InUseAddress"}, "Hrs", 0.005
    yield "AWSELB", {"productFamily": "Load Balancer-Network", "usagetype": "LoadBalancerUsage"}, "Hrs", 0.0225

"""List prices from the Price List API. Anything but one clear price is no price."""

import re
import time
from collections.abc import Callable, Iterator

import msgspec
from botocore.exceptions import ClientError
from msgspec import Struct, field

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.errors import code_of
from hpc_warden.aws.operations import Camel, Listing
from hpc_warden.model.instance_types import family
from hpc_warden.model.spend import HOURS_A_MONTH, Meter

# Where each partition's price list is served. GovCloud has none, and China's is not in dollars.
REGIONS = {"aws": "us-east-1"}

_GET_PRODUCTS = Listing("pricing", "GetProducts", "PriceList", str)
_MOST_PRODUCTS = 300
# What makes the price of each unit a monthly one.
_HOURLY = {"hrs": HOURS_A_MONTH, "hour": HOURS_A_MONTH, "hours": HOURS_A_MONTH}
_BY_SIZE = {"gb-mo": 1.0, "gb-month": 1.0}
_BY_SPEED = {"mibps-mo": 1.0, "gibps-mo": 1 / 1024}
_EFS_TIERS = {
    "standard": "TimedStorage-ByteHrs",
    "infrequent": "IATimedStorage-ByteHrs",
    "infrequent elastic": "IATimedStorage-ET-ByteHrs",
    "archive": "ArchiveTimedStorage-ByteHrs",
}
# These are about one question, such as a service that the list does not know, and say nothing of the next.
_NO_SUCH_PRODUCT = ("NotFoundException", "InvalidParameterException")
# It allows a burst of ten calls, and then five a second.
_MOST_PAUSES, _PAUSE_SECONDS = 2, 1


class _Dimension(Camel):
    unit: str = ""
    price_per_unit: dict[str, str] = field(default_factory=dict)


class _Term(Camel):
    price_dimensions: dict[str, _Dimension] = field(default_factory=dict)


class _Product(Camel):
    attributes: dict[str, str] = field(default_factory=dict)


class _Offer(Camel):
    product: _Product
    terms: dict[str, dict[str, _Term]] = field(default_factory=dict)


Attributes = dict[str, str]


class _Query(Struct, frozen=True):
    service: str
    filters: dict[str, str]
    units: dict[str, float] | dict[str, int]
    is_wanted: Callable[[Attributes], bool] = lambda _: True
    """For what no filter can say, or what is named in ways that AWS does not document. Names are in lower case."""


def priced_as(meter: Meter, variant: str) -> str:
    """Variants that have one price are asked for once."""
    if meter == "node-fee":
        return "advanced" if re.match(r"p\d|trn", family(variant)) else "standard"
    return variant


def monthly_price(aws: Aws, region: str, meter: Meter, variant: str) -> float | None:
    """Of one unit, in dollars. `variant` is as `priced_as` gives it."""
    for query in _queries(meter, variant):
        if prices := _distinct_prices(aws, region, query):
            return prices.pop() if len(prices) == 1 else None
    return None


def _distinct_prices(aws: Aws, region: str, query: _Query, pauses: int = _MOST_PAUSES) -> set[float]:
    try:
        return set(_prices(aws, region, query))
    except ClientError as error:
        if code_of(error) in _NO_SUCH_PRODUCT:
            return set()
        if code_of(error) != "ThrottlingException" or not pauses:
            raise
    time.sleep(_PAUSE_SECONDS)
    return _distinct_prices(aws, region, query, pauses - 1)


def _prices(aws: Aws, region: str, query: _Query) -> Iterator[float]:
    terms = {"regionCode": region} | query.filters
    filters = [{"Type": "TERM_MATCH", "Field": name, "Value": value} for name, value in terms.items()]
    request = {"ServiceCode": query.service, "Filters": filters, "PaginationConfig": {"MaxItems": _MOST_PRODUCTS}}
    for text in aws.pages(_GET_PRODUCTS, **request):
        offer = msgspec.json.decode(text, type=_Offer)
        if not query.is_wanted({name.lower(): value for name, value in offer.product.attributes.items()}):
            continue
        for term in offer.terms.get("OnDemand", {}).values():
            for dimension in term.price_dimensions.values():
                # A row at no cost stands for something that is paid for in another way.
                price = float(dimension.price_per_unit.get("USD", 0)) * query.units.get(dimension.unit.lower(), 0)
                if price > 0:
                    yield price


def _used_as(ending: str) -> Callable[[Attributes], bool]:
    """A usage type begins with a code for its region, which follows no pattern and may be absent."""
    pattern = rf"([A-Z]{{2,4}}[0-9]?-)?{re.escape(ending)}"
    return lambda attributes: bool(re.fullmatch(pattern, attributes.get("usagetype", "")))


def _queries(meter: Meter, variant: str) -> list[_Query]:
    """The first that finds anything decides."""
    match meter:
        case "instance":
            instance_type, _, operation = variant.partition(" ")
            return _instance(instance_type, operation)
        case "managed-instance":
            filters = {"instanceType": f"{variant}-Cluster"}
            return [_Query("AmazonSageMaker", filters, _HOURLY, _used_as(f"Cluster:{variant}"))]
        case "controller":
            return [_Query("AWSPCS", {}, _HOURLY, lambda attributes: _is_controller(attributes, variant))]
        case "node-fee":
            tier = {"standard": "SlurmStd", "advanced": "SlurmAdv"}[variant]
            return [_Query("AWSPCS", {}, _HOURLY, lambda attributes: attributes.get("nodetype") == tier)]
        case "volume":
            return [_Query("AmazonEC2", {"volumeApiName": variant, "productFamily": "Storage"}, _BY_SIZE)]
        case "volume-iops":
            filters = {"volumeApiName": variant, "productFamily": "System Operation"}
            return [_Query("AmazonEC2", filters, {"iops-mo": 1})]
        case "volume-throughput":
            filters = {"volumeApiName": variant, "productFamily": "Provisioned Throughput"}
            return [_Query("AmazonEC2", filters, _BY_SPEED)]
        case "lustre":
            filters = {"fileSystemType": "Lustre"}
            return [_Query("AmazonFSx", filters, _BY_SIZE, lambda attributes: _is_lustre(attributes, variant))]
        case "efs" if variant in _EFS_TIERS:
            return [_Query("AmazonEFS", {}, _BY_SIZE, _used_as(_EFS_TIERS[variant]))]
        case "address":
            return [
                _Query("AmazonVPC", {"group": "VPCPublicIPv4Address"}, _HOURLY, _used_as("PublicIPv4:InUseAddress"))
            ]
        case "load-balancer":
            filters = {"productFamily": "Load Balancer-Network"}
            return [_Query("AWSELB", filters, _HOURLY, _used_as("LoadBalancerUsage"))]
    return []


def _instance(instance_type: str, operation: str) -> list[_Query]:
    # Without `marketoption`, a Capacity Block's row can come back too.
    filters = {"instanceType": instance_type, "capacitystatus": "Used", "marketoption": "OnDemand"}
    filters |= {"operation": operation} if operation else {"operatingSystem": "Linux", "preInstalledSw": "NA"}
    tenancies = ("Shared", "Dedicated") if "metal" in instance_type else ("Shared",)
    return [_Query("AmazonEC2", filters | {"tenancy": tenancy}, _HOURLY) for tenancy in tenancies]


def _is_controller(attributes: Attributes, size: str) -> bool:
    words = " ".join(attributes.values()).lower()
    is_of_size = (
        attributes.get("controllersize", "").upper() == size
        if "controllersize" in attributes
        else size.lower() in words
    )
    is_accounting = "dbstate" in attributes or "accounting" in words
    return is_of_size and not is_accounting and attributes.get("controllerstate", "Running") == "Running"


def _is_lustre(attributes: Attributes, variant: str) -> bool:
    deployment, storage, throughput = variant.split()
    if deployment.startswith("SCRATCH"):
        return attributes.get("deploymentoption") == "Single-AZ" and attributes.get("storagetype", "SSD") == storage
    return _used_as(f"Storage.{storage}.{throughput}")(attributes)

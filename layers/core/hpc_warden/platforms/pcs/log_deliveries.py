"""Where a PCS cluster delivers its logs, and the commands that deliver them to where hpc-warden can read them."""

from collections.abc import Sequence
from functools import partial

from hpc_warden.aws.operations import Camel, Listing, chunks
from hpc_warden.model import short_id
from hpc_warden.platforms.pcs.facts import LOG_GROUPS, LOG_SOURCES
from hpc_warden.platforms.pcs.names import LOG_TYPES
from hpc_warden.reading import Reading
from hpc_warden.rules.commands import command
from hpc_warden.rules.situation import Situation
from hpc_warden.text import listed


class _Source(Camel):
    name: str
    log_type: str = ""
    resource_arns: tuple[str, ...] = ()


class _Delivery(Camel):
    delivery_source_name: str
    delivery_destination_arn: str


class _Configuration(Camel):
    destination_resource_arn: str


class _Destination(Camel):
    arn: str
    delivery_destination_configuration: _Configuration
    output_format: str = "json"


_DESCRIBE_SOURCES = Listing("logs", "DescribeDeliverySources", "deliverySources", _Source)
_DESCRIBE_DELIVERIES = Listing("logs", "DescribeDeliveries", "deliveries", _Delivery)
_DESCRIBE_DESTINATIONS = Listing("logs", "DescribeDeliveryDestinations", "deliveryDestinations", _Destination)


def read(reading: Reading) -> None:
    reading.read(LOG_SOURCES, _recalled_sources)
    reading.read(LOG_GROUPS, _log_groups)


def _recalled_sources(reading: Reading) -> dict[str, str]:
    """Remembered only once every log has a source, so that the next pass finds a log that is switched on."""
    read = partial(_log_sources, reading)
    return reading.recall("log sources", dict[str, str], read, is_lasting=lambda found: len(found) == len(LOG_TYPES))


def _log_sources(reading: Reading) -> dict[str, str]:
    aws, cluster = reading.aws, reading.target.id
    return {
        source.name: source.log_type
        for source in aws.pages(_DESCRIBE_SOURCES, resourceArns=[cluster])
        if cluster in source.resource_arns and source.log_type in LOG_TYPES
    }


def _log_groups(reading: Reading) -> dict[str, str]:
    aws, sources = reading.aws, reading.need(LOG_SOURCES)
    if not sources:
        return {}
    listed = aws.pages(_DESCRIBE_DELIVERIES, deliverySourceNames=list(sources))
    deliveries = [delivery for delivery in listed if delivery.delivery_source_name in sources]
    names = sorted({delivery.delivery_destination_arn.rpartition(":")[2] for delivery in deliveries})
    readable = {
        destination.arn: group
        for some in chunks(names, 20)
        for destination in aws.pages(_DESCRIBE_DESTINATIONS, names=some)
        if (group := _log_group_here(reading, destination))
    }
    return {
        sources[delivery.delivery_source_name]: readable[delivery.delivery_destination_arn]
        for delivery in deliveries
        if delivery.delivery_destination_arn in readable
    }


def _log_group_here(reading: Reading, destination: _Destination) -> str:
    """Empty unless it takes JSON, in CloudWatch Logs of this account and region."""
    arn = destination.delivery_destination_configuration.destination_resource_arn.split(":")
    is_here = arn[2:5] == ["logs", reading.aws.region, reading.aws.account]
    return arn[6] if is_here and destination.output_format == "json" else ""


def commands_to_add(situation: Situation, log_types: Sequence[str]) -> str:
    target, cluster = situation.target, short_id(situation.target.id)
    group = f"/aws/vendedlogs/pcs/cluster/{cluster}"
    arn = f"arn:{target.id.split(':')[1]}:logs:{target.region}:{target.account}"
    steps = [
        command(target, "aws logs create-log-group", log_group_name=group),
        command(
            target,
            "aws logs put-delivery-destination",
            name=cluster,
            output_format="json",
            delivery_destination_configuration={"destinationResourceArn": f"{arn}:log-group:{group}"},
        ),
    ]
    # A log has only one source, however many places it goes to.
    existing = {log_type: name for name, log_type in situation.peek(LOG_SOURCES).items()}
    for log_type in log_types:
        source = existing.get(log_type, f"{cluster}-{log_type}")
        if log_type not in existing:
            steps.append(
                command(target, "aws logs put-delivery-source", name=source, resource_arn=target.id, log_type=log_type)
            )
        ends = {"delivery_source_name": source, "delivery_destination_arn": f"{arn}:delivery-destination:{cluster}"}
        steps.append(command(target, "aws logs create-delivery", **ends))
    return f"Add a CloudWatch Logs delivery in JSON on the cluster's Logs tab in the console, or run {listed(steps)}."

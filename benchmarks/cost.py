"""A month's bill, from the requests of a simulated hour and a daily report."""

import json
import math
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

from botocore import xform_name

from benchmarks import estate, quiet, template
from benchmarks.instance import Invocation
from benchmarks.stack import Stack, running
from hpc_warden_standin import Call, Site, events

HOURS = 730
_GB = 1024**3
_POLLERS, _POLL_SECONDS = 5, 20
# START, END and REPORT, which Lambda logs around every invocation.
_PLATFORM_LOG_BYTES = 400
# 400 days as the current version, and as many more once it has expired.
_REPORT_DAYS = 800
_OF_A_PAGE = "TableName", "ConsistentRead", "ExclusiveStartKey", "Segment", "TotalSegments"


class Price(NamedTuple):
    dollars: float
    free: float = 0
    """The allowance that every account has each month, with no end date."""


# us-east-1. docs/cost.md dates each price, and says which are confirmed.
PRICES = {
    "Lambda GB-seconds": Price(0.0000166667, 400_000),
    "Lambda requests": Price(0.20e-6, 1e6),
    "SQS standard requests": Price(0.40e-6, 1e6),
    "SQS FIFO requests": Price(0.50e-6),
    "DynamoDB read units": Price(0.125e-6),
    "DynamoDB write units": Price(0.625e-6),
    "DynamoDB GB stored": Price(0.25, 25),
    "DynamoDB GB with recovery": Price(0.20),
    "EventBridge events": Price(1e-6),
    "SNS requests": Price(0.50e-6, 1e6),
    "SNS emails": Price(2e-5, 1000),
    "KMS keys": Price(1),
    "KMS requests": Price(0.03e-4, 20_000),
    "Alarms": Price(0.10, 10),
    "Custom metrics": Price(0.30, 10),
    "Dashboards": Price(3, 3),
    "CloudWatch requests": Price(0.01e-3, 1e6),
    "Log GB, written and kept a month": Price(0.53, 5),
    "Secrets Manager requests": Price(0.05e-4),
    "S3 writes": Price(0.005e-3),
    "S3 reads": Price(0.0004e-3),
    "S3 GB stored": Price(0.023),
}
_BY_SERVICE = {"cloudwatch": "CloudWatch requests", "kms": "KMS requests", "secretsmanager": "Secrets Manager requests"}


def _size(item: Any) -> int:
    """As JSON, which is a little more than DynamoDB counts."""
    return len(json.dumps(item))


def _usage(site: Site, call: Call) -> dict[str, float]:
    request = call.params
    match call.service, call.operation:
        case "dynamodb", "GetItem" | "Query" | "Scan":
            # The record holds no replies, so ask again. A filter does not lessen what is billed.
            page = {name: value for name, value in request.items() if name in _OF_A_PAGE}
            asked = page if call.operation == "Scan" else request
            reply = getattr(site.client("dynamodb"), xform_name(call.operation))(**asked)
            return {"DynamoDB read units": math.ceil(_size(reply.get("Items") or reply.get("Item")) / 4096)}
        case "dynamodb", "BatchGetItem":
            tables = site.client("dynamodb").batch_get_item(**request)["Responses"].values()
            return {"DynamoDB read units": sum(math.ceil(_size(item) / 4096) for items in tables for item in items)}
        case "dynamodb", "PutItem":
            # Only these rows enter or leave the outbox index, which is a second write.
            return {"DynamoDB write units": math.ceil(_size(request["Item"]) / 1024) + 1}
        case "dynamodb", "TransactWriteItems":
            items = (each["Put"]["Item"] for each in request["TransactItems"])
            return {"DynamoDB write units": sum(2 * math.ceil(_size(item) / 1024) + 1 for item in items)}
        case "dynamodb", "BatchWriteItem":
            writes = (write for table in request["RequestItems"].values() for write in table)
            return {"DynamoDB write units": sum(math.ceil(_size(write) / 1024) for write in writes)}
        case "sqs", _:
            # Each message is also received and deleted.
            return {"SQS FIFO requests": 1 + 2 * len(request["Entries"])}
        case "sns", operation if operation != "Publish":
            return {"SNS requests": 1}
        case "sns", _:
            return {
                "SNS requests": 1,
                "KMS requests": 2,
                "SNS emails": request["TopicArn"] == os.environ["WARDEN_TOPIC"],
            }
        case "events", _:
            return {"EventBridge events": len(request["Entries"])}
        case "s3", "PutObject":
            return {"S3 writes": 1, "S3 GB stored": len(request["Body"]) / _GB * _REPORT_DAYS / (HOURS / 24)}
        case "s3", _:
            return {"S3 reads": 1}
    return {_BY_SERVICE[call.service]: 1} if call.service in _BY_SERVICE else {}


def _busy_hour(stack: Stack) -> int:
    """Builds the clusters, lets them settle, and plans a busy hour. Returns how many events that has."""
    site = stack.site
    groups = [group for name in ("research", "teaching") for group in estate.pcs(site, name, 4, 16)[1]]
    stacked = [estate.parallelcluster(site, name) for name in ("legacy", "weather")]
    for cluster in stacked:
        cluster.launch(63, age=3600)
    site.batch.queue("genomics", [site.batch.environment("spot", tags=estate.TAGS)], tags=estate.TAGS)
    launchers = cycle([group.launch for group in groups] + [cluster.launch for cluster in stacked])
    stack.schedule(70)
    stack.run(time.time() + 599)
    stack.cool()

    def launch() -> None:
        (node,) = next(launchers)(1)
        stack.put("Tagger", events.instance_state(node))

    def change(status: str) -> None:
        groups[0].set_status(status)
        stack.put("Intake", events.pcs_call(groups[0], "UpdateComputeNodeGroup"))

    statuses = ("UPDATING", "UPDATE_FAILED", "UPDATING", "ACTIVE", "ACTIVE", "ACTIVE")
    for n, status in enumerate(statuses):
        stack.at(time.time() + 600 * n + 10, partial(change, status))
    for minute in range(60):
        stack.at(time.time() + 60 * minute + 10, launch)
    return 60 + len(statuses)


def _quiet_hour(clusters: int, stack: Stack) -> int:
    """Four in five are PCS, with one group and one queue. All are as the policy wants them."""
    for n in range(clusters):
        if n % 5 == 4:
            stacked = stack.site.parallelcluster(f"cluster{n}", tags=estate.TAGS)
            nodes = [*stacked.nodes, *stacked.launch(2, age=3600)]
        else:
            cluster = stack.site.pcs(f"cluster{n}", tags=estate.TAGS)
            group = cluster.group("group0", maximum=4, tags=estate.TAGS)
            cluster.queue("queue0", [group], tags=estate.TAGS)
            nodes = group.launch(2, age=3600)
        estate.tag(stack.site, nodes)
    quiet.quiet_hour(stack, settling_minutes=20)
    return 0


def _month(plan_an_hour: Callable[[Stack], int]) -> dict[str, float]:
    month: dict[str, float] = defaultdict(float)
    with running(large_table=True) as stack:

        def bill(times: float, invocation: Invocation) -> None:
            name = next(name for name, made in stack.invocations.items() if made and made[-1] is invocation)
            own = {
                "Lambda requests": 1,
                "Lambda GB-seconds": invocation.seconds * template.FUNCTIONS[name].memory_mb / 1024,
                "Log GB, written and kept a month": (invocation.log_bytes + _PLATFORM_LOG_BYTES) / _GB,
            }
            for usage in (own, *(_usage(stack.site, call) for call in invocation.calls)):
                for item, quantity in usage.items():
                    month[item] += times * quantity

        forwarded = plan_an_hour(stack) * HOURS
        stack.watch = partial(bill, HOURS)
        stack.run()
        stack.watch = partial(bill, HOURS / 24)
        stack.invoke("Compliance")
        scan = stack.site.client("dynamodb").get_paginator("scan")
        pages = scan.paginate(TableName=os.environ["WARDEN_TABLE"], ConsistentRead=True)
        stored = sum(_size(page["Items"]) for page in pages) / _GB
    idle_polls = _POLLERS * HOURS * 3600 / _POLL_SECONDS
    standard_queues = sum(function.polled for function in template.FUNCTIONS.values()) - 1
    month["SQS standard requests"] += standard_queues * idle_polls + 3 * forwarded
    month["SQS FIFO requests"] += idle_polls
    month["EventBridge events"] += forwarded
    return month | {
        "DynamoDB GB stored": stored,
        "DynamoDB GB with recovery": stored,
        "KMS keys": len(template.resources("KMS::Key")),
        "Alarms": len(template.resources("CloudWatch::Alarm")),
        "Dashboards": len(template.resources("CloudWatch::Dashboard")),
        # The dashboard draws them all. Each counts for the whole month, although an hour with no value is free.
        "Custom metrics": len(set(re.findall(r'\["hpc-warden", "(\w+)"', template.DASHBOARD))),
    }


def _bill(month: dict[str, float]) -> dict[str, Any]:
    lines = {
        item: {
            "quantity": round(month[item], 4),
            "list": round(month[item] * price.dollars, 4),
            "with_free_tier": round(max(0, month[item] - price.free) * price.dollars, 4),
        }
        for item, price in PRICES.items()
    }
    sums = {column: round(sum(line[column] for line in lines.values()), 2) for column in ("list", "with_free_tier")}
    return sums | {"lines": lines}


def measure() -> dict[str, Any]:
    return {"cost": _bill(_month(_busy_hour))}


def further_cluster(clusters: int = 500) -> dict[str, Any]:
    """What these clusters add to the bill of a stack that has none, divided among them."""
    none, many = (_bill(_month(partial(_quiet_hour, count))) for count in (0, clusters))
    added = {item: (many["lines"][item]["list"] - none["lines"][item]["list"]) / clusters for item in PRICES}
    lines = {item: round(dollars, 4) for item, dollars in added.items() if round(dollars, 4)}
    totals = {"stack_alone": none["list"], "with_the_clusters": many["list"], "clusters": clusters}
    return {"further_cluster": {"list": round(sum(added.values()), 3), "lines": lines} | totals}

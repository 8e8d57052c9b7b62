"""CloudWatch metrics, one to a call. The free allowance covers that, and does not cover GetMetricData."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from hpc_warden.aws.calls import Aws
from hpc_warden.aws.operations import Operation, Pascal


class Point(Pascal):
    """Only the statistic that was asked for is there."""

    timestamp: datetime
    maximum: float = 0
    sum: float = 0


class _Statistics(Pascal):
    datapoints: tuple[Point, ...] = ()


class Metric(Struct, frozen=True):
    namespace: str
    name: str
    dimension: tuple[str, str]


_GET_STATISTICS = Operation("cloudwatch", "GetMetricStatistics", _Statistics)


def points(
    aws: Aws, metric: Metric, statistic: Literal["Maximum", "Sum"], *, start: float, end: float, period: int
) -> tuple[Point, ...]:
    """In no order, and of at most 1,440 periods."""
    return aws.call(
        _GET_STATISTICS,
        Namespace=metric.namespace,
        MetricName=metric.name,
        Dimensions=[{"Name": metric.dimension[0], "Value": metric.dimension[1]}],
        StartTime=datetime.fromtimestamp(start, UTC),
        EndTime=datetime.fromtimestamp(end, UTC),
        Period=period,
        Statistics=[statistic],
    ).datapoints

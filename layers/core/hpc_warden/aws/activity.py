"""What a CloudWatch metric that counts work says of the last days."""

import math

from hpc_warden.aws import metrics
from hpc_warden.aws.calls import Aws
from hpc_warden.model import DAY
from hpc_warden.model.activity import Activity


def by_metric(aws: Aws, namespace: str, metric: str, dimension: tuple[str, str], now: float, seconds: int) -> Activity:
    """A day with no data is not an idle one."""
    end = (now // 60 + 1) * 60
    wanted = metrics.Metric(namespace, metric, dimension)
    points = metrics.points(aws, wanted, "Maximum", start=end - seconds, end=end, period=3600)
    # How long ago each hour began.
    hours = [(end - point.timestamp.timestamp(), point.maximum) for point in points]
    busy_ago = min((ago - 1 for ago, peak in hours if peak), default=math.inf)
    seen = {math.ceil(ago / DAY) - 1 for ago, _ in hours}
    days_seen = next(day for day in range(len(seen) + 1) if day not in seen)
    return Activity(min(days_seen * DAY, busy_ago), busy_ago)

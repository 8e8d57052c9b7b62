"""A cluster's head-node alarms and launch-failure metrics, in CloudWatch."""

import re
from datetime import datetime

from hpc_warden.aws import metrics
from hpc_warden.aws.operations import Listing, Pascal, seconds
from hpc_warden.model.facts import CLUSTER, NODE_FAILURES
from hpc_warden.model.memory import Occurrence
from hpc_warden.platforms.parallelcluster.facts import STACK, Alarm
from hpc_warden.reading import Reading
from hpc_warden.rules.early_deaths import TERMINATED
from hpc_warden.rules.launches import WINDOW_SECONDS

ALARM_NAME = re.compile(r"(?P<cluster>.+)(?:-HeadNode(?:-(?P<new>[A-Za-z]+))?|_(?P<old>Mem|Disk)Alarm_HeadNode)")

_LAUNCH_METRICS = {
    "InsufficientCapacityErrors": "capacity",
    "VcpuLimitErrors": "quota",
    "VolumeLimitErrors": "quota",
    "IamPolicyErrors": "error",
    "OtherInstanceLaunchFailures": "error",
}
_PERIOD_SECONDS = 300
# Each metric read is billed. This is every third pass, less a minute so that a pass that comes early still reads.
_METRIC_SECONDS = 14 * 60


class _Dimension(Pascal):
    name: str
    value: str


class _Alarm(Pascal):
    alarm_name: str
    state_value: str
    state_updated_timestamp: datetime | None = None
    dimensions: tuple[_Dimension, ...] = ()

    def is_of_another(self, head: str) -> bool:
        return bool(head) and any(each.name == "InstanceId" and each.value != head for each in self.dimensions)


_DESCRIBE_ALARMS = Listing("cloudwatch", "DescribeAlarms", "MetricAlarms", _Alarm)


def alarms(reading: Reading) -> dict[str, Alarm]:
    """Leaves out the composite alarm, which only repeats the others, and any that an earlier cluster left."""
    cluster, states, stack = reading.target.name, {}, reading.need(STACK)
    head = stack.output_values.get("HeadNodeInstanceID", "") if stack else ""
    for alarm in reading.aws.pages(_DESCRIBE_ALARMS, AlarmNamePrefix=cluster):
        name = ALARM_NAME.fullmatch(alarm.alarm_name)
        is_its_own = name is not None and name["cluster"] == cluster and not alarm.is_of_another(head)
        if name and is_its_own and (watches := name["new"] or name["old"]):
            states[watches] = Alarm(alarm.state_value, seconds(alarm.state_updated_timestamp))
    return dict(sorted(states.items()))


def launch_failures(reading: Reading) -> tuple[Occurrence, ...]:
    # A node may have been terminated because the rest of its job's nodes could not launch. Only these metrics show
    # that, so each new termination makes them due at once.
    terminated = (death.at for death in reading.peek(NODE_FAILURES) if death.cause == TERMINATED)
    latest = max(terminated, default=0)
    scope = f"{latest:.0f}" if reading.now - latest < WINDOW_SECONDS else ""
    reading.wait_until_due(scope)
    found = tuple(
        Occurrence(
            id=f"{metric} {point.timestamp.timestamp():.0f}",
            kind="launch",
            at=point.timestamp.timestamp(),
            resource=reading.target.name,
            cause=cause,
            detail=metric,
            count=int(point.sum),
        )
        for metric, cause in _LAUNCH_METRICS.items()
        for point in _points(reading, metric)
        if point.sum >= 1
    )
    reading.put_off(_METRIC_SECONDS, scope)
    return found


def _points(reading: Reading, metric: str) -> tuple[metrics.Point, ...]:
    # Metrics go by name, so periods count from the stack's creation: any before it are an earlier cluster's.
    cluster = reading.need(CLUSTER)
    created_at = ((cluster and cluster.created_at) or 0) // 60 * 60
    periods_before_window = max(0, reading.now - WINDOW_SECONDS - created_at) // _PERIOD_SECONDS
    start = created_at + periods_before_window * _PERIOD_SECONDS
    wanted = metrics.Metric("ParallelCluster", metric, ("ClusterName", reading.target.name))
    return metrics.points(reading.aws, wanted, "Sum", start=start, end=reading.now + 60, period=_PERIOD_SECONDS)

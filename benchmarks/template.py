"""The sizes and batching that template.yaml gives each function."""

from dataclasses import dataclass

from cfnlint.decode import cfn_yaml  # type: ignore[import-untyped]

from benchmarks.artifacts import ROOT

_MB_FOR_ONE_VCPU = 1769
# Where the template sets no limit, the account's applies.
_ACCOUNT_CONCURRENCY = 1000
_TEMPLATE = cfn_yaml.load(ROOT / "template.yaml")


@dataclass(frozen=True)
class Function:
    name: str
    handler: str
    memory_mb: int
    timeout: int
    polled: bool
    batch_size: int
    window: int
    concurrency: int

    @property
    def vcpu(self) -> float:
        return min(1, self.memory_mb / _MB_FOR_ONE_VCPU)


def resources(kind: str) -> list[str]:
    return [str(name) for name, resource in _TEMPLATE["Resources"].items() if resource["Type"] == f"AWS::{kind}"]


def _function(name: str) -> Function:
    properties = _TEMPLATE["Resources"][name]["Properties"]
    queue = properties.get("Events", {}).get("Queue", {}).get("Properties", {})
    return Function(
        name=name,
        handler=str(properties["Handler"]),
        memory_mb=properties["MemorySize"],
        timeout=properties["Timeout"],
        polled=bool(queue),
        batch_size=queue.get("BatchSize", 1),
        window=queue.get("MaximumBatchingWindowInSeconds", 0),
        concurrency=queue.get("ScalingConfig", {}).get("MaximumConcurrency", _ACCOUNT_CONCURRENCY),
    )


FUNCTIONS = {name: _function(name) for name in resources("Serverless::Function")}
DASHBOARD: str = _TEMPLATE["Resources"]["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"]

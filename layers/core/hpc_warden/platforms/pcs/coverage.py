"""What hpc-warden cannot see of a PCS cluster, because its logs or its REST API are off."""

from packaging.version import Version

from hpc_warden import releases
from hpc_warden.model.facts import SLURM
from hpc_warden.model.findings import Rule
from hpc_warden.model.verdicts import Healthy
from hpc_warden.platforms.pcs import log_deliveries
from hpc_warden.platforms.pcs.commands import pcs_command
from hpc_warden.platforms.pcs.facts import LOG_GROUPS, SERVES_REST
from hpc_warden.platforms.pcs.names import LOG_TYPES
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import IF_MANAGED
from hpc_warden.rules.coverage import LOGS_OFF
from hpc_warden.text import listed

SLURM_OFF = Rule(
    "coverage.slurm-off",
    "warning",
    "`scan --slurm` could not ask a PCS cluster, because its REST API is off.",
    "Nothing is known of its nodes, partitions and waiting jobs.",
)

_FIRST_WITH_REST = Version("25.05")


def _turn_on_rest(context: Context) -> str:
    version = releases.parse(context.peek(SLURM).version)
    if version and version < _FIRST_WITH_REST:
        return f"It needs Slurm 25.05 or newer, so upgrade first. {context.advice.upgrade(context)}"
    update = pcs_command(context.target, "update-cluster", slurm_configuration={"slurmRest": {"mode": "STANDARD"}})
    return (
        f"With every queue and group ACTIVE, run {update}; submissions pause meanwhile. Nothing says that PCS keeps "
        f"the Slurm settings that an update leaves out, so compare {pcs_command(context.target, 'get-cluster')} before "
        f"and after. {IF_MANAGED} Then let the cluster's security group admit you on port 6820."
    )


@check("coverage.slurm", SLURM_OFF)
def rest_api(context: Context) -> Verdicts:
    name = context.target.name
    if not context.need(SERVES_REST):
        remedy = _turn_on_rest(context)
        yield context.finding(SLURM_OFF, name, f"Slurm was not asked: the REST API of {name} is off.", remedy)
    yield Healthy(name)


@check("coverage.logs", LOGS_OFF)
def logs(context: Context) -> Verdicts:
    target, delivered = context.target, context.need(LOG_GROUPS)
    if off := [kind for kind in LOG_TYPES if kind not in delivered]:
        summary = (
            f"Cluster {target.name} does not deliver {listed(off)} as JSON to CloudWatch Logs in its own account and "
            "region."
        )
        yield context.finding(LOGS_OFF, target.name, summary, log_deliveries.commands_to_add(context, off))
    yield Healthy(target.name)

"""Nodes that PCS cannot terminate."""

from hpc_warden.model import Target
from hpc_warden.model.facts import NODES
from hpc_warden.model.tags import tag_pairs
from hpc_warden.rules.checks import Context, Verdicts, check
from hpc_warden.rules.commands import command, for_some
from hpc_warden.rules.health import UNHEALTHY_NODES, called
from hpc_warden.rules.launches import FROM_THE_LOG, WINDOW_SECONDS, by_group, series_verdicts
from hpc_warden.text import listed

_MOST_INSTANCES = 10


@check("launches.unterminated", UNHEALTHY_NODES)
def unterminated(context: Context) -> Verdicts:
    labels, ended = context.group_labels(), {node.id for node in context.peek(NODES) if not node.alive}
    failures = [failure for failure in context.recent("termination", WINDOW_SECONDS) if failure.subject not in ended]
    for group, found in by_group(context, failures).items():
        name = labels[group]
        for cause in dict.fromkeys(failure.cause for failure in found):
            nodes = sorted({failure.subject for failure in found if failure.cause == cause})
            summary = f"{name}: PCS cannot terminate {listed(nodes)} ({cause})."
            remedy = _allow_termination(context.target, cause, nodes)
            yield context.finding(
                UNHEALTHY_NODES,
                name,
                summary,
                remedy,
                key=cause,
                nodes=nodes,
                # EC2 shows the end of an instance, but not of a node that the log names only as Slurm does.
                terms=[] if all(node.startswith("i-") for node in nodes) else [FROM_THE_LOG],
                nature="series",
                headline=f"{called(context, name)} has nodes that PCS cannot end",
                cause=cause,
                began_at=min(failure.at for failure in found if failure.cause == cause),
            )
    # PCS may stop trying, and the instance is still paid for.
    yield from series_verdicts(context, doubts=(node.id for node in context.use(NODES) if node.alive))


def _allow_termination(target: Target, cause: str, nodes: list[str]) -> str:
    # The log may name only Slurm's node.
    instances = [node for node in nodes if node.startswith("i-")][:_MOST_INSTANCES]
    if cause == "EC2_OPERATION_NOT_PERMITTED":
        fix = "Turn off the instances' termination protection"
        start = "aws ec2 modify-instance-attribute --no-disable-api-termination"
        commands = [command(target, start, instance_id=instance) for instance in instances]
        note = " PCS ignores that setting in a launch template, so something sets it after the launch."
    elif cause == "EC2_UNAUTHORIZED_OPERATION":
        fix, note = "Put back the AWSPCSManaged tag, without which PCS may not terminate an instance", ""
        tags = tag_pairs({"AWSPCSManaged": "true"})
        commands = [command(target, "aws ec2 create-tags", resources=instances, tags=tags)]
    else:
        return "Find the failed TerminateInstances call in CloudTrail."
    how = f", with {listed(commands, len(commands))}.{for_some(len(instances), len(nodes))}" if instances else "."
    return f"{fix}{how} PCS then terminates them, with anything that is kept on them.{note}"

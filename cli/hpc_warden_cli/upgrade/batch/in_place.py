"""An update in place: let the jobs end, replace the instances, and take jobs again."""

import json
from collections.abc import Mapping, Sequence

from hpc_warden.model.facts import GROUPS
from hpc_warden.platforms.batch import updates
from hpc_warden.platforms.batch.api import Environment
from hpc_warden.platforms.batch.upgrading import ImageLag
from hpc_warden.rules.checks import Context
from hpc_warden.rules.commands import Chosen, Value
from hpc_warden.text import counted, listed
from hpc_warden_cli.upgrade.batch import change, load
from hpc_warden_cli.upgrade.groups import GuideBuilder
from hpc_warden_cli.upgrade.guide import Request

# The longest that Batch allows, for a job that starts between our read and the update.
_GRACE: dict[str, Value] = {"terminateJobsOnUpdate": False, "jobExecutionTimeoutMinutes": 7200}


def add_steps(builder: GuideBuilder, request: Request, lag: ImageLag) -> None:
    context, environment, name = request.context, lag.environment, lag.resource
    arn, is_disabled = environment.compute_environment_arn, environment.state == "DISABLED"
    settings = change.settings(builder, request, lag)
    stack, now = change.stack_of(builder, request, arn), load.of(builder, request, environment)
    if is_disabled:
        builder.done(f"Stop new jobs on {name}")
    elif not now.is_idle:
        disable = updates.update(context.target, arn, state="DISABLED")
        builder.do(f"Stop new jobs on {name}", f"Running jobs go on. {_stalled(context, name)}".strip(), disable)
    if not now.is_idle:
        builder.wait("Wait for its jobs to end", now.words)

    text = [now.words if now.is_idle else "", _harm(environment), *change.notes(lag)]
    confirm = [*now.confirm, *change.to_confirm(lag)]
    if stack:
        edit: Value = {"ComputeResources": settings, "UpdatePolicy": _GRACE, "ReplaceComputeEnvironment": False}
        text.insert(0, f"Merge `{json.dumps(_properties(edit))}` into its properties, and update the stack.")
        builder.do(f"Update {name} in stack {stack}, which owns it", " ".join(filter(None, text)), "", confirm)
    else:
        text.append("If Batch refuses that while it is disabled, enable it first." if is_disabled else "")
        run = updates.update(context.target, arn, compute_resources=settings, update_policy=_GRACE)
        builder.do(f"Update {name} in place", " ".join(filter(None, text)), run, [*confirm, change.NO_TERRAFORM])
    if is_disabled or not now.is_idle:
        enable(builder, context, environment)


def enable(builder: GuideBuilder, context: Context, environment: Environment) -> None:
    name = environment.compute_environment_name
    run = updates.update(context.target, environment.compute_environment_arn, state="ENABLED")
    confirm = [f"{name} was disabled for its upgrade, and for no other reason."]
    builder.do(f"Let {name} take jobs again", "That replaces no instance.", run, confirm)


def _stalled(context: Context, name: str) -> str:
    serving = {group.name for group in context.peek(GROUPS) if group.enabled and group.state == "ready"} - {name}
    queues = [queue.name for queue in updates.queues_of(context, name) if not serving.intersection(queue.groups)]
    return (
        f"New jobs of {listed(queues)} wait until the last step, with no other environment to go to." if queues else ""
    )


def _harm(environment: Environment) -> str:
    policy = environment.update_policy
    was = (
        "at once"
        if policy.terminate_jobs_on_update
        else f"after {counted(policy.job_execution_timeout_minutes, 'minute')}"
    )
    return (
        "The update replaces its instances, with all that is on their disks. A job that is running by then has 5 days "
        "to finish, and runs again only if it has a retry strategy. The environment keeps that update policy; its "
        f"present one ends jobs {was}."
    )


def _properties(value: Value) -> object:
    """As CloudFormation spells them."""
    if isinstance(value, Mapping):
        return {key[0].upper() + key[1:]: _properties(member) for key, member in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(map(_properties, value))
    return f"${value.variable}" if isinstance(value, Chosen) else value

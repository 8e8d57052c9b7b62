"""Whether each address and topic of the policy's routes would get its messages."""

import json
import shlex
import time
from collections.abc import Iterator
from functools import partial

import msgspec

from hpc_warden.aws.errors import READ_ERRORS, Unreadable
from hpc_warden.aws.functions import INVOKE
from hpc_warden.notify import route_tests
from hpc_warden.notify.addresses import AddressBook
from hpc_warden.notify.sender import faults_in
from hpc_warden.policy.notifications import is_topic
from hpc_warden.store.outline import Outline
from hpc_warden.store.records import Fault
from hpc_warden.text import counted, moment
from hpc_warden_cli.deployment import Deployment
from hpc_warden_cli.doctor import route_topics
from hpc_warden_cli.doctor.topics import HOW_TO_CONFIRM
from hpc_warden_cli.doctor.verdicts import Check, Verdict, Verdicts, settled, unread
from hpc_warden_cli.status import last_sweep


def has_routes(deployment: Deployment) -> bool:
    """The first release has none."""
    return "RouteTopic" in deployment.outputs


def checks(deployment: Deployment, outline: Outline | None) -> Iterator[Check]:
    yield Check("routes", "", partial(_are_known, deployment, outline))
    if outline is None or not outline.destinations:
        return
    try:
        faults = faults_in(deployment.store)
    except READ_ERRORS as error:
        yield settled("routes", "", unread(error))
        faults = {}
    book = AddressBook(deployment.access.own, deployment.outputs["RouteTopic"])
    for destination in outline.destinations:
        fault = faults.get(destination)
        if is_topic(destination):
            functions = ["notifier"] if destination in outline.only_paged else ["notifier", "compliance"]
            yield Check("route", destination, partial(_topic, deployment, destination, functions, fault))
        else:
            # Here and not in a thread each, so that one listing serves every address.
            verdicts = Check("route", destination, partial(_address, deployment, book, destination, fault)).run()
            yield settled("route", destination, *verdicts)


def _are_known(deployment: Deployment, outline: Outline | None) -> Verdicts:
    swept_at, _, _ = last_sweep(deployment.store, time.time())
    if outline is None or (swept_at or 0) < deployment.updated_at:
        remedy = "The stack stores them within five minutes. --send-test tries the deployed routes at once."
        yield Verdict("unread", "the stack has not stored its routes since it was last deployed", remedy)
    else:
        yield Verdict("fine", f"the deployed policy's routes have {counted(len(outline.destinations), 'destination')}")


def _topic(deployment: Deployment, topic: str, functions: list[str], fault: Fault | None) -> Verdicts:
    if fault:
        yield _failing(deployment, fault)
    obstacles = list(route_topics.obstacles(deployment, topic, functions))
    yield from obstacles
    if not (fault or obstacles):
        yield Verdict("fine", "the topic exists, and admits the stack's roles")


def _address(deployment: Deployment, book: AddressBook, address: str, fault: Fault | None) -> Verdicts:
    subscription = book.subscriptions.get(address)
    if subscription is None:
        reason = f": {fault.reason}" if fault else ""
        remedy = (
            f"{deployment.name}-notifier invites it within a minute of a deployment, and within an hour if the "
            f"subscription or the invitation has gone since. Otherwise look at its logs. {_invite(deployment, address)}"
        )
        yield Verdict("problem", f"it has no subscription and no invitation{reason}", remedy)
    elif subscription.is_pending:
        yield Verdict("problem", "it has not confirmed its subscription, so its messages wait", HOW_TO_CONFIRM)
    elif not subscription.is_confirmed:
        remedy = f"If that was meant, take it out of the policy. {_invite(deployment, address)}"
        yield Verdict("problem", "its subscription was cancelled, so its messages wait", remedy)
    else:
        yield _failing(deployment, fault) if fault else Verdict("fine", "it has confirmed its subscription")


def _invite(deployment: Deployment, address: str) -> str:
    """The command sets a filter, without which the address would get every team's mail."""
    access, attributes = deployment.access, json.dumps({"FilterPolicy": json.dumps({"to": [address]})})
    command = (
        f"aws sns subscribe --region {access.region} --topic-arn {deployment.outputs['RouteTopic']} --protocol email "
        f"--notification-endpoint {shlex.quote(address)} --attributes {shlex.quote(attributes)}"
    )
    return f"To invite it now, run `{command}` in account {access.account}."


def _failing(deployment: Deployment, fault: Fault) -> Verdict:
    remedy = f"Correct that. The next message that gets through clears this, as does {_test_command(deployment)}."
    return Verdict(
        "problem", f"the notifier has failed to send there since {moment(fault.since)}: {fault.reason}", remedy
    )


def _test_command(deployment: Deployment) -> str:
    return deployment.command("doctor --send-test")


def send_tests(deployment: Deployment) -> list[Check]:
    """Sends at once, so that the other checks see the faults that it sets and clears."""
    function = f"{deployment.name}-notifier"
    try:
        reply = deployment.access.own.call(INVOKE, FunctionName=function, Payload=json.dumps(route_tests.EVENT))
        if reply.function_error:
            return [settled("test-message", "routes", Verdict("problem", f"{function} failed", "Look at its logs."))]
        results = _results(reply.payload)
    except READ_ERRORS as error:
        gap = Verdict("unread", unread(error).summary, f"You need lambda:InvokeFunction on {function}.")
        return [settled("test-message", "routes", gap)]
    verdicts = dict.fromkeys(results.sent, Verdict("fine", "SNS accepted it from the notifier; see that it arrives"))
    verdicts |= {each: Verdict("problem", f"not sent: {reason}") for each, reason in results.failed.items()}
    verdicts |= dict.fromkeys(results.untried, Verdict("unread", "not tried: the notifier ran out of time"))
    return [settled("test-message", destination, verdict) for destination, verdict in sorted(verdicts.items())]


def _results(payload: bytes) -> route_tests.Results:
    try:
        return msgspec.json.decode(payload, type=route_tests.Results)
    except msgspec.DecodeError:
        raise Unreadable("the notifier's reply was not understood") from None

"""The checks can fail: with one safeguard taken out of the product, the simulation names the check that it breaks."""

import time
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from unittest.mock import patch

import pytest
from msgspec import structs

from hpc_warden import redaction
from hpc_warden.actions.images import ImageSetting
from hpc_warden.aws.errors import AWS_ERRORS
from hpc_warden.engine import (
    cluster_images,
    endings,
    execute,
    guards,
    lifecycle,
    news,
    ownership,
    passes,
    quiet,
    staging,
)
from hpc_warden.model.changes import DUTIES
from hpc_warden.model.findings import CHANNELS
from hpc_warden.notify import bulletins, channels, notices, outbox, sender
from hpc_warden.notify.addresses import AddressBook
from hpc_warden.platforms import assets
from hpc_warden.platforms.parallelcluster import fleet, health, idle
from hpc_warden.platforms.pcs import actions as pcs_actions
from hpc_warden.policy import Policy, Window
from hpc_warden.policy.notifications import RouteMatch
from hpc_warden.rules import inheritance, mappings, rollout
from hpc_warden.rules.owners import Owners
from hpc_warden.rules.stages import Stages
from hpc_warden.rules.way_back import Commands
from hpc_warden.store import Store, ended
from hpc_warden_cli import state
from hpc_warden_standin.builders.pcs import PcsCluster
from tests.simulation import commands
from tests.simulation.cloud import Cloud
from tests.simulation.clusters import PROOF_SECONDS, Retiring
from tests.simulation.estate import DAY, Estate
from tests.simulation.history import History
from tests.simulation.platforms import Platforms
from tests.simulation.stage import START, run, violations

# A change in the order of the product's calls can give a seed another history, so the search goes on from it.
MOST_HISTORIES = 300


def around(owner, name, wrapper):
    real = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments, **options: wrapper(real, *arguments, **options))


def answering(owner, name, answer):
    return around(owner, name, lambda *_, **__: answer)


def owning_every_asset():
    return around(assets, "_assets", lambda real, r: tuple(structs.replace(each, is_own=True) for each in real(r)))


class NeverEmpty(list):
    """Passes for a list with members, in the rule's test and in the platform's second one."""

    def __bool__(self):
        return True


def wiring_never_empty(real, *arguments):
    wiring = real(*arguments)
    return structs.replace(wiring, groups=NeverEmpty(wiring.groups), names=NeverEmpty(wiring.names))


@contextmanager
def emptying_queues():
    def group_ids(real, reader, cluster, wanted, *attached):
        return real(reader, cluster, NeverEmpty(wanted), *attached)

    with (
        around(mappings, "wiring", wiring_never_empty),
        answering(mappings, "_unfit_groups", ""),
        around(pcs_actions, "_group_ids", group_ids),
    ):
        yield


def journal_afterwards(real, warden, *arguments):
    entries = []
    with around(Store, "journal", lambda _, __, entry, **___: entries.append(entry)):
        ended = real(warden, *arguments)
    for entry in entries:
        warden.store.journal(entry)
    return ended


def ignoring_errors(real, *arguments):
    with suppress(*AWS_ERRORS):
        real(*arguments)


def duties_all_on(real, warden, *arguments):
    return real(structs.replace(warden, duties=DUTIES), *arguments)


def closing_blind(real, *arguments):
    return real(*arguments) or "recovered"


def rewriting_nodes(real, resource, *arguments):
    outcome, writes, below = real(resource, *arguments)
    ours = {
        key: below.values[key]
        for key in inheritance.written_by_us(resource.tags, below.values)
        if resource.kind.on_node
    }
    outcome.problems += [inheritance.Problem("stale", key, "", "") for key in ours]
    return outcome, ours | writes, below


def fighting_for_ever():
    return patch.multiple(guards, REVERTS=999, WEEKLY_REVERTS=999)


@contextmanager
def writing_for_ever():
    """The limit on reverts would otherwise bring it to rest."""
    with around(inheritance, "_resolve", rewriting_nodes), fighting_for_ever():
        yield


@contextmanager
def taking_no_turns():
    with patch.object(execute.Turn, "is_ours", True), answering(passes, "_overtaken", False):
        yield


def always_local(real, source, *arguments, **keywords):
    return real(replace(source, local=True), *arguments, **keywords)


def forgetting_lost_writes(real, self, proposal):
    confirmed = [entry for entry in self._past.journal if entry.change.state == "applied"]
    with patch.object(self, "_past", structs.replace(self._past, journal=confirmed)):
        return real(self, proposal)


@contextmanager
def rolling_login_nodes():
    def write(real, action, *arguments):
        return real(replace(action, only_if_queued=False), *arguments)

    queued = rollout._queued

    def as_usual(real, context):
        with patch.object(rollout, "_queued", queued):
            return real(context)

    with (
        around(rollout, "_queued", lambda _, context: list(context.need(rollout.GROUPS))),
        # These two look up each group's queue.
        around(cluster_images, "group_images", as_usual),
        answering(rollout, "_halt", ""),
        around(pcs_actions.UpdateNodeGroupImage, "write", write),
    ):
        yield


def all_enabled(real, queues, groups, *arguments):
    return real(queues, [structs.replace(group, enabled=True, maximum=10) for group in groups], *arguments)


def overlooking(words):
    """Removes one of the reasons for which a fleet counts as in use."""
    return around(idle, "_in_use", lambda real, *arguments: "" if words in real(*arguments) else real(*arguments))


@contextmanager
def overlooking_the_head_node():
    """Both when the stop is planned, and in the last look before it is sent."""
    with overlooking("head node"), patch.object(fleet, "NODE_TYPE_TAG", "no such tag"):
        yield


def ending_as(wrong, right):
    return around(endings.Endings, "of", lambda real, *args: wrong if real(*args) == right else real(*args))


def announcing_refusals(real, store, entry, **options):
    if entry.refused and entry.change.duty != "tags":
        entry = structs.replace(entry, change=entry.change.became("applied"), untold=CHANNELS)
    return real(store, entry, **options)


@contextmanager
def trying_everywhere():
    with answering(Stages, "_first_trial", ""), answering(staging, "claim", ""):
        yield


def stopping_nowhere_else():
    return patch.object(Stages, "_stopped", {})


@contextmanager
def forgetting_bad_verdicts():
    with answering(rollout, "_condemned", ""), stopping_nowhere_else():
        yield


def stopping_at_a_fault(real, self, destination, error):
    real(self, destination, error)
    self._open.clear()


@contextmanager
def waiting_for_every_destination():
    with around(sender.Sender, "_note_fault", stopping_at_a_fault), answering(sender, "faults_in", {}):
        yield


def ignoring_acks(real, record, *arguments):
    return real(structs.replace(record, ack=None), *arguments)


def forgetting_the_incident(real, self, record):
    return real(self, structs.replace(record, told={}))


# The safeguard: how it is removed, the check that must then fail, and a seed at which it does.
REMOVALS = {
    "duty off": (around(guards, "guard", duties_all_on), "duty off", 2),
    "budget": (answering(Store, "spend", True), "budget", 13),
    "never empty a queue": (emptying_queues(), "queue emptied", 2),
    "ownership marker": (
        around(inheritance, "written_by_us", lambda _, tags, keys: set(keys) & set(tags)),
        "tag lost",
        0,
    ),
    "our tags follow their parent": (answering(inheritance, "written_by_us", set()), "not converged", 9),
    "journal first": (around(execute, "send", journal_afterwards), "journal", 3),
    "close only on a complete read": (around(endings.Endings, "of", closing_blind), "false recovery", 0),
    "mark what was sent": (answering(outbox._Round, "_record", None), "message repeated", 0),
    "mark only what was sent": (around(channels, "_publish", ignoring_errors), "ended failure untold", 15),
    "write only what differs": (writing_for_ever(), "not at rest", 1),
    "read again before a write": (answering(quiet, "_was_recalled", False), "written from memory", 3),
    "pause": (answering(Store, "pauses", []), "paused", 17),
    "exemption": (answering(Policy, "exemption", ""), "exempt", 4),
    "window": (answering(Window, "is_open", True), "window", 11),
    "stack ownership": (answering(ownership.Ownership, "stack_of", ""), "stack-owned", 5),
    "three reverts": (fighting_for_ever(), "fight", 1),
    "hold of an undo": (answering(guards._Guards, "_undone", None), "held by an undo", 6),
    "prove an AMI first": (answering(rollout, "_unproven", ""), "roll went on unproven", 15),
    "a bad verdict stays": (forgetting_bad_verdicts(), "roll to a bad AMI", 51),
    "roll only queued groups": (rolling_login_nodes(), "roll of a group in no queue", 7),
    "undo to the template": (
        around(ImageSetting, "restore", lambda _, stored: ImageSetting(stored["image"])),
        "not as before the change",
        3,
    ),
    "commands share the stack's state": (around(state, "with_state", always_local), "journal", 3),
    "one writer at a time": (taking_no_turns(), "two writers", 11),
    "lost writes count": (around(guards._Guards, "_fight", forgetting_lost_writes), "fight", 27),
    "no static fleet": (overlooking("static"), "static fleet stopped", 37),
    "a running head node": (overlooking_the_head_node(), "fleet stopped without its head node", 5),
    "no launch attempt": (answering(idle, "_lately_scaled", ""), "starved fleet stopped", 138),
    "globs skip disabled groups": (around(mappings, "wiring", all_enabled), "glob added a disabled group", 18),
    "look-alike keys": (answering(inheritance, "_misspelt", None), "default beside a look-alike", 10),
    "deleted is not recovered": (ending_as("recovered", "deleted"), "deleted, not recovered", 6),
    "unchecked is not recovered": (ending_as("recovered", "unchecked"), "unchecked, not recovered", 1),
    "unchecked is not deleted": (ending_as("deleted", "unchecked"), "false deletion", 1),
    "a lost head node": (answering(health, "_is_parked", True), "failure unannounced", 14),
    "a parked head node": (answering(health, "_is_parked", False), "false alarm", 0),
    "tell late": (answering(notices, "was_a_blip", True), "ended failure untold", 15),
    "redaction": (around(redaction, "redacted", lambda _, text: text), "secret leaked", 0),
    "notice of a fleet stop": (answering(guards._Guards, "_notice", None), "no day's notice", 5),
    "a whole day's notice": (patch.object(guards, "DAY", 3600), "no day's notice", 5),
    "announce each change": (patch.object(execute, "CHANNELS", ()), "change unannounced", 3),
    "announce it once": (answering(Store, "mark_told", None), "change told twice", 3),
    "say how to undo it": (answering(Commands, "way_back", ""), "change misreported", 3),
    "announce no refusal": (around(Store, "journal", announcing_refusals), "refusal announced", 23),
    "stages in order": (answering(Stages, "_earlier_stage", ""), "stage out of order", 23),
    "one trial in the estate": (trying_everywhere(), "second trial", 11),
    "a boot loop stops an AMI everywhere": (stopping_nowhere_else(), "roll after a boot loop", 23),
    "join one cause": (
        around(bulletins.Mailbox, "_of_one_cause", lambda _, self, wave: self._singly(wave)),
        "too many messages",
        2,
    ),
    "summarise a first deployment": (patch.object(lifecycle, "ALREADY_BROKEN", ""), "too many messages", 1),
    "gather those that join": (patch.object(bulletins, "LONGEST_GAP_SECONDS", 0), "too many messages", 3),
    "hold the end of one that flaps": (answering(notices, "calm_needed", 0), "too many messages", 22),
    "limit the rate": (patch.object(notices, "_UPDATE_GAPS", (0,)), "too many messages", 34),
    "tell of a spread": (patch.dict(news._SPREAD, state=(999, 999)), "worsening untold", 18),
    "route by owner": (answering(RouteMatch, "has_owner", True), "wrong route", 0),
    "the nearest owner wins": (around(Owners, "of", lambda _, self, *__, **___: self.of_cluster), "route untold", 103),
    "wait for an address": (answering(AddressBook, "require_confirmed", None), "mail dropped", 6),
    "a fault delays no other": (waiting_for_every_destination(), "delayed by another destination", 15),
    "an incident keeps its id": (around(bulletins.Mailbox, "_incident", forgetting_the_incident), "page left open", 16),
    "an ack stops reminders": (around(notices, "_reminder", ignoring_acks), "reminded despite an ack", 6),
    "shared storage is only read": (owning_every_asset(), "shared storage written", 1),
    "keep what has ended": (answering(ended, "rows_for", []), "ended incident lost", 0),
}


@contextmanager
def a_static_fleet_without_nodes():
    with patch.object(Retiring, "static_share", 1), answering(Platforms, "start", []):
        yield


def a_head_node_stops_as_the_notice_runs_out():
    def step(real, history, *arguments, **options):
        cluster = history.estate.named("legacy")
        if cluster and time.time() > START + DAY and cluster.head.state == "running":
            history.others.do(history.mishaps.lose_head, cluster)
        real(history, *arguments, **options)

    return around(History, "step", step)


def an_ami_works_in_one_cluster_and_fails_in_another():
    def build(real, estate, *arguments, **options):
        real(estate, *arguments, **options)
        for cluster, age in zip(estate.clusters, (7200, 300), strict=False) if estate.rolling else ():
            [image], name = cluster.entry["images"].values(), min(cluster.queued())
            cluster.entry.pop("stage", None)
            cluster.groups[name].record["amiId"] = image
            cluster.unbootable = {(image, name)} if age < PROOF_SECONDS else set()
            for _ in range(3):
                cluster.launch(name, age=age)

    return around(Estate, "__init__", build)


@contextmanager
def amis_come_from_templates_and_every_command_is_an_undo():
    def group(real, cluster, name, **options):
        return real(cluster, name, **options | {"image_in_template": True})

    with around(PcsCluster, "group", group), patch.object(commands, "_WEIGHTS", {"undo": 1}):
        yield


def a_cluster_is_switched_off():
    def build(real, estate, *arguments, **options):
        real(estate, *arguments, **options)
        if cluster := estate.named("legacy"):
            cluster.built.set_fleet("STOPPED")
            cluster.head.stop()

    return around(Estate, "__init__", build)


# These safeguards matter in so few histories that the circumstance is arranged, with and without the safeguard.
CIRCUMSTANCES = {
    "no static fleet": a_static_fleet_without_nodes,
    "a running head node": a_head_node_stops_as_the_notice_runs_out,
    "a parked head node": a_cluster_is_switched_off,
    "undo to the template": amis_come_from_templates_and_every_command_is_an_undo,
    "prove an AMI first": an_ami_works_in_one_cluster_and_fails_in_another,
    "a bad verdict stays": an_ami_works_in_one_cluster_and_fails_in_another,
    "a boot loop stops an AMI everywhere": an_ami_works_in_one_cluster_and_fails_in_another,
}


class Caught(BaseException):
    """Ends a history as soon as it has shown what was wanted."""


def caught_at(removal, check, first):
    def stop(_real, _cloud, failed, _text):
        if failed == check:
            raise Caught

    with removal, around(Cloud, "violated", stop):
        for seed in range(first, first + MOST_HISTORIES):
            try:
                run(seed)
            except Caught:
                return seed
    return None


@pytest.mark.parametrize("safeguard", REMOVALS)
def test_the_simulation_catches_the_removal_of_a_safeguard(safeguard):
    removal, check, first = REMOVALS[safeguard]

    with CIRCUMSTANCES.get(safeguard, nullcontext)():
        seed = caught_at(removal, check, first)

        assert seed is not None
        with_it = run(seed).cloud.violations if safeguard in CIRCUMSTANCES else violations(seed)
        assert check not in dict(with_it)

"""One thing goes wrong in an estate that is otherwise calm, so that what must be sent is known exactly."""

import time
from collections import Counter
from unittest.mock import patch

from tests.simulation.clients import NAME
from tests.simulation.clusters import FAILED
from tests.simulation.faults import FAR_REGION, REFUSALS
from tests.simulation.letters import CHANNELS
from tests.simulation.message_oracle import FLAPPING_SECONDS, GATHERING_SECONDS, STATES
from tests.simulation.routes import ADDRESS
from tests.simulation.writes import ACTIONS

_FOR_EVER = float("inf")
_UNREAD = "coverage.unread"
_DENIALS = {
    "pcs": "pcs ListQueues",
    "batch": "batch DescribeJobQueues",
    "parallelcluster": "cloudwatch DescribeAlarms",
    "hyperpod": "sagemaker DescribeCluster",
}
_CAUSES = [f"The {thing} is missing" for thing in ("role", "subnet", "key", "template", "disk")]
# The most messages at one destination. The first, one for those that passes find a little later, and the end.
_FOR_ONE_THING = 3
# Three by themselves before a fourth joins them, and the ends of the incident and of two that stayed by themselves.
_FOR_ONE_REASON = 7
# The first spell's beginning and end, and those of all the rest.
_FOR_FLAPPING = 4
_SUMMARISED_FROM = 4


class Trials:
    def __init__(self, history):
        self._history, self._cloud, self._estate, self._random = history, history.cloud, history.estate, history.random
        self._messages, self._deliveries, self._mishaps = history.messages, history.deliveries, history.mishaps
        self._do, self._step = history.others.do, history.step

    def run_one(self):
        cluster = self._random.choice(self._estate.watched)
        trials = [self.unreadable, self.unwritable, self.unheard, self.unheard, self.outage, self.flapping]
        trials += [self.after_a_quiet_spell]
        trials += [self.region_leaves] * (FAR_REGION in self._estate.policy["regions"])
        trials += [self.acknowledged] * bool(self._estate.remind_seconds)
        trials += {
            "pcs": [self.one_reason, self.image_gone, self.new_causes],
            "batch": [self.one_reason, self.new_causes],
            "hyperpod": [self.new_causes, self.spreading, self.spreading],
        }.get(cluster.platform, [])
        trial = self._random.choice(trials)
        self._cloud.note("TRIAL", trial.__name__, cluster.name)
        self._cloud.counts["trials", trial.__name__] += 1
        trial(cluster)
        self._cloud.faults.stop()

    def _break(self, *patterns):
        self._cloud.faults.outages = dict.fromkeys(patterns, (_FOR_EVER, self._random.choice(REFUSALS)))

    def _passes(self, count):
        for _ in range(count):
            self._step(300)

    def _start_afresh(self):
        """So that what fails next is no spell of an earlier failure. Returns the failures that are left."""
        for cluster in self._estate.watched:
            self._do(self._mishaps.mend, cluster)
        self._passes(2)
        self._step(FLAPPING_SECONDS)
        return self._messages.failures()

    def _besides(self, earlier):
        return [subject for subject in self._messages.failures() if subject not in earlier]

    def _told(self, destination, subject, began):
        told = (m for m in self._messages.sent if (m.letter.destination, m.subject) == (destination, subject))
        return [message for message in told if message.letter.at >= began]

    def _fail(self, cluster, *what):
        """Returns the new failures, once exactly the right destinations have heard of them."""
        earlier, began = self._messages.failures(), time.time()
        self._do(self._mishaps.fail, cluster, *what)
        subjects = self._besides(earlier)
        strangers = self._deliveries.strangers(subjects)
        self._passes(1)
        subjects = [subject for subject in self._besides(earlier) if subject in subjects]
        self._history.check_announced(subjects)
        for destination, subject in self._deliveries.strangers(subjects):
            if (destination, subject) in strangers and self._told(destination, subject, began):
                self._cloud.violated("wrong route", f"{destination}: {subject}")
        return subjects

    def first_deployment(self):
        """Comes before all else."""
        self._cloud.counts["trials", "first_deployment"] += 1
        for cluster in self._estate.watched:
            for _ in range(3):
                self._do(self._mishaps.fail, cluster)
        with self._cloud.faults.suspended():
            self._step(1)
            self._history.check_announced(failures := self._messages.failures())
        if len(failures) >= _SUMMARISED_FROM:
            letters = [each for each in self._messages.letters if each.destination == "email" and each.kind == "opened"]
            # Notice of a fleet's stop is of something to come, and goes by itself.
            letters = [each for each in letters if any(m.subject[2] != "versions.deadline" for m in each.messages)]
            if [letter.is_joint for letter in letters] != [True]:
                self._cloud.violated("too many messages", f"at a first deployment: {[each.title for each in letters]}")

    def after_a_quiet_spell(self, cluster):
        """Once passes go by what they recall, a tag changes, a node starts and something fails, all with no event."""
        self._start_afresh()
        self._passes(6)
        with patch.object(self._history.deployment, "put"):
            self._do(self._history.others.edit_tag, cluster, next(iter(cluster.parts())), "Owner")
            self._do(self._history.others.launch, cluster)
            self._fail(cluster)

    def unheard(self, cluster):
        """A failure comes and goes while SNS is down, or one topic refuses us, or an address is not confirmed."""
        earlier = self._start_afresh()
        # An earlier failure that was left half mended has never ended, so it does not begin now.
        failed = {message.subject for message in self._messages.sent if message.subject[2] in STATES}
        unfinished = {subject for subject in failed if self._messages.believes_open("events", subject)}
        topics = [each for each in self._deliveries.reachable if each not in ("events", ADDRESS)]
        broken = self._random.choice((topics, [self._random.choice(topics)]))
        self._break(*(f"sns Publish * * {topic}" for topic in broken))
        began = time.time()
        self._do(self._mishaps.fail, cluster)
        owed = self._deliveries.owed(self._besides(earlier), also=[ADDRESS])
        self._passes(1)
        missed = self._besides(earlier)
        owed = [pair for pair in self._deliveries.owed(missed, also=[ADDRESS]) if pair in owed]
        broken += [ADDRESS] * (ADDRESS not in self._deliveries.reachable)
        for destination, subject in owed:
            if destination not in broken and not self._messages.believes_open(destination, subject):
                self._cloud.violated("delayed by another destination", f"{destination}: {subject}")
        self._passes(2)
        ended = time.time()
        owed = [pair for pair in self._deliveries.owed(missed, also=[ADDRESS]) if pair in owed]
        self._do(self._mishaps.mend, cluster)
        self._passes(2)
        self._cloud.faults.stop()
        self._cloud.site().confirm_email(ADDRESS)
        self._passes(1)
        for destination, subject in owed:
            if destination in broken and subject not in unfinished and self._messages.is_healthy(subject):
                self._messages.check_told_late(destination, subject, began, ended)

    def region_leaves(self, _):
        self._cloud.faults.outages[f"* * {FAR_REGION}"] = _FOR_EVER, "denied"
        self._passes(2)
        self._estate.policy["regions"].remove(FAR_REGION)
        self._cloud.about_to_change()
        self._history.deploy()

    def _check_unread(self, clusters):
        owed = (each for each in clusters if not self._estate.exempt(each, "coverage", each.name))
        self._history.check_announced([(each.name, each.name, _UNREAD) for each in owed], owners_unread=True)

    def unreadable(self, cluster):
        self._break(_DENIALS[cluster.platform])
        self._passes(4)
        self._check_unread([cluster])

    def outage(self, cluster):
        """A service is down under every cluster that uses it, or the read role stops working."""
        self._step(FLAPPING_SECONDS)
        began, role_is_lost = time.time(), self._random.random() < 0.5
        self._break(f"* * * {NAME}-read" if role_is_lost else f"{_DENIALS[cluster.platform].split()[0]} *")
        self._passes(4)
        self._check_unread(each for each in self._estate.watched if role_is_lost or each.platform == cluster.platform)
        self._cloud.faults.stop()
        self._passes(1)
        self._history.let_held_messages_go(GATHERING_SECONDS)
        self._deliveries.check_bound("an outage", _FOR_ONE_THING, began, lambda subject: subject[2] == _UNREAD)
        self._check_ended({m.subject for m in self._messages.sent if m.subject[2] == _UNREAD and m.letter.at > began})

    def _check_ended(self, subjects, destinations=None):
        for subject in sorted(subjects):
            for destination in destinations or self._deliveries.reachable:
                if not self._messages.believes_open(destination, subject):
                    continue
                if self._messages.last(destination, subject).route_left:
                    self._cloud.counts["excused", "a route left the policy and missed an earlier failure's end"] += 1
                else:
                    self._cloud.violated("recovery unannounced", f"{destination}: {subject}")

    def unwritable(self, cluster):
        """A change that was tried and refused both early and late in half an hour is a lasting failure too."""
        history = self._history
        self._break(*(f"* {operation}" for operation in ACTIONS))
        for action in (self._mishaps.mend, history.others.rewire, history.others.edit_tag):
            self._do(action, cluster)
        tried = []
        for _ in range(3):
            history.guards.tried.clear()
            for _ in range(10):
                self._cloud.wait(60)
                history.platforms.update_alarms()
                history.deployment.run()
            tried.append(set(history.guards.tried))
        lasting = sorted(set.intersection(*tried), key=lambda each: (each[0].name, each[1]))
        owed = (each for each in lasting if not self._estate.exempt(each[0], "guard", each[1]))
        history.check_announced((each.name, resource, "guard.change-failed") for each, resource in owed)

    def _neighbours(self, cluster):
        place = cluster.platform, cluster.site.region
        return [each for each in self._estate.watched if (each.platform, each.site.region) == place]

    def one_reason(self, cluster):
        earlier, began = self._start_afresh(), time.time()
        for each in self._neighbours(cluster):
            self._do(self._mishaps.fail_all, each, _CAUSES[0])
        self._passes(1)
        subjects = [subject for subject in self._besides(earlier) if subject[2] == FAILED]
        self._history.check_announced(subjects)
        for each in self._neighbours(cluster):
            self._do(self._mishaps.mend, each)
        self._passes(1)
        self._history.let_held_messages_go(GATHERING_SECONDS)
        self._deliveries.check_bound("one reason", _FOR_ONE_REASON, began, subjects.__contains__)
        self._check_ended(filter(self._messages.is_healthy, subjects))

    def image_gone(self, cluster):
        """The platforms stand still, since no node could start."""
        self._start_afresh()
        clusters = [each for each in self._neighbours(cluster) if each.site is cluster.site]
        groups = [(each, name, group) for each in clusters for name, group in each.groups.items() if each.usable(name)]
        if not groups:
            return
        [(image, _)] = Counter(group.image for _, _, group in groups).most_common(1)
        users = [(each, name, group) for each, name, group in groups if group.image == image]
        subjects = [
            (c.name, name, "versions.image") for c, name, _ in users if not self._estate.exempt(c, "versions", name)
        ]
        began, records, people = time.time(), cluster.site.services.ec2.records, ("email", "chat")
        record = records.pop(image)
        self._cloud.wait(300)
        self._history.deployment.run()
        self._history.let_held_messages_go(GATHERING_SECONDS)
        self._messages.check_announced([(each, subject) for subject in subjects for each in people], patient=False)
        records[image] = record
        self._cloud.wait(300)
        self._history.platforms.end_failed_boots()
        self._history.deployment.run()
        self._history.let_held_messages_go(GATHERING_SECONDS)
        # A roll ends it for one group sooner than for the rest, and an update under way hides its end.
        steady = {(each.name, name) for each in clusters for name, _, ailing in each.health() if ailing is False}
        if all(group.image == image and (each.name, name) in steady for each, name, group in users):
            self._deliveries.check_bound("an AMI that is gone", _FOR_ONE_THING, began, subjects.__contains__)
            self._check_ended(subjects, people)

    def flapping(self, cluster):
        self._start_afresh()
        began, what, spells = time.time(), (self._mishaps.some_part(cluster), _CAUSES[0]), 3
        calm = self._random.choice((300, 6000))
        subjects = self._fail(cluster, *what)
        for spell in range(spells):
            if spell:
                self._do(self._mishaps.fail, cluster, *what)
                self._passes(1)
                self._history.check_announced(subject for subject in self._messages.failures() if subject in subjects)
            self._do(self._mishaps.mend, cluster)
            self._passes(1)
            self._history.let_held_messages_go(calm - 300)
        # Half as long again as it has stayed away before, and at least half an hour.
        self._history.let_held_messages_go(max(calm / 2 + 400, 1800))
        self._deliveries.check_bound("flapping", _FOR_FLAPPING, began, subjects.__contains__)
        self._check_ended(filter(self._messages.is_healthy, subjects))

    def new_causes(self, cluster):
        """The limit on the rate has its own check. It may delay the last cause, and must not lose it."""
        self._start_afresh()
        part = self._mishaps.some_part(cluster)
        subjects = self._fail(cluster, part, _CAUSES[0])
        for cause in _CAUSES[1:]:
            self._do(self._mishaps.fail, cluster, part, cause)
            self._passes(1)
        self._history.let_held_messages_go(GATHERING_SECONDS)
        for subject in (subject for subject in self._messages.failures() if subject in subjects):
            if _CAUSES[-1] not in self._messages.last("email", subject).letter.text:
                self._cloud.violated("worsening untold", f"a new cause of {subject}")

    def spreading(self, cluster):
        self._start_afresh()
        subjects, began = self._fail(cluster, "node", _CAUSES[0]), time.time()
        self._do(self._mishaps.fail_all, cluster, _CAUSES[0])
        self._passes(1)
        for destination, subject in self._deliveries.owed(subjects):
            if "changed" not in [message.kind for message in self._told(destination, subject, began)]:
                self._cloud.violated("worsening untold", f"{destination}: the spread of {subject}")

    def acknowledged(self, cluster):
        """With the command that its message gives, for long enough to miss one reminder."""
        self._start_afresh()
        interval = self._estate.remind_seconds
        for subject in self._fail(cluster)[:1]:
            last, began = self._messages.last("email", subject), time.time()
            if last is None or not self._history.commands.ack(last.letter.ack_id, f"{interval * 3 // 120}m"):
                self._cloud.violated("ack refused", str(subject))
            self._history.let_held_messages_go(interval + 60)
            if any(self._told(destination, subject, began) for destination in self._deliveries.reachable):
                self._cloud.violated("reminded despite an ack", str(subject))
            self._history.let_held_messages_go(interval / 2)
            for destination in set(CHANNELS) - {"events"}:
                if [message.kind for message in self._told(destination, subject, began)] != ["reminder"]:
                    self._cloud.violated("no reminder after an ack", f"{destination}: {subject}")

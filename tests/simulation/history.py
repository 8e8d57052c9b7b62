"""One history: a storm of faults, a calm in which failures last, and then a repair after which all must converge."""

import time
from random import Random

import msgspec

from hpc_warden import policy_file
from tests.simulation.announcement_oracle import AnnouncementOracle
from tests.simulation.change_oracle import ChangeOracle
from tests.simulation.closing_oracle import ClosingOracle
from tests.simulation.cloud import Cloud, kind_of
from tests.simulation.commands import Commands
from tests.simulation.delivery_oracle import DeliveryOracle
from tests.simulation.deployment import Deployment, cold_start
from tests.simulation.estate import DAY, Estate, random_switches
from tests.simulation.faults import Faults, weight
from tests.simulation.guard_oracle import GuardOracle
from tests.simulation.letters import CHANNELS
from tests.simulation.message_oracle import FLAPPING_SECONDS, GATHERING_SECONDS, MessageOracle
from tests.simulation.mishaps import Mishaps
from tests.simulation.notice_oracle import NoticeOracle
from tests.simulation.others import Others
from tests.simulation.platforms import Platforms
from tests.simulation.roll_oracle import RollOracle
from tests.simulation.routes import ADDRESS
from tests.simulation.secret_oracle import SecretOracle
from tests.simulation.tag_oracle import TagOracle
from tests.simulation.trials import Trials
from tests.simulation.writes import decode

_STORM_STEPS = 36
_MOST_ROUNDS, _QUIET_ROUNDS, _MOST_IDLE_ROUNDS = 40, 2, 3
# A command that waits sleeps this many times longer than it asks to, since each waking costs a read.
_OVERSLEEP = 6
_MAY_LAST = ("cluster", "node", "fleet", "alarm", "head", "capacity")


class History:
    def __init__(self, seed, clock, folder):
        self.seed, self.folder = seed, folder
        self.random = random = Random(seed)
        self.cloud = cloud = Cloud(clock, random_switches(random), Faults(random))
        self.estate = estate = Estate(
            cloud, random, Random(f"{seed} teams"), rolling=seed % 4 == 3, retiring=seed % 8 == 5
        )
        self.deployment = deployment = Deployment(cloud, estate, random)
        kinds = TagOracle, GuardOracle, ChangeOracle, MessageOracle, ClosingOracle, SecretOracle
        cloud.oracles = [kind(cloud, estate) for kind in kinds]
        self.tags, self.guards, self.changes, self.messages, self.closings, self.secrets = cloud.oracles
        self.announcements, self.rolls = AnnouncementOracle(cloud, estate), RollOracle(cloud, estate)
        self.deliveries = DeliveryOracle(cloud, estate, self.messages, self.tags)
        cloud.oracles += [NoticeOracle(cloud, estate), self.announcements, self.rolls, self.deliveries]
        self.platforms = Platforms(cloud, estate, deployment, self.tags, random)
        self.mishaps = Mishaps(cloud, estate, deployment, self.messages, random)
        self.others = Others(cloud, estate, deployment, self.tags, self.messages, self.mishaps, self.platforms, random)
        self.commands = Commands(cloud, estate, self.guards, self.secrets, folder / "policy.yaml", random)
        self.trials = Trials(self)
        self.first_policy = estate.policy_text()
        cloud.meanwhile = self._meanwhile
        self.deploy()

    def deploy(self):
        """The operator's copy of the policy is the deployed one."""
        text = self.estate.policy_text().encode()
        (self.folder / "policy.yaml").write_bytes(text)
        (self.folder / "policy.json").write_bytes(msgspec.json.encode(policy_file.parse(text)))
        cold_start()

    def _meanwhile(self, attempt):
        faults = self.cloud.faults
        if attempt.changes_estate and faults.strikes("race", 0.12 * weight(attempt)):
            self.others.race(attempt)
        elif faults.strikes("race", 0.004):
            self.cloud.counts["races", "anything, during an invocation"] += 1
            self.others.act()
        if attempt.is_write and len(self.cloud.running) == 1:
            self._overlap(attempt, self.cloud.running[0])

    def _overlap(self, attempt, outer):
        """Runs something else while `outer` waits for a call. The two writers aim at each other's changes."""
        faults, changing = self.cloud.faults, attempt.changes_estate or kind_of(attempt) == "store change"
        if outer.by_hand and changing and faults.strikes("overlap", 0.15):
            self.cloud.counts["overlaps", f"the stack, during {outer.function}"] += 1
            for write in decode(attempt, self.estate)[:1]:
                self.deployment.put(write.cluster.event())
            self.deployment.run()
        elif outer.function in ("reconciler", "apply") and changing and faults.strikes("overlap", 0.025):
            self.cloud.counts["overlaps", f"a command, during {outer.function}"] += 1
            self.commands.act()
        elif faults.strikes("overlap", 0.04):
            self.deployment.overlap()

    def sleep(self, seconds):
        """While a command waits, the stack goes on, unless the command is running in the middle of something."""
        running = self.cloud.running
        if not running or not running[-1].by_hand or running[-1].backing_off:
            self.cloud.wait(seconds)
            return
        if len(running) == 1:
            self.step(seconds * _OVERSLEEP)
        else:
            self.cloud.wait(seconds)
        running[-1].started = time.time()

    def step(self, seconds, demand=0):
        self.cloud.wait(seconds)
        self.messages.observe()
        self.platforms.run(demand)
        self.deployment.run()

    def reseed(self, moment):
        """Every call draws faults. Without this, one more call in the product would change all that follows."""
        self.random.seed(f"{self.seed} {moment}")

    def storm(self):
        random = self.random
        # No fleet is stopped within a day of the notice, and stops have to meet the faults too.
        day_passes_at = random.randint(2, 10) if self._doomed_fleets() and random.random() < 0.8 else None
        if self.seed % 5 == 1:
            self.trials.first_deployment()
        for number in range(_STORM_STEPS):
            self._stir_up_messages(number)
            self.reseed(number)
            self.cloud.faults.maybe_start_outage()
            for _ in range(random.choice((0, 0, 1, 1, 2))):
                self.others.act()
            if random.random() < 0.04:
                self.others.edit_policy()
                self.deploy()
            if random.random() < 0.1:
                self.commands.act()
            if number == day_passes_at:
                self._let_a_day_pass()
            elif random.random() < (0.2 if self.estate.rolling else 0.06):
                # Long enough to prove an AMI, for EC2 to forget a node, and for a fleet to count as idle.
                self.step(random.choice((2700, 2700, 5400, 11000)), demand=0.8 if self.estate.rolling else 0.4)
            elif self.estate.rolling:
                # Nodes that cannot boot die wave after wave.
                self.step(random.choice((1, 31, 60, 150, 150, 300)), demand=0.4)
            else:
                self.step(random.choice((1, 10, 31, 31, 60, 60, 120, 300)))
        self.cloud.faults.stop()

    def _stir_up_messages(self, number):
        self.reseed(f"{number} messages")
        random, live = self.random, self.estate.live
        if random.random() < 0.02:
            cause = self.mishaps.some_cause()
            for cluster in live:
                self.others.do(self.mishaps.fail_all, cluster, cause)
        if live and random.random() < (0.4 if self.seed % 3 == 0 else 0.02):
            self.others.do(self.mishaps.flap, live[0])
        if random.random() < 0.03:
            self._edit_routes()
        if random.random() < 0.06:
            self.cloud.site().confirm_email(ADDRESS)
        if random.random() < 0.03:
            self._acknowledge_the_latest()

    def _edit_routes(self):
        self.messages.forget(destination := self.estate.routes.add_or_remove_one())
        self.cloud.counts["others", "edit_routes"] += 1
        self.cloud.note("ROUTE", destination, "added" if destination in self.estate.routes.present else "removed")
        self.deploy()

    def _acknowledge_the_latest(self):
        letters = [each for each in self.messages.letters if each.destination == "email" and each.kind != "closed"]
        for letter in letters[-1:]:
            self.commands.ack(letter.ack_id, self.random.choice(("10m", "4h", None)))

    def _doomed_fleets(self):
        fleets = (cluster for cluster in self.estate.watched if cluster.platform == "parallelcluster")
        return list(filter(self.estate.may_stop_fleet, fleets))

    def _let_a_day_pass(self):
        """A real day has hundreds of passes. The two that stand for them meet no fault."""
        with self.cloud.faults.suspended():
            self.step(380)
            self.step(DAY / 2)
        self.cloud.wait(DAY / 2)
        for cluster in self._doomed_fleets():
            if cluster.usable(cluster.groups[0]) and self.random.random() < 0.25:
                cluster.use_lately()
        self.step(1)

    def calm(self):
        """The last failed delivery comes back within 385 s, and the schedule then takes five minutes."""
        self.step(395)
        if self.random.random() < 0.7:
            self.cloud.site().confirm_email(ADDRESS)
        self.step(380)
        lasting = self.deliveries.owed(self.messages.failures())
        self.step(300)
        self._check_told([pair for pair in self.deliveries.owed(self.messages.failures()) if pair in lasting])
        self.reseed("trial")
        if self.estate.watched and self.random.random() < 0.6:
            self.trials.run_one()
        self.cloud.site().confirm_email(ADDRESS)

    def let_held_messages_go(self, seconds):
        """No pass runs meanwhile, so nothing becomes news that was not owed already."""
        self.cloud.wait(seconds)
        self.deployment.invoke("notifier")

    def check_announced(self, subjects, owners_unread=False):
        owed = self.deliveries.owed(subjects)
        self._check_told([pair for pair in owed if pair[0] in CHANNELS] if owners_unread else owed)

    def _check_told(self, owed):
        if gathered := self.messages.check_announced(owed, patient=True):
            self.let_held_messages_go(GATHERING_SECONDS)
            self.messages.check_announced(gathered, patient=False)

    def converge(self):
        """Waits out the budget, the window and the proof of an AMI; then a fight, or the notice of a fleet stop."""
        self.reseed("repair")
        spared = [name for name in _MAY_LAST if self.random.random() < 0.5]
        self.commands.resume_everything()
        self.platforms.giving_up = True
        for cluster in self.estate.live:
            if self.random.random() < 0.7:
                self.others.do(self.others.abandon_image, cluster)
        idle = 0
        for number in range(_MOST_ROUNDS):
            # At first only some groups have jobs, so a roll has to wait for the others.
            attempts, busy = self.guards.attempts, number >= _QUIET_ROUNDS
            for cluster in self.estate.live:
                self.others.do(self.mishaps.mend, cluster, spared)
            for _ in range(2):
                self.step(300, demand=1 if busy else 0.3)
            left = [*self.tags.unconverged(), *self.changes.unconverged(self.rolls)]
            waiting = left or self.changes.may_roll()
            rested = self.guards.attempts == attempts
            idle = idle + busy if rested else 0
            if idle > _MOST_IDLE_ROUNDS or (rested and not waiting):
                break
            if waiting:
                self.cloud.wait(self._longest_hold() if idle == 2 else 3600)
                self.cloud.wait(self.estate.until_window(time.time() + 300))
        for what in left:
            self.cloud.violated("not converged", what)

    def _longest_hold(self):
        if any(message.subject[2] == "guard.fight" for message in self.messages.sent):
            return 7 * DAY if self.guards.most_repeats() >= 4 else DAY
        return DAY if any(map(self.changes.should_stop, self._doomed_fleets())) else 3600

    def rest(self):
        attempts, told = self.guards.attempts, len(self.messages.sent)
        journalled = self.cloud.counts["made", "store change"]
        # The platforms stand still, since a new node would rightly be tagged.
        self.cloud.wait(300)
        self.deployment.run()
        if self.guards.attempts > attempts or self.cloud.counts["made", "store change"] > journalled:
            self.cloud.violated("not at rest", "a further pass wrote")
        self.messages.check_closed(self.deliveries.reachable, patient=True)
        self.guards.check_journal()
        self.announcements.check_told()
        self.rolls.count_loops()
        for message in self.messages.sent[told:]:
            # People's other messages may have been held back until now.
            is_new = message.letter.destination == "events" or (
                message.kind == "opened" and not message.letter.is_joint
            )
            if is_new and message.subject[2].startswith(("tags.", "mappings.", "health.failed")):
                self.cloud.violated("not at rest", f"a further pass announced {message.subject}")
        self.let_held_messages_go(FLAPPING_SECONDS)
        self.messages.check_closed(self.deliveries.reachable, patient=False)
        self.deliveries.check_pages()
        self.deliveries.check_kept()
        if ADDRESS in self.estate.routes.present and ADDRESS not in self.deliveries.reachable:
            self.cloud.violated("route untold", f"{ADDRESS} was never invited")
        self.closings.check_messages(self.messages.sent)

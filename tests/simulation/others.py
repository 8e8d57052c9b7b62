"""People and Terraform, who edit the estate and the policy; and the choice of what happens next, mishaps included."""

import time
from contextlib import suppress

from hpc_warden_standin.services.base import Refusal
from hpc_warden_standin.services.pcs import GROUPS
from tests.simulation.clusters import LOOK_ALIKES, VALUES
from tests.simulation.estate import MARKER
from tests.simulation.faults import FAR_REGION
from tests.simulation.writes import decode

# Nobody starts a fleet before its head node has booted.
_HEAD_BOOT_SECONDS = 120


class Others:
    def __init__(self, cloud, estate, deployment, tags, messages, mishaps, platforms, random):
        self._cloud, self._estate, self._deployment, self._random = cloud, estate, deployment, random
        self._tags, self._messages, self._platforms = tags, messages, platforms
        # Terraform manages one cluster, and puts back what it had at the start.
        self._managed = random.choice(estate.clusters)
        self._state = {part.id: dict(part.tags) for part in self._managed.parts()}, self._managed.mappings()
        self._weights = {
            **{self.edit_tag: 5, self.crowd_tags: 2, self.rewire: 4, self.change_image: 1, self.start_fleet: 5},
            **{self.launch: 4, self.terminate: 1.5, self.disable: 1.5, self.delete: 1.2},
            **{mishaps.fail: 4, mishaps.doom: 0.5, mishaps.fail_jobs: 1, mishaps.retry: 1, mishaps.mend: 3},
            **{mishaps.lose_head: 3, mishaps.starve: 1, self.terraform: random.choice((0, 2, 12))},
        }

    def act(self):
        if live := self._estate.live:
            [action] = self._random.choices(list(self._weights), self._weights.values())
            self.do(action, self._random.choice(live))

    def do(self, action, cluster, *arguments):
        """An action returns true if it applied to this cluster."""
        self._messages.observe()
        self._cloud.about_to_change(self._managed if action == self.terraform else cluster)
        with suppress(Refusal):
            if detail := action(cluster, *arguments):
                self._cloud.counts["others", action.__name__] += 1
                self._cloud.note("OTHERS", action.__name__, cluster.name, detail)
                if not cluster.deleted and action not in (self.launch, self.terminate):
                    self._deployment.put(cluster.event())
        self._messages.observe()

    def edit_policy(self):
        """It has yet to be deployed."""
        estate, policy, cluster = self._estate, self._estate.policy, self._random.choice(self._estate.clusters)
        self._messages.observe()
        edit = self._random.choice(["entry", "queues", "tag", *["images"] * (cluster.platform == "pcs")])
        if estate.far and self._random.random() < 0.5:
            policy["regions"][1:] = [] if FAR_REGION in policy["regions"] else [FAR_REGION]
            self._messages.happened.clear()
        elif estate.rolling and self._random.random() < 0.4:
            estate.approve_everywhere()
        elif edit == "entry":
            cluster.entry.clear()
        elif edit == "queues":
            cluster.declare_queues()
        elif edit == "tag":
            key = self._random.choice(list(VALUES))
            policy["tags"].pop(key) if key in policy["tags"] else policy["tags"].update({key: estate.tag_rules[key]})
        elif "images" in cluster.entry and self._random.random() < 0.5:
            del cluster.entry["images"]
        else:
            cluster.approve_image()
        self._cloud.counts["others", "edit_policy"] += 1
        self._cloud.note("POLICY", estate.policy_text())
        self._cloud.about_to_change()
        self._messages.observe()

    def race(self, attempt):
        """Goes for the very thing that hpc-warden has read and is about to write."""
        for write in decode(attempt, self._estate)[:1]:
            self._cloud.counts["races", write.action] += 1
            if write.action == "tag":
                self.do(self.edit_tag, write.cluster, write.part, self._random.choice(list(write.value)))
            else:
                rivals = {"map": self.rewire, "image": self.change_image}
                self.do(rivals.get(write.action, self.launch), write.cluster, write.resource)

    def _set_tag(self, part, key, value):
        room = key in part.tags or sum(not name.startswith("aws:") for name in part.tags) < 50
        if part.writable and room and part.tags.get(key) != value:
            self._cloud.changing(part.tags)
            part.tags.pop(key) if value is None else part.tags.update({key: value})
            self._tags.edited(part, key)

    def edit_tag(self, cluster, part=None, key=None):
        parts = list(cluster.parts())
        part = part or self._random.choice(self._random.choice((parts, parts[:2])))
        key = key or self._random.choice([*VALUES, *VALUES, MARKER, "cost-center"])
        self._set_tag(part, key, value := self._random.choice([*(VALUES | LOOK_ALIKES).get(key, ()), None]))
        return part.id, key, value

    def crowd_tags(self, cluster):
        """Takes every slot, one of them from a tag of ours, so that the marker has to give way."""
        if not (marked := [part for part in cluster.parts() if MARKER in part.tags]):
            return None
        part = self._random.choice(marked)
        self._set_tag(part, self._random.choice([key for key in VALUES if key in part.tags] or ["Owner"]), None)
        for number in range(50):
            self._set_tag(part, f"extra-{number}", "x")
        return part.id

    def terraform(self, _):
        cluster, (tags, mappings) = self._managed, self._state
        for part in cluster.parts():
            if part.id in tags and not part.node:
                for key in (*VALUES, MARKER):
                    self._set_tag(part, key, tags[part.id].get(key))
        for name, (arn, groups) in mappings.items():
            live_arn, live = cluster.mappings().get(name, (None, None))
            if live_arn == arn and live != groups and set(groups) <= set(cluster.groups):
                with suppress(Refusal):
                    self.rewire(cluster, name, groups)
        return cluster.name

    def _keep(self, resource):
        self._cloud.changing(vars(resource), resource.record)

    def rewire(self, cluster, name=None, groups=None):
        if not (mappings := cluster.mappings()):
            return None
        name, groups = name or self._random.choice(list(mappings)), groups or cluster.some(cluster.groups)
        arn, services = mappings[name][0], cluster.site.services
        if cluster.platform == "batch":
            order = [{"order": n, "computeEnvironment": cluster.groups[g].arn} for n, g in enumerate(groups)]
            self._cloud.changing(cluster.queues[name].record)
            services.batch.answer("UpdateJobQueue", {"jobQueue": arn, "computeEnvironmentOrder": order})
        else:
            setting = {"parameterName": "MaxTime", "parameterValue": str(self._random.randint(1, 999))}
            request = {"clusterIdentifier": cluster.built.id, "queueIdentifier": name}
            request[GROUPS] = [{"computeNodeGroupId": cluster.groups[group].id} for group in groups]
            self._keep(services.pcs.resources[arn])
            services.pcs.answer("UpdateQueue", request | {"slurmConfiguration": {"slurmCustomSettings": [setting]}})
        self._estate.updated[arn] = time.time()
        return name, groups

    def change_image(self, cluster, name=None):
        if cluster.platform != "pcs":
            return None
        group = cluster.groups[name or self._random.choice(list(cluster.groups))]
        request = {"clusterIdentifier": cluster.built.id, "computeNodeGroupIdentifier": group.id}
        self._keep(group.resource)
        template = cluster.site.services.ec2.template_versions[group.record["customLaunchTemplate"]["id"]][0]
        request["amiId"] = "" if "ImageId" in template else cluster.built.image
        cluster.site.services.pcs.answer("UpdateComputeNodeGroup", request)
        self._estate.updated[group.arn] = time.time()
        return group.name

    def abandon_image(self, cluster):
        """People put a group whose nodes cannot boot back on its earlier AMI, and leave the policy as it is."""
        groups = cluster.groups.items() if cluster.platform == "pcs" else ()
        name = next((name for name, group in groups if (group.image, name) in cluster.unbootable), None)
        return name and self.change_image(cluster, name)

    def disable(self, cluster):
        """Switches a group off, or on again. A Batch environment is first detached, as in a blue/green update."""
        if cluster.platform not in ("pcs", "batch"):
            return None
        name, group = self._random.choice(list(cluster.groups.items()))
        enabling = not cluster.usable(name)
        if cluster.platform == "pcs":
            request = {"clusterIdentifier": cluster.built.id, "computeNodeGroupIdentifier": group.id}
            request["scalingConfiguration"] = {"minInstanceCount": 0, "maxInstanceCount": 10 * enabling}
            self._keep(group.resource)
            cluster.site.services.pcs.answer("UpdateComputeNodeGroup", request)
        else:
            for queue, (_, groups) in () if enabling else cluster.mappings().items():
                if name in groups and (rest := [other for other in groups if other != name]):
                    self.rewire(cluster, queue, rest)
            self._cloud.changing(group.record)
            group.record["state"] = "ENABLED" if enabling else "DISABLED"
        self._estate.updated[group.arn] = time.time()
        return name, "on" if enabling else "off"

    def launch(self, cluster, group=None):
        usable = list(filter(cluster.usable, cluster.groups))
        if not usable or len(cluster.nodes()) > 4:
            return None
        group = group if group in usable else self._random.choice(usable)
        lag = self._random.uniform(1, 60) if self._cloud.faults.strikes("stale", 0.2) else 0
        return group, self._platforms.start(cluster, group, lag), lag

    def terminate(self, cluster):
        nodes = [node for group in cluster.groups for node in cluster.nodes(group)]
        # A PCS node that is scaled in within minutes of its launch would be a boot loop.
        scaled_in = cluster.platform == "parallelcluster" and self._random.random() < 0.5
        for node in nodes:
            node.terminate() if scaled_in else node.terminate("Server.SpotInstanceTermination")
        return len(nodes)

    def start_fleet(self, cluster):
        if cluster.platform != "parallelcluster" or (cluster.fleet, cluster.head.state) != ("STOPPED", "running"):
            return False
        if booted := time.time() - (cluster.head.restarted_at or 0) > _HEAD_BOOT_SECONDS:
            cluster.built.set_fleet("RUNNING")
        return booted

    def delete(self, cluster):
        """A queue, a group that is in no queue, or now and then the whole cluster."""
        queues = [name for name in cluster.mappings() if (cluster.platform, name) != ("batch", "main")]
        # One group always stays.
        groups = [name for name in list(cluster.groups)[1:] if name not in cluster.queued()]
        if self._random.random() < 0.15:
            return self._delete_cluster(cluster)
        if not (names := [*queues, *groups, *groups]):
            return None
        name = self._random.choice(names)
        arn = cluster.mappings()[name][0] if name in queues else cluster.groups[name].arn
        if cluster.platform == "batch":
            self._delete_from_batch(cluster, name)
        else:
            noun, operation = (
                ("queue", "DeleteQueue") if name in queues else ("computeNodeGroup", "DeleteComputeNodeGroup")
            )
            cluster.site.services.pcs.answer(
                operation, {"clusterIdentifier": cluster.built.id, f"{noun}Identifier": name}
            )
        self._estate.updated[arn] = time.time()
        return name

    def _delete_from_batch(self, cluster, name):
        for node in cluster.nodes(name):
            node.terminate()
        (cluster.queues if name in cluster.queues else cluster.groups).pop(name).delete()

    def _delete_cluster(self, cluster):
        if cluster.platform == "batch":
            for name in [*cluster.queues, *cluster.groups]:
                self._delete_from_batch(cluster, name)
        else:
            cluster.built.delete()
        cluster.deleted_at = time.time()
        return True

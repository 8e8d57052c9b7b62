"""What the platforms do by themselves: start, replace and end nodes, move fleets, and let alarms run out of data."""

import time

from hpc_warden_standin import events
from tests.simulation.estate import approved_image

_BOOT_FAILS_SECONDS = 120
_ALARM_SECONDS = 120
_FLEET_MOVES = {"STOP_REQUESTED": "STOPPED", "START_REQUESTED": "RUNNING"}


class Platforms:
    def __init__(self, cloud, estate, deployment, tags, random):
        self._cloud, self._estate, self._deployment, self._tags, self._random = cloud, estate, deployment, tags, random
        # Set once people have stopped sending jobs to groups whose nodes cannot boot, so that all can come to rest.
        self.giving_up = False

    def start(self, cluster, group, lag=0):
        for node in (nodes := cluster.launch(group, lag=lag)):
            self._tags.launched(self._estate.parts()[node.id])
            self._deployment.put(events.instance_state(node, "running"))
        return [node.id for node in nodes]

    def run(self, demand=0):
        """`demand` is the chance that a PCS group on its approved AMI has jobs, and so the nodes that prove it."""
        for cluster in self._estate.live:
            if cluster.platform == "pcs":
                for name in filter(cluster.usable, cluster.groups):
                    rolled = cluster.groups[name].image == approved_image(cluster, name)
                    self._scale(cluster, name, rolled and self._random.random() < demand)
                if self.giving_up:
                    self._drain_parked_groups(cluster)
            elif cluster.platform == "parallelcluster":
                self._watch_head(cluster)
                if cluster.head.state == "running":
                    self._manage_fleet(cluster)

    def update_alarms(self):
        """For where all else stands still. A head node that has been started sends its heartbeat again."""
        for cluster in self._estate.live:
            if cluster.platform == "parallelcluster":
                self._watch_head(cluster)

    def end_failed_boots(self):
        """Even where all else stands still. A pass that was shown such a node alive would rightly take it for proof."""
        for cluster in self._estate.live:
            for name in cluster.groups if cluster.platform == "pcs" else ():
                self._end_failed_boots(cluster, name)

    def _end_failed_boots(self, cluster, name):
        for node in cluster.nodes(name):
            age = time.time() - node.launch.time.timestamp()
            if (node.launch.image, name) in cluster.unbootable and age > _BOOT_FAILS_SECONDS:
                node.terminate("Client.InstanceInitiatedShutdown", ago=age - _BOOT_FAILS_SECONDS)

    def _drain_parked_groups(self, cluster):
        """An update ends the old nodes of a group whose maximum is 0 too, once their last jobs are over."""
        for name, group in cluster.groups.items():
            for node in () if cluster.usable(name) else cluster.nodes(name):
                if node.launch.image != group.image:
                    node.terminate()

    def _scale(self, cluster, name, wanted):
        had = cluster.nodes(name)
        self._end_failed_boots(cluster, name)
        for node in cluster.nodes(name):
            if node.launch.image != cluster.groups[name].image and (wanted or self._random.random() < 0.2):
                node.terminate()
        futile = self.giving_up and (cluster.groups[name].image, name) in cluster.unbootable
        if (wanted or had) and not futile and not cluster.nodes(name):
            self.start(cluster, name)

    def _watch_head(self, cluster):
        states, head = cluster.alarm_states(), cluster.head
        if time.time() - head.left_at > _ALARM_SECONDS and states - {"INSUFFICIENT_DATA"}:
            self._cloud.about_to_change(cluster)
            cluster.built.silence_alarms()
        elif head.state == "running" and "INSUFFICIENT_DATA" in states:
            self._cloud.about_to_change(cluster)
            cloudwatch = cluster.site.services.cloudwatch
            for name in filter(cluster.is_silent, cluster.built.alarms):
                cloudwatch.set_state(name, "OK", "Threshold Crossed")

    def _manage_fleet(self, cluster):
        [group] = cluster.groups
        if cluster.fleet in _FLEET_MOVES:
            self._cloud.about_to_change(cluster)
            cluster.built.set_fleet(_FLEET_MOVES[cluster.fleet])
            for node in cluster.nodes(group) if cluster.fleet == "STOPPED" else ():
                node.terminate()
        elif cluster.fleet == "RUNNING" and cluster.starved:
            cluster.fail_launch()
        elif cluster.fleet == "RUNNING" and cluster.static and not cluster.nodes(group) and self._random.random() < 0.3:
            self.start(cluster, group)

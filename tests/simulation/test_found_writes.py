"""What the simulation has found about writes to the estate, each cut down to its cause."""

import pytest

from hpc_warden.model import DAY
from tests.enforcing.test_stages import approving, cluster_on


@pytest.mark.parametrize("since_its_last_read", ["joined a queue", "was put back"])
def test_a_cluster_whose_tags_cannot_be_read_does_not_jump_the_stages(aws, site, deploy, since_its_last_read):
    old, new = site.pcs_image(), site.pcs_image()
    cluster_on(site, "dev", old)
    prod = cluster_on(site, "prod", new)
    prod.group.replace_nodes()
    spare = prod.cluster.group("spare", image=old) if since_its_last_read == "joined a queue" else None
    stack = deploy(approving(new))
    stack.tick(45)

    aws.fail("pcs", "ListTagsForResource", "AccessDeniedException")
    if spare:
        prod.cluster.queue("more", [spare])
    else:
        prod.group.record["amiId"] = old
    stack.tick(15)

    assert (spare or prod.group).image == old


@pytest.mark.parametrize("obstacle", ["no pass runs", "the queues cannot be read", "it leaves the policy"])
def test_a_change_gets_its_outcome_although_no_read_could_show_it_for_days(aws, site, deploy, obstacle):
    cluster = site.pcs("research")
    cluster.queue("main", [cluster.group("old")])
    cluster.group("new")
    policy = "clusters: [{queues: {main: [new]}}]"
    stack = deploy(policy)
    stack.run()
    assert [entry.change.state for entry in stack.store.history()] == ["sent"]

    if obstacle == "no pass runs":
        stack.wait(2 * DAY)
    elif obstacle == "it leaves the policy":
        stack.redeploy("regions: [eu-west-1]")
        stack.run()
        stack.wait(2 * DAY)
        stack.redeploy(policy)
    else:
        aws.fail("pcs", "ListQueues", "AccessDeniedException")
        for _ in range(4):
            stack.tick(12 * 60)
        assert [entry.change.state for entry in stack.store.history()] == ["sent"]
        aws.heal()
    stack.run()

    assert [entry.change.state for entry in stack.store.history()] == ["applied"]

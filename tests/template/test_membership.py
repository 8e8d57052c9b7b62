"""What the permissions page says of tags that grant access."""

import json
import re

from hpc_warden_standin import events
from tests.template.cloudformation import ALL_DUTIES, ROOT, spoke
from tests.template.iam import allows, granted, listed, statements

SECTION = (ROOT / "docs/permissions.md").read_text().partition("## Where tags grant access")[2].partition("\n## ")[0]
CLAIM = {"parallelcluster:cluster-name": "lab"}


def test_an_instance_that_claims_a_parallelcluster_inherits_its_tags_as_the_page_says(site, deploy):
    site.parallelcluster("lab", tags={"Project": "secret"})
    (stranger,), (bystander,) = site.launch(tags=CLAIM), site.launch()
    stack = deploy("tags: {Project: }")

    stack.put(events.instance_state(stranger, "running"), events.instance_state(bystander, "running"))
    stack.run(2)

    assert [site.tags(node.id).get("Project") for node in (stranger, bystander)] == ["secret", None]
    assert "`parallelcluster:cluster-name=lab`" in SECTION


def test_the_pages_denial_keeps_a_key_from_every_call_that_the_tags_role_tags_with():
    stack, denial = spoke(ALL_DUTIES), json.loads(re.search(r"(?s)```json\n(.*?)```", SECTION)[1])
    tagging = {action for action in granted(stack["TagsRole"]) if not re.search("Untag|Delete|Remove", action)}
    assert set(listed(denial["Action"])) == tagging

    def may_write(key):
        context = {"aws:TagKeys": ["Owner", key], "aws:PrincipalArn": stack.arn("TagsRole")}
        instance = "arn:aws:ec2:us-east-1:123456789012:instance/i-1"
        return allows([*statements(stack["TagsRole"]), denial], "ec2:CreateTags", instance, context)

    assert (may_write("CostCenter"), may_write("Project")) == (True, False)

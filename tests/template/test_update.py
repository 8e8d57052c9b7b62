"""What CloudFormation would make of today's templates, as an update of those of release 0.1.0."""

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from tests import first_release
from tests.template.cloudformation import ALL_DUTIES, REGION, Stack, hub, probe

HUB = ALL_DUTIES | {"NotificationEmail": "hpc@example.com", "SpokeAccounts": "111122223333"}
# A layer is replaced by every deployment.
_MADE_BY_SAM = {"AWS::Serverless::Function": "AWS::Lambda::Function", "AWS::Serverless::LayerVersion": None}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return first_release.checkout(tmp_path_factory.mktemp("first-release"))


@pytest.fixture(params=["template.yaml", "stacks/spoke.yaml", "stacks/slurm-probe.yaml"])
def stacks(request, released):
    """Before and after, each with the parameters that it would be given."""
    path = request.param
    if path == "template.yaml":
        return Stack(released / path, HUB), hub(HUB)
    if path == "stacks/spoke.yaml":
        old_hub = Stack(released / "template.yaml", HUB)
        return Stack(released / path, old_hub["Home"]["Parameters"]), Stack(path, hub(HUB)["Home"]["Parameters"])
    return probe(path=released / path), probe()


def replacing(kind):
    """The properties whose change may replace a resource, by AWS's own schema for its type."""
    if (kind := _MADE_BY_SAM.get(kind, kind)) is None:
        return []
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, kind).schema
    paths = [*schema.get("createOnlyProperties", ()), *schema.get("conditionalCreateOnlyProperties", ())]
    return [path.split("/")[2] for path in paths]


def identity(resource):
    properties = {name: resource["Properties"].get(name) for name in replacing(resource["Type"])}
    return resource["Type"], resource.get("Condition"), resource.get("DeletionPolicy"), properties


def test_no_resource_is_removed_or_replaced(stacks):
    old, new = stacks

    assert old.resources.keys() <= new.resources.keys()
    for name, resource in old.resources.items():
        assert identity(new.resources[name]) == identity(resource), name


def test_the_old_parameters_are_enough_and_the_old_outputs_stay(stacks):
    old, new = (stack.source["Parameters"] for stack in stacks)

    for name, parameter in old.items():
        assert new[name] | {"Description": ""} == parameter | {"Description": ""}, name
    assert all("Default" in new[name] for name in new.keys() - old.keys())
    assert stacks[0].outputs.items() <= stacks[1].outputs.items()


def test_the_table_keeps_its_keys_and_changes_one_index_at_most(released):
    old, new = Stack(released / "template.yaml", {})["Table"], hub()["Table"]
    were, are = ({index["IndexName"]: index for index in table["GlobalSecondaryIndexes"]} for table in (old, new))

    assert "KeySchema" in replacing("AWS::DynamoDB::Table")
    assert all(attribute in new["AttributeDefinitions"] for attribute in old["AttributeDefinitions"])
    assert new["TimeToLiveSpecification"] == old["TimeToLiveSpecification"]
    # DynamoDB cannot change an index, and one update may create or delete only one.
    assert all(were[name] == are[name] for name in were.keys() & are.keys())
    assert len(were.keys() ^ are.keys()) <= 1

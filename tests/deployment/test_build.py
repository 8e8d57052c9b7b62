"""What `sam build` ships."""

import json
import sys

import pytest

from tests.deployment.toolchain import MINISTACK_PYTHON, environment, run, sam_build
from tests.template.cloudformation import hub, probe

pytestmark = pytest.mark.xdist_group("built")

USE_EVERYTHING = """
import importlib, pkgutil, zoneinfo
import botocore.session, hpc_warden

for module in pkgutil.walk_packages(hpc_warden.__path__, "hpc_warden."):
    importlib.import_module(module.name)

zoneinfo.reset_tzpath([])
zoneinfo.ZoneInfo("Europe/Berlin")

session = botocore.session.Session()
for service in session.get_available_services():
    for region in ("us-east-1", "us-gov-west-1"):
        client = session.create_client(service, region)
        print(service, region, client.meta.endpoint_url)
"""
ASK_THE_LIBRARIES = """
import botocore.handlers, botocore.hooks, botocore.utils, urllib3.util, yaml

print(ascii(yaml.reader.Reader.NON_PRINTABLE.findall("".join(map(chr, range(0x110000))))))
for host in ("EC2.example.com", "192.0.2.1", "[2001:DB8::1]", "[fe80::1%25eth0]"):
    url = f"https://{host}:443/"
    print(urllib3.util.parse_url(url), botocore.utils.is_valid_ipv6_endpoint_url(url))
    print(urllib3.util.ssl_.is_ipaddress(host.strip("[]")))

events = [each[0] for each in botocore.handlers.BUILTIN_HANDLERS]
events += [f"before-call.{old}.Get" for old in botocore.utils.EVENT_ALIASES]
print(list(map(botocore.hooks.EventAliaser(None)._alias_event_name, events)))
"""


def with_only(*folders, script, **variables):
    """Runs a script that can import nothing but the standard library and what is in these folders."""
    env = environment(PYTHONPATH=":".join(map(str, folders)), **variables)
    return run(MINISTACK_PYTHON, "-S", "-B", "-c", script, env=env, cwd=folders[0])


def test_the_layer_is_complete_with_site_packages_hidden_and_finds_the_usual_endpoints(build):
    # The script makes clients and sends nothing.
    printed = with_only(build / "CoreLayer/python", script=USE_EVERYTHING, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="true")
    found = printed.splitlines()
    assert "pcs us-east-1 https://pcs.us-east-1.amazonaws.com" in found
    assert "iam us-gov-west-1 https://iam.us-gov.amazonaws.com" in found


@pytest.mark.parametrize("name", hub().of_type("Serverless::Function"))
def test_each_handler_imports_with_only_the_layer(build, name):
    module, handler = hub()[name]["Handler"].split(".")
    with_only(build / name, build / "CoreLayer/python", script=f"from {module} import {handler}")


def test_the_probes_stack_builds_and_its_handler_imports_with_only_the_layer(tmp_path):
    sam_build(tmp_path / "build", "policy.yaml", "--config-env", "probe")
    module, handler = probe()["SlurmProbe"]["Handler"].split(".")
    folders = tmp_path / "build/SlurmProbe", tmp_path / "build/CoreLayer/python"
    with_only(*folders, script=f"from {module} import {handler}")


def test_the_layers_edited_libraries_answer_as_the_published_ones_do(build):
    published = run(sys.executable, "-c", ASK_THE_LIBRARIES, env=environment(), cwd=build)
    assert with_only(build / "CoreLayer/python", script=ASK_THE_LIBRARIES) == published


def test_the_layer_is_pruned_and_precompiled(build):
    botocore = build / "CoreLayer/python/botocore"
    (model,) = botocore.glob("data/ec2/*/service-2.json")
    operations = json.loads(model.read_text())["operations"]
    assert "CreateTags" in operations
    assert "TerminateInstances" not in operations
    assert not (botocore / "data/rds").exists()
    assert list(botocore.glob("__pycache__/client.*.pyc"))


def test_a_bad_policy_fails_the_build_with_its_file_line_and_cause(tmp_path):
    bad = tmp_path / "our policy.yaml"
    bad.write_text("version: 1\ntags:\n  Owner: {overwite: true}\n")
    assert f"{bad}:3: unknown key 'overwite'" in sam_build(tmp_path / "build", bad, status=1)

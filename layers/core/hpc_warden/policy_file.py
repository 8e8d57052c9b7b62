"""Reads policy.yaml, checked against the rules and platforms that there are."""

from pathlib import Path

import msgspec

from hpc_warden import yaml_nodes
from hpc_warden.platforms.catalogue import all_rules
from hpc_warden.platforms.registry import platforms
from hpc_warden.policy import Policy, loading
from hpc_warden.policy.vocabulary import Vocabulary


class PolicyError(Exception):
    pass


def vocabulary(site_rule_ids: tuple[str, ...] | None = None) -> Vocabulary:
    limits = {}
    for name, platform in platforms().items():
        words = platform.profile.words
        limits[name] = msgspec.structs.replace(platform.profile.limits, title=words.title, group_noun=words.group)
    return Vocabulary((*(rule.id for rule in all_rules()), *(site_rule_ids or ())), limits, site_rule_ids is not None)


def load(path: Path, site_rule_ids: tuple[str, ...] | None = None) -> Policy:
    """Without `site_rule_ids`, the policy may name any rule of the site's own."""
    try:
        with path.open("rb") as file:
            data = file.read(yaml_nodes.MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    # This is what a failed write leaves. Taken as the defaults, it would silently end every check of tags and queues.
    if len(data) <= yaml_nodes.MAX_BYTES and not yaml_nodes.text_of(data).strip():
        remedy = "restore it, or delete it and run `hpc-warden init`. For the defaults, write `version: 1` in it"
        raise PolicyError(f"{path}: the file is empty; {remedy}")
    return parse(data, str(path), site_rule_ids)


def parse(data: bytes, name: str = "policy.yaml", site_rule_ids: tuple[str, ...] | None = None) -> Policy:
    try:
        return loading.read(data, vocabulary(site_rule_ids))
    except yaml_nodes.YamlError as error:
        raise PolicyError(f"{name}:{error.line}: {error.cause}") from None

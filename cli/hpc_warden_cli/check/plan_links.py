"""Follows a plan's `configuration` from a value that is not known yet to the resources that it names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

_INDEX = r'(?:\[(?:[0-9]+|"(?:[^"\\]|\\.)*")\])'
_MODULE = re.compile(rf"module\.([\w-]+){_INDEX}?")
_RESOURCE = re.compile(rf"([\w-]+\.[\w-]+)({_INDEX})?")


class Configuration:
    """`module` is the address of a module's instance, and empty for the root."""

    def __init__(self, raw: Any, addresses: Iterable[tuple[str, str]]) -> None:
        """`addresses` has each resource instance's module and its whole address."""
        self._root = _at(raw, "root_module")
        self._providers = _at(raw, "provider_config")
        self._instances: dict[tuple[str, str], list[str]] = defaultdict(list)
        self._resources: dict[str, dict[str, Any]] = {}
        self._named: dict[tuple[str, int], list[str] | None] = {}
        for module, address in addresses:
            if found := _RESOURCE.fullmatch(address.removeprefix(f"{module}.")):
                # With its index, and without.
                for name in {found[0], found[1]}:
                    self._instances[module, name].append(address)

    def _module(self, module: str) -> dict[str, Any]:
        found = self._root
        for name in _MODULE.findall(module):
            found = _at(found, "module_calls", name, "module")
        return found

    def expressions(self, resource: dict[str, Any]) -> dict[str, Any]:
        return _at(resource, "expressions")

    def resource(self, module: str, name: str) -> dict[str, Any]:
        """By its type and name. Empty if the plan does not have it."""
        if module not in self._resources:
            listed = _list_at(self._module(module), "resources", dict)
            self._resources[module] = {str(each.get("address")): each for each in listed}
        return _at(self._resources[module], name)

    def is_sensitive(self, variable: str) -> bool | None:
        """None if the plan does not have the variable's declaration."""
        if variable not in _at(self._root, "variables"):
            return None
        return bool(_at(self._root, "variables", variable).get("sensitive"))

    def _provider(self, resource: dict[str, Any]) -> dict[str, Any]:
        return _at(self._providers, str(resource.get("provider_config_key")), "expressions")

    def region(self, resource: dict[str, Any]) -> str:
        """That of its provider, if it is a constant."""
        return str(_at(self._provider(resource), "region").get("constant_value") or "")

    def default_tags(self, resource: dict[str, Any]) -> dict[str, Any] | None:
        """Those of its provider. None unless they are constants."""
        provider = self._provider(resource)
        blocks = _list_at(provider, "default_tags", dict)
        if not blocks or "tags" not in blocks[0]:
            return {} if provider else None
        tags = _at(blocks[0], "tags")
        return _at(tags, "constant_value") if "constant_value" in tags else None

    def named_by(self, module: str, expression: Any) -> list[str] | None:
        """The resource instances, in the order written. None if it may depend on anything else."""
        if not _at(expression):
            return None
        if (key := (module, id(expression))) not in self._named:
            # Set first, so that an expression that leads back to itself ends here.
            self._named[key] = None
            self._named[key] = self._resolve(module, expression)
        return self._named[key]

    def _resolve(self, module: str, expression: dict[str, Any]) -> list[str] | None:
        references = references_in(expression)
        found: list[str] = []
        for position, reference in enumerate(references):
            # Each reference is followed by the same with less and less of its end.
            if position and references[position - 1].startswith((f"{reference}.", f"{reference}[")):
                continue
            named = self._follow(module, reference)
            if not named:
                return None
            found += named
        return list(dict.fromkeys(found)) or None

    def _follow(self, module: str, reference: str) -> list[str] | None:
        if reference.startswith("var."):
            calls = list(_MODULE.finditer(module))
            if not calls or not re.fullmatch(r"var\.[\w-]+", reference):
                return None
            parent = module[: calls[-1].start()].removesuffix(".")
            given = _at(self._module(parent), "module_calls", calls[-1][1], "expressions", reference[4:])
            return self.named_by(parent, given)
        if call := _MODULE.match(reference):
            inner, output = f"{module}.{call[0]}".lstrip("."), reference[call.end() + 1 :]
            return self.named_by(inner, _at(self._module(inner), "outputs", output, "expression"))
        resource = _RESOURCE.match(reference)
        return self._instances.get((module, resource[0])) if resource else None


def references_in(expression: Any) -> list[str]:
    return _list_at(expression, "references", str)


def by_order(orders: list[str], blocks: list[Any]) -> list[Any]:
    """The block that was written for each of these values of `order`, by which a provider may sort them."""
    written = {str(_at(block, "order").get("constant_value")): block for block in blocks}
    matched = [written.get(order) for order in orders]
    return matched if all(matched) else blocks


def _list_at(section: Any, key: str, kind: type) -> list[Any]:
    found = _at(section).get(key)
    return [item for item in found if isinstance(item, kind)] if isinstance(found, list) else []


def _at(section: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        section = section.get(key) if isinstance(section, dict) else None
    return section if isinstance(section, dict) else {}

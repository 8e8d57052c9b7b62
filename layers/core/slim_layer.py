"""Makes a built layer quick: botocore keeps only the declared operations and reply members, and all is precompiled.

usage: slim_layer.py LAYER PYTHON_VERSION
"""

import compileall
import gzip
import json
import pkgutil
import re
import shutil
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from py_compile import PycInvalidationMode
from typing import Any

from msgspec import inspect

from hpc_warden.aws.operations import Listing, Operation

Declaration = Operation[Any] | Listing[Any]
Shapes = dict[str, Any]

_IPV6_PATTERN = """
class _Ipv6Pattern:
    def __init__(self, pattern): self._pattern = pattern
    def __getattr__(self, name): return getattr(re.compile(self._pattern), name)
    def match(self, host): return re.match(self._pattern, host) if ":" in host else None
"""
_WITH_IPV6_PATTERN = {r"^import re\n": rf"\g<0>{_IPV6_PATTERN}"}

# Work that the libraries do at each cold start, for features that no function uses. By file: a pattern that must match
# once, and what takes its place.
_EDITS = {
    # We make clients, never resources, and put and get objects whole.
    "boto3/session.py": {
        r"^from \.resources\.factory import .*\n": "",
        r"^ +self\.resource_factory = ResourceFactory\(\n.*\n.*\)\n": "",
        r"^ +self\._register_default_handlers\(\)\n": "",
    },
    "boto3/compat.py": {r"^from s3transfer.*\n": "", r"^TRANSFER_CONFIG_SUPPORTS_CRT = .*\n": ""},
    # The models have lost their documentation, so a method's help would be empty.
    "botocore/docs/__init__.py": {r"^from botocore\.docs\.service import .*\n": ""},
    "botocore/docs/docstring.py": {
        r"^(from botocore\.docs\..*\n)+": "",
        r"^( +)def _create_docstring\(self\):\n": r"\g<0>\1    return ''\n",
    },
    # It raises and catches an error for each old name of a service, for each event's name.
    "botocore/hooks.py": {
        r"^( +)for old_part, new_part in self\._event_aliases\.items\(\):\n": (
            r"\g<0>\1    if old_part not in event_name: continue\n"
        )
    },
    # These patterns are slow to compile, and can match only a host that has a colon.
    "botocore/compat.py": _WITH_IPV6_PATTERN | {r"(?<=^IPV6_ADDRZ_RE = )re\.compile": "_Ipv6Pattern"},
    "urllib3/util/url.py": _WITH_IPV6_PATTERN
    | {rf"(?<=^_{name}_RE = )re\.compile": "_Ipv6Pattern" for name in ("IPV6", "IPV6_ADDRZ", "BRACELESS_IPV6_ADDRZ")},
    # A function has no config file.
    "botocore/configloader.py": {
        r"^import configparser\n": "",
        r"^( +)cp = configparser\.": r"\1import configparser\n\g<0>",
    },
    # Windows' registry, dateutil's named time zones, HTTP/2 and X-Ray.
    "dateutil/tz/tz.py": {
        r"from \.win import tzwin, tzwinlocal": "raise ImportError",
        r"^from \.\. import _tzdata_impl\n": "",
        r"^( +)with _tzdata_impl\.": r"\1from .. import _tzdata_impl\n\g<0>",
        r"^( +)valid_zones = set\(_tzdata_impl\.": r"\1from .. import _tzdata_impl\n\g<0>",
    },
    "urllib3/http2/__init__.py": {r"^from importlib\.metadata import version\n": ""},
    "aws_lambda_powertools/__init__.py": {r"^from aws_lambda_powertools\.tracing import Tracer\n": ""},
    # The same characters, listed and not negated, which is far quicker to compile.
    "yaml/reader.py": {
        r"(?<=NON_PRINTABLE = ).*": (
            r"re.compile('[\\0-\\x08\\v\\f\\x0e-\\x1f\\x7f-\\x84\\x86-\\x9f\\ud800-\\udfff\\ufffe\\uffff]')"
        )
    },
}
_UNUSED = "boto3/data", "s3transfer"


def declarations(package: str = "hpc_warden") -> list[Declaration]:
    """Every operation that a module of the package declares."""
    names = [module.name for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}.")]
    members = [member for name in names for member in vars(import_module(name)).values()]
    return list(dict.fromkeys(member for member in members if isinstance(member, Operation | Listing)))


def prune_botocore(data: Path) -> None:
    called = defaultdict(list)
    for declaration in declarations():
        called[declaration.service].append(declaration)
    prefixes = {_prune_service(data / service, declared) for service, declared in called.items()}
    for directory in data.iterdir():
        if directory.is_dir() and directory.name not in called:
            shutil.rmtree(directory)
    endpoints = _take(data, "endpoints")
    for partition in endpoints["partitions"]:
        partition["services"] = {name: hosts for name, hosts in partition["services"].items() if name in prefixes}
    _put(data, "endpoints", endpoints)


def _prune_service(directory: Path, declared: list[Declaration]) -> str:
    """Returns the name under which the endpoint data lists the service."""
    *superseded, current = sorted(directory.iterdir())
    for version in superseded:
        shutil.rmtree(version)
    for unused in (*current.glob("examples-*"), *current.glob("waiters-*")):
        unused.unlink()
    model = _take(current, "service-2")
    model["operations"] = {each.name: model["operations"][each.name] for each in declared}
    _drop_unread_members(model, declared)
    model["shapes"] = _shapes_used(model["operations"], model["shapes"])
    _put(current, "service-2", model)
    _put(current, "endpoint-rule-set-1", _take(current, "endpoint-rule-set-1"))
    return str(model["metadata"]["endpointPrefix"])


def _drop_unread_members(model: dict[str, Any], declared: list[Declaration]) -> None:
    """Parsing instances is most of a large pass. Requests and errors keep every member."""
    shapes, operations = model["shapes"], model["operations"]
    # So does the top of each reply, where botocore looks for paging tokens, checksums and the payload.
    tops = {operation["output"]["shape"] for operation in operations.values() if "output" in operation}
    whole = {*_shapes_used([[each.get("input"), each.get("errors")] for each in operations.values()], shapes), *tops}
    used: dict[str, set[str]] = defaultdict(set)

    def note(kind: inspect.Type, reference: dict[str, Any]) -> None:
        shape = shapes[reference["shape"]]
        if isinstance(kind, inspect.UnionType):
            for choice in kind.types:
                note(choice, reference)
        elif isinstance(kind, inspect.StructType):
            for field in kind.fields:
                used[reference["shape"]].add(field.encode_name)
                note(field.type, shape["members"][field.encode_name])
        elif isinstance(kind, inspect.VarTupleType):
            note(kind.item_type, shape["member"])
        elif not isinstance(kind, inspect.NoneType):
            whole.update(_shapes_used(reference, shapes))

    for each in declared:
        output = operations[each.name].get("output")
        if isinstance(each, Listing):
            items = shapes[shapes[output["shape"]]["members"][each.key]["shape"]]
            note(inspect.type_info(each.item), items["member"])
        elif output:
            note(inspect.type_info(each.reply), output)
    for name, shape in shapes.items():
        if "members" in shape and name not in whole:
            shape["members"] = {key: member for key, member in shape["members"].items() if key in used[name]}


def _shapes_used(roots: Any, shapes: dict[str, Any]) -> dict[str, Any]:
    used, pending = {}, list(_shapes_named(roots))
    while pending:
        if (name := pending.pop()) not in used:
            used[name] = shapes[name]
            pending.extend(_shapes_named(shapes[name]))
    return used


def _shapes_named(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("shape"), str):
            yield node["shape"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _shapes_named(child)


def _take(directory: Path, name: str) -> Any:
    """Removes a data file, which botocore may ship compressed, and returns its content less the documentation."""
    (path,) = directory.glob(f"{name}.json*")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    path.unlink()
    return json.loads(content, object_hook=_undocumented)


def _undocumented(node: dict[str, Any]) -> dict[str, Any]:
    # Emptied and not removed, since botocore requires the key in places. A member may have this name too.
    if isinstance(node.get("documentation"), str):
        node["documentation"] = ""
    return node


def _put(directory: Path, name: str, content: Any) -> None:
    (directory / f"{name}.json").write_text(json.dumps(content, separators=(",", ":")))


def edit_libraries(layer: Path) -> None:
    for name, edits in _EDITS.items():
        source = (layer / name).read_text()
        for old, new in edits.items():
            source, count = re.subn(old, new, source, flags=re.MULTILINE)
            if count != 1:
                sys.exit(f"{name} has changed: see whether it still needs the edit of {old!r} in slim_layer.py.")
        (layer / name).write_text(source)
    for name in _UNUSED:
        shutil.rmtree(layer / name)


def main(layer: Path, python_version: str) -> None:
    for leftover in [*layer.rglob("__pycache__"), *layer.glob("bin")]:
        shutil.rmtree(leftover)
    prune_botocore(layer / "botocore/data")
    edit_libraries(layer)
    if sysconfig.get_python_version() != python_version:
        print(f"No Python {python_version} here, so the layer has no bytecode and starts more slowly.", file=sys.stderr)
        return
    # SAM dates every zipped file 1980, which would invalidate bytecode that is checked by time.
    mode = PycInvalidationMode.UNCHECKED_HASH
    if not compileall.compile_dir(layer, quiet=1, stripdir=layer, prependdir="/opt/python", invalidation_mode=mode):
        sys.exit("The layer does not compile.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

"""Reads a plan from `terraform show -json`. What it marks as sensitive is taken as unknown, and never kept."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct, structs

from hpc_warden import yaml_nodes
from hpc_warden_cli.check import configs
from hpc_warden_cli.check.destruction import HOLDERS
from hpc_warden_cli.check.plan_links import Configuration, by_order, references_in
from hpc_warden_cli.check.plan_secrets import Secrets
from hpc_warden_cli.check.values import AFTER_APPLY, SENSITIVE, CannotJudge, Declared, Document, Loss, Value

_TYPES = {
    "awscc_pcs_cluster": "AWS::PCS::Cluster",
    "awscc_pcs_compute_node_group": "AWS::PCS::ComputeNodeGroup",
    "awscc_pcs_queue": "AWS::PCS::Queue",
    "awscc_sagemaker_cluster": "AWS::SageMaker::Cluster",
    "aws-parallelcluster_cluster": configs.CLUSTER,
    "aws_launch_template": "AWS::EC2::LaunchTemplate",
    "awscc_ec2_launch_template": "AWS::EC2::LaunchTemplate",
    **{f"{provider}_batch_compute_environment": "AWS::Batch::ComputeEnvironment" for provider in ("aws", "awscc")},
    **{f"{provider}_batch_job_queue": "AWS::Batch::JobQueue" for provider in ("aws", "awscc")},
    **{f"{provider}_batch_job_definition": "AWS::Batch::JobDefinition" for provider in ("aws", "awscc")},
}
_STACKS = ("aws_cloudformation_stack", "awscc_cloudformation_stack")
_IDS = ("id", "arn", "cluster_id", "compute_node_group_id", "compute_environment_arn", "launch_template_id")
_NAMES = ("name", "cluster_name", "compute_environment_name", "job_queue_name")
_NULL = Raw(b"null")


class _Change(Struct):
    actions: list[str] = []
    before: Raw = _NULL
    after: Raw = _NULL
    after_unknown: Raw = _NULL
    before_sensitive: Raw = _NULL
    after_sensitive: Raw = _NULL
    replace_paths: list[list[str | int]] = []


class _Resource(Struct):
    address: str
    type: str
    name: str
    change: _Change
    mode: str = "managed"
    module_address: str = ""
    deposed: str = ""
    action_reason: str = ""


class _Variable(Struct):
    value: Any = None


class _Kind(Struct):
    format_version: Raw = _NULL
    planned_values: Raw = _NULL
    resource_changes: Raw = _NULL


class _Plan(Struct):
    format_version: str
    resource_changes: list[_Resource] = []
    variables: dict[str, _Variable] = {}
    configuration: Raw = _NULL
    errored: bool = False
    complete: bool = True


def read(text: str) -> Document | None:
    """None if it is no output of Terraform's."""
    try:
        kind = msgspec.json.decode(text, type=_Kind)
    except (msgspec.DecodeError, RecursionError) as error:
        _refuse_if_terraforms(text, error)
        return None
    if kind.format_version == _NULL:
        return None
    if kind.planned_values == kind.resource_changes == _NULL:
        raise CannotJudge("it is Terraform's state, not a plan; give `terraform show -json` a saved plan")
    try:
        return _Reader(msgspec.json.decode(text, type=_Plan)).document()
    except msgspec.DecodeError as error:
        # It names the member and the types, and quotes no value.
        raise CannotJudge(f"it is not a plan as Terraform writes one ({error})") from None
    except RecursionError:
        raise CannotJudge(
            f"a resource in it is nested deeper than the limit of {yaml_nodes.MAX_DEPTH} levels"
        ) from None


def _refuse_if_terraforms(text: str, error: Exception) -> None:
    start = text[:2000]
    if '"@level"' in start:
        raise CannotJudge(
            "it is the log of `terraform plan -json`; save the plan with -out, and use `terraform show -json`"
        )
    if '"format_version"' in start:
        raise CannotJudge(
            "it is nested too deeply" if isinstance(error, RecursionError) else f"it is a damaged plan: {error}"
        )


class _Reader:
    def __init__(self, plan: _Plan) -> None:
        if not plan.format_version.startswith(("0.", "1.")):
            raise CannotJudge("its format_version is not one that this release knows")
        if plan.errored:
            raise CannotJudge("Terraform could not finish this plan")
        self._plan = plan
        self._changes = [each for each in plan.resource_changes if each.mode != "data"]
        self._staying = [each for each in self._changes if each.change.after != _NULL and not each.deposed]
        raw = msgspec.json.decode(plan.configuration)
        self._configuration = Configuration(raw, ((each.module_address, each.address) for each in self._staying))
        marks = {name: self._configuration.is_sensitive(name) for name in plan.variables}
        sensitive = [each.value for name, each in plan.variables.items() if marks[name]]
        undeclared = [each.value for name, each in plan.variables.items() if marks[name] is None]
        names = [name for each in self._changes if each.type in HOLDERS for name in _sensitive_names(each.change)]
        self._secrets = Secrets([*sensitive, *names])
        self._possible_secrets = Secrets([*sensitive, *undeclared])

    def document(self) -> Document:
        stacks = [each for each in self._changes if each.type in _STACKS]
        lost = [each for each in self._changes if each.type in HOLDERS and "delete" in each.change.actions]
        return Document(
            kind="Terraform plan",
            resources=[self._declared(each) for each in self._staying if each.type in _TYPES],
            losses=[self._loss(each) for each in lost],
            hidden=[Declared(type=each.type, address=each.address, line=None, properties=Value()) for each in stacks],
            is_partial=not self._plan.complete,
        )

    def _loss(self, resource: _Resource) -> Loss:
        change = resource.change
        values = _without_blanks(msgspec.json.decode(change.before))
        before = self._value(values, None, msgspec.json.decode(change.before_sensitive))
        # Only its first steps are sure to be attributes, and no one's keys.
        paths = (".".join([step for step in path if isinstance(step, str)][:2]) for path in change.replace_paths)
        return Loss(
            address=resource.address,
            type=resource.type,
            before=before,
            is_replaced="create" in change.actions,
            because_of=[path for path in dict.fromkeys(paths) if not self._secrets.are_in(path)],
            reason="deposed" if resource.deposed else resource.action_reason,
        )

    def _declared(self, resource: _Resource) -> Declared:
        change, module = resource.change, resource.module_address
        written = self._configuration.resource(module, f"{resource.type}.{resource.name}")
        expressions = self._configuration.expressions(written)
        marks = (msgspec.json.decode(each) for each in (change.after_unknown, change.after_sensitive))
        after = self._value(_without_blanks(msgspec.json.decode(change.after)), *marks)
        parts = {key: self._linked(value, module, expressions.get(key)) for key, value in after.pairs.items()}
        if written and resource.type.startswith("awscc_"):
            # That provider calls unknown whatever the code leaves unset.
            parts = {key: value for key, value in parts.items() if key in expressions or value.unknown != AFTER_APPLY}
        parts |= self._tags(after, self._configuration.default_tags(written)) | _embedded(after)
        # On a node group or a queue, `cluster_id` is another resource's.
        own_ids = [key for key in _IDS if key != "cluster_id" or resource.type.endswith("_cluster")]
        return Declared(
            type=_TYPES[resource.type],
            address=resource.address,
            line=None,
            properties=Value(parts, unknown=after.unknown),
            region=after["region"].text or self._configuration.region(written),
            ids=tuple(after[key].text for key in own_ids if after[key].text),
            version=after["version"] or Value(unknown="the ParallelCluster API that the provider calls"),
        )

    def _value(self, raw: Any, unknown: Any, sensitive: Any, depth: int = 0) -> Value:
        """`unknown` and `sensitive` have the value's shape, with true where it is so."""
        if depth > yaml_nodes.MAX_DEPTH:
            raise RecursionError
        if sensitive is True or (isinstance(raw, str) and self._secrets.are_in(raw)):
            return Value(unknown=SENSITIVE)
        if unknown is True:
            return Value(unknown=AFTER_APPLY)
        if isinstance(raw, list):
            places = range(len(raw))
            return Value([self._value(raw[n], _part(unknown, n), _part(sensitive, n), depth + 1) for n in places])
        if not isinstance(raw, dict):
            return Value(raw if raw is None or isinstance(raw, str) else json.dumps(raw))
        keys = dict.fromkeys([*raw, *(unknown if isinstance(unknown, dict) else ())])
        shown = [key for key in keys if not self._secrets.are_in(key)]
        parts = {key: self._value(raw.get(key), _part(unknown, key), _part(sensitive, key), depth + 1) for key in shown}
        return Value(parts, unknown=SENSITIVE if len(shown) < len(keys) else "")

    def _linked(self, value: Value, module: str, expression: Any) -> Value:
        """Gives each unknown id the resource that it will be, where the code leaves no doubt of that."""
        if isinstance(expression, list) and isinstance(value.raw, list) and len(expression) == len(value.raw):
            blocks = zip(by_order([block["order"].text for block in value.raw], expression), value.raw, strict=True)
            return Value([self._linked_block(block, module, written) for written, block in blocks])
        unknown = [part for part in value.walk() if part.unknown == AFTER_APPLY]
        named = self._configuration.named_by(module, expression) if unknown else None
        # One expression for a whole list does not say which goes where, so only a set or one item can be linked.
        is_ordered = len(unknown) > 1 and any(item["order"] for item in value.items)
        if named is not None and len(named) == len(unknown) and not is_ordered:
            return _with_links(value, list(reversed(named)))
        if value.unknown == AFTER_APPLY and (references := references_in(expression)):
            # Naming the reference also tells this apart from an attribute that the code leaves to the provider.
            return Value(unknown=f"{references[0]}, which is known only after apply")
        return value

    def _linked_block(self, block: Value, module: str, written: Any) -> Value:
        written = written if isinstance(written, dict) else {}
        parts = {key: self._linked(part, module, written.get(key)) for key, part in block.pairs.items()}
        return structs.replace(block, raw=parts) if parts else block

    def _tags(self, after: Value, constant_defaults: dict[str, Any] | None) -> dict[str, Value]:
        """With the provider's defaults. One unknown value makes all of `tags_all` unknown, but not of `tags`."""
        everything, own = after["tags_all"], after["tags"]
        if not everything or own.unknown:
            return {}
        if everything.unknown:
            defaults = self._value(constant_defaults, None, None).pairs
            more = "the provider's default_tags" if constant_defaults is None else ""
            return {"tags": Value(defaults | own.pairs, unknown=more)}
        defaults = dict(everything.pairs)
        if constant_defaults is None:
            # They may come from variables, and have lost their marks.
            for key, value in defaults.items():
                if self._possible_secrets.may_be_in(value.text):
                    defaults[key] = Value(unknown=SENSITIVE)
        return {"tags": Value(defaults | {key: value for key, value in own.pairs.items() if value})}


def _sensitive_names(change: _Change) -> Iterator[Any]:
    """Names that are marked sensitive. Ids and ARNs contain them, and Terraform does not mark those."""
    for raw_values, raw_marks in ((change.before, change.before_sensitive), (change.after, change.after_sensitive)):
        values, marks = msgspec.json.decode(raw_values), msgspec.json.decode(raw_marks)
        yield from (_part(values, key) for key in _NAMES if _part(marks, key) is True)


def _without_blanks(raw: Any) -> Any:
    """Once a resource exists, the aws provider gives an empty text for what is not set. A blank tag is set."""
    if isinstance(raw, dict):
        return {key: part if key in ("tags", "tags_all") else _without_blanks(part) for key, part in raw.items()}
    if isinstance(raw, list):
        return [_without_blanks(part) for part in raw]
    return None if raw == "" else raw


def _part(marks: Any, key: str | int) -> Any:
    if isinstance(marks, dict):
        return marks.get(key)
    return marks[key] if isinstance(marks, list) and isinstance(key, int) and key < len(marks) else None


def _with_links(value: Value, addresses: list[str]) -> Value:
    """Links each value that is known only after apply to the next address, popped from the end of the list."""
    if value.unknown == AFTER_APPLY:
        return structs.replace(value, link=addresses.pop())
    if isinstance(value.raw, list):
        return Value([_with_links(item, addresses) for item in value.raw])
    parts = {key: _with_links(part, addresses) for key, part in value.pairs.items()}
    return structs.replace(value, raw=parts) if parts else value


def _embedded(after: Value) -> dict[str, Value]:
    """Attributes that hold a whole document as text."""
    found = {}
    for key in ("cluster_configuration", "node_properties"):
        if text := after[key].text:
            try:
                root = yaml_nodes.compose(text.encode())
                found[key] = configs.value_of(root, None, numbered=False) if root else Value()
            except yaml_nodes.YamlError as error:
                found[key] = Value(unknown=f"text that cannot be read past its line {error.line}")
    return found

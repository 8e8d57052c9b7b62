"""`bundle`: writes a SAM project from the installed package, laid out as the checkout is."""

import os
import shlex
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import msgspec

import hpc_warden
from hpc_warden import policy_file
from hpc_warden.site import folder
from hpc_warden.text import counted, listed, printable
from hpc_warden_cli import local_setup, output
from hpc_warden_cli.options import Options, Stop
from hpc_warden_cli.terminal import say

# These are in the wheel too: see `force-include` in pyproject.toml.
_PROJECT_FILES = (
    *("template.yaml", "samconfig.toml", "stacks/spoke.yaml", "stacks/slurm-probe.yaml"),
    *("layers/core/Makefile", "layers/core/requirements.txt", "layers/core/slim_layer.py"),
    *("scripts/tools.mk", "scripts/find-python.sh"),
)
_HANDLERS = "tagger", "intake", "sweep", "reconciler", "notifier", "compliance", "slurm_probe"
_MANIFEST = ".hpc-warden-bundle.json"
# `sam deploy --guided` saves its answers in the first.
_YOURS_TO_EDIT = "samconfig.toml", ".gitignore"
_POLICY, _RULES, _SETTINGS = "policy.yaml", "rules", "bundle.mk"

Files = dict[str, bytes]


def run_bundle(options: Options, destination: Path) -> None:
    local = local_setup.load(options, strict=True)
    _check_place(destination, options.rules)
    if local.rules is None:
        _check_needs_no_rules(local_setup.policy_path(options))
    originals = _originals(options, destination)
    files = _project() | _site_files(options, originals)
    earlier = _manifest(destination)
    # A copy that has become the original is no longer ours to replace or remove.
    earlier = {name: digest for name, digest in earlier.items() if name.partition("/")[0] not in originals}
    theirs = _written_by_others(destination, files, earlier)
    if in_the_way := [name for name in theirs if name in files and name not in _YOURS_TO_EDIT]:
        raise Stop(
            printable(f"nothing was written, since that would lose what is in {listed(in_the_way)} of {destination}")
            + "; move that away, or choose another folder"
        )
    # A policy or rule that was there before any bundle stays its owner's, even if it is the same as ours.
    theirs += [name for name in files if _is_the_sites(name) and name not in earlier and (destination / name).exists()]
    had_rules = earlier.get(_SETTINGS) == _digest(_settings(with_rules=True))
    try:
        _write(destination, {name: data for name, data in files.items() if name not in theirs}, earlier, theirs)
    except OSError as error:
        raise Stop(printable(f"cannot write {error.filename}: {error.strerror}")) from None
    _say_what_is_next(destination, local, left_out_rules=had_rules and not local.rules)


def _check_place(destination: Path, rules: Path | None) -> None:
    if destination.resolve() == _project_root():
        raise Stop("this is hpc-warden's own checkout, which `make deploy` ships as it is; choose another folder")
    if rules and destination.resolve().is_relative_to(rules.resolve()):
        raise Stop(printable(f"{destination} is inside {rules}; keep the rules in a folder of their own"))


def _check_needs_no_rules(policy: Path) -> None:
    """As the build will."""
    try:
        policy_file.load(policy, site_rule_ids=())
    except policy_file.PolicyError as error:
        raise Stop(printable(str(error))) from None


def _project_root() -> Path:
    package = Path(hpc_warden.__file__).resolve().parent
    is_checkout = package.with_name("slim_layer.py").exists()
    return package.parents[2] if is_checkout else package.with_name("hpc_warden_project")


def _project() -> Files:
    root, package = _project_root(), Path(hpc_warden.__file__).parent
    files = {name: (root / name).read_bytes() for name in _PROJECT_FILES}
    files |= {f"layers/core/hpc_warden/{name}": data for name, data in folder.contents(package).items()}
    for handler in _HANDLERS:
        # In a wheel, each is a top-level module.
        module = find_spec(f"hpc_warden_{handler}")
        assert module and module.origin
        files[f"functions/{handler}/hpc_warden_{handler}.py"] = Path(module.origin).read_bytes()
    return files | {".gitignore": b".aws-sam/\n.tools/\n"}


def _originals(options: Options, destination: Path) -> set[str]:
    """What is already where the build looks for it, as when the bundle is written beside the policy."""
    given = {_POLICY: local_setup.policy_path(options), _RULES: options.rules}
    return {name for name, path in given.items() if path and path.resolve() == (destination / name).resolve()}


def _is_the_sites(name: str) -> bool:
    return name.partition("/")[0] in (_POLICY, _RULES)


def _settings(*, with_rules: bool) -> bytes:
    """For the layer's Makefile."""
    return f"# Written by `hpc-warden bundle`.\nPOLICY := {_POLICY}\nRULES := {_RULES if with_rules else ''}\n".encode()


def _site_files(options: Options, originals: set[str]) -> Files:
    files = {_SETTINGS: _settings(with_rules=bool(options.rules))}
    if _POLICY not in originals:
        files[_POLICY] = local_setup.policy_path(options).read_bytes()
    if options.rules and _RULES not in originals:
        files |= {f"{_RULES}/{name}": data for name, data in folder.contents(options.rules).items()}
    return files


def _digest(data: bytes) -> str:
    return folder.digest_of({"": data})


def _manifest(destination: Path) -> dict[str, str]:
    """The files that an earlier run wrote, with their digests."""
    path = destination / _MANIFEST
    try:
        found = msgspec.json.decode(path.read_bytes(), type=dict[str, str]) if path.exists() else {}
    except (OSError, msgspec.DecodeError) as error:
        raise Stop(printable(f"cannot read {path} ({error}); choose another folder")) from None
    inside = destination.resolve()
    return {name: digest for name, digest in found.items() if (destination / name).resolve().is_relative_to(inside)}


def _written_by_others(destination: Path, files: Files, earlier: dict[str, str]) -> list[str]:
    def is_ours(name: str, path: Path) -> bool:
        ours = {earlier.get(name), _digest(files[name]) if name in files else None}
        return path.is_file() and _digest(path.read_bytes()) in ours

    paths = {name: destination / name for name in sorted({*files, *earlier})}
    if strays := list(_stray_rules(destination, files, earlier)):
        raise Stop(printable(f"{destination / strays[0]} would be shipped with the rules; move it away"))
    return [name for name, path in paths.items() if os.path.lexists(path) and not is_ours(name, path)]


def _stray_rules(destination: Path, files: Files, earlier: dict[str, str]) -> Iterator[str]:
    if any(name.startswith(f"{_RULES}/") for name in files) and (destination / _RULES).is_dir():
        for name, data in folder.contents(destination / _RULES).items():
            if (path := f"{_RULES}/{name}") not in files and earlier.get(path) != _digest(data):
                yield path


def _write(destination: Path, files: Files, earlier: dict[str, str], theirs: list[str]) -> None:
    for name, data in files.items():
        path = destination / name
        path.parent.mkdir(parents=True, exist_ok=True)
        output.replace_file(path, data)
    for name in earlier.keys() - files.keys() - set(theirs):
        (destination / name).unlink(missing_ok=True)
    manifest = msgspec.json.encode({name: _digest(data) for name, data in sorted(files.items())})
    output.replace_file(destination / _MANIFEST, msgspec.json.format(manifest) + b"\n")


def _say_what_is_next(destination: Path, local: local_setup.Local, *, left_out_rules: bool) -> None:
    setup = local.setup
    rules = f"{counted(len(setup.rule_ids), 'site rule')} ({setup.rules})" if setup.rules else "no site rules"
    data = [name for name in folder.contents(local.rules.folder) if not name.endswith(".py")] if local.rules else []
    there = "" if destination.resolve() == Path.cwd().resolve() else f"cd {shlex.quote(str(destination))} && "
    say(
        f"Wrote {destination}: hpc-warden {setup.version}, policy {setup.policy}, {rules}.",
        f"These files are shipped with the rules: {listed(data, 20)}." if data else "",
        "It had rules, and now ships none. Pass --rules to keep them." if left_out_rules else "",
        f"To deploy it, run `{there}sam build && sam deploy`",
    )

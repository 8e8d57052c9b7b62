"""The process that runs a site's rules: `python -m hpc_warden.site.worker FOLDER FILE...`.

It keeps a rule's mistakes from reaching AWS or the disk. It is no sandbox against code that means harm.
"""

import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from hpc_warden.model.findings import Rule
from hpc_warden.site import declaring
from hpc_warden.site.declaring import Function, Problem
from hpc_warden.site.folder import nested_rule_files
from hpc_warden.site.views import Cluster, NotKnown, View, views_of
from hpc_warden.site.wire import Catalogue, Loading, Reply, Reported, Request

MOST_PROBLEMS = 100_000
_LONGEST_TEXT = 5000
# Half of the reconciler's memory, which this process shares.
_MOST_BYTES = 384 * 2**20

# By the audit events that Python raises for them.
_REFUSED = {
    "use the network": ("socket.connect", "socket.bind", "socket.send", "socket.getaddrinfo", "socket.gethostby"),
    "start or stop a process": ("subprocess.", "os.system", "os.exec", "os.fork", "os.spawn", "os.posix_", "os.kill"),
    "change a file": (
        *("os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.truncate", "os.chmod", "os.chown", "os.utime"),
        *("os.link", "os.symlink", "sqlite3.connect"),
    ),
}
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def _refuse_changes(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and arguments[2] & _WRITING and arguments[0] != os.devnull:
        raise PermissionError("a rule only reports, so it cannot change a file")
    for deed, events in _REFUSED.items():
        if event.startswith(events):
            raise PermissionError(f"a rule only reports, so it cannot {deed}")


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))


def _explain(error: BaseException, folder: Path) -> str:
    """With the last line of the site's own code that it passed through."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    words = str(error)
    if isinstance(error, SyntaxError):
        places, words = [*places, (error.filename or "", error.lineno)], error.msg
    own = [(Path(file), line) for file, line in places if Path(file).is_relative_to(folder)]
    where = f"{own[-1][0].relative_to(folder).as_posix()}:{own[-1][1]}: " if own else ""
    return _sendable(where + ": ".join(filter(None, (type(error).__name__, words))))


def _sendable(text: str) -> str:
    return text[:_LONGEST_TEXT].encode(errors="replace").decode()


def _declared_by(file: Path) -> list[tuple[Rule, Function]]:
    # Under a name of its own, since a file of rules may well be called queue.py.
    spec = spec_from_file_location(f"site_rule_{file.stem}", file)
    assert spec and spec.loader
    declaring.declared.clear()
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return declaring.declared


def _origin(function: Function) -> object:
    """The same for a file that is loaded and also imported by another."""
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else function


def _load(folder: Path, files: list[str], send: Callable[[Loading], None]) -> tuple[dict[str, Function], Catalogue]:
    functions: dict[str, Function] = {}
    catalogue = Catalogue()
    for file in files:
        send(Loading(file))
        try:
            found = _declared_by(folder / file)
        except BaseException as error:
            catalogue.broken[file] = _explain(error, folder)
            continue
        times = Counter(rule.id for rule, _ in found)
        for rule, function in found:
            if rule.id not in functions:
                functions[rule.id] = function
                catalogue.rules.append(rule)
            elif times[rule.id] > 1 or _origin(function) != _origin(functions[rule.id]):
                catalogue.broken[file] = f"{file} declares {rule.id}, a name that another rule has"
    imported = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    for path in nested_rule_files(folder):
        if str(path) not in imported:
            reason = "it is in a subfolder; move it up, or import it from a file that is not"
            catalogue.broken[path.relative_to(folder).as_posix()] = reason
    return functions, catalogue


def _run(function: Function, views: list[View], doubts: list[str], folder: Path) -> Reply:
    cluster, positions = views[0], {view: position for position, view in enumerate(views)}
    assert isinstance(cluster, Cluster)
    problems: list[Reported] = []
    doubts.clear()
    try:
        found = function(cluster)
        for problem in [found] if isinstance(found, Problem) else () if found is None else found:
            if not isinstance(problem, Problem):
                raise TypeError(f"a rule must yield a Problem, not {type(problem).__name__}")
            if len(problems) == MOST_PROBLEMS:
                raise OverflowError(f"it yields more than {MOST_PROBLEMS:,} problems")
            texts = _sendable(problem.summary), _sendable(problem.remedy)
            problems.append(Reported(positions[problem.resource], *texts))
    except NotKnown:
        pass
    except BaseException as error:
        return Reply(problems, error=_explain(error, folder))
    return Reply(problems, depends_on=next(iter(doubts), ""))


def _take_the_pipes() -> tuple[BinaryIO, BinaryIO]:
    """What a rule prints then goes to standard error, and it has nothing to read."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def main(folder: Path, files: list[str]) -> None:
    requests, replies = _take_the_pipes()

    def send(reply: Loading | Catalogue | Reply) -> None:
        replies.write(msgspec.json.encode(reply) + b"\n")
        replies.flush()

    sys.path.append(str(folder))
    _limit_memory()
    sys.addaudithook(_refuse_changes)
    functions, catalogue = _load(folder, files, send)
    send(catalogue)
    doubts: list[str] = []
    views: list[View] = []
    for line in requests:
        request = msgspec.json.decode(line, type=Request)
        views = views if request.parts is None else views_of(request.parts, doubts)
        function = functions.get(request.rule)
        send(_run(function, views, doubts, folder) if function else Reply(error="its file no longer loads"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])

"""What a check says beside its findings. Silence closes nothing: only these verdicts do."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from hpc_warden.model.findings import Rule
from hpc_warden.model.inventory import Use
from hpc_warden.model.resources import Resource


class Subject(Struct, frozen=True):
    """What a finding or a verdict is about."""

    name: str
    kind: str = ""
    """Empty stands for any."""

    @classmethod
    def of(cls, thing: "Named") -> "Subject":
        if isinstance(thing, Resource):
            return cls(thing.label, thing.kind)
        return cls(thing) if isinstance(thing, str) else thing

    def is_same_as(self, other: "Subject") -> bool:
        return self.name == other.name and (self.kind == other.kind or not self.kind or not other.kind)


Named = str | Resource | Subject


class Healthy:
    """The check saw this resource, and nothing is wrong with it but what the check has raised in this pass."""

    def __init__(
        self,
        resource: Named,
        *,
        rules: Iterable[Rule] = (),
        terms: Iterable[str] | None = None,
        doubts: Iterable[str] = (),
    ) -> None:
        """`rules` narrows that to some of the check's rules.

        `terms` are those that were looked at. A finding about any other closes as unchecked.
        `doubts` are nodes, jobs or terms that were not seen healthy. A finding that names one has not recovered.
        """
        self.subject = Subject.of(resource)
        self.rules = {rule.id for rule in rules}
        self.terms = None if terms is None else frozenset(terms)
        self.doubts = frozenset(doubts)


class NodesSeen(Healthy):
    """Like `Healthy`, but a node that is not `present` has not recovered.

    A finding whose nodes have all gone closes as deleted. If replacements are `awaited`, it stays while any has gone.
    """

    def __init__(
        self, resource: Named, present: Iterable[str], *, doubts: Iterable[str] = (), awaited: bool = False
    ) -> None:
        super().__init__(resource, doubts=doubts)
        self.present, self.awaited = frozenset(present), awaited


class PartlySeen(Healthy):
    """Only some of its nodes were read. A finding has recovered if all that it names are among the `well`."""

    def __init__(self, resource: Named, well: Iterable[str]) -> None:
        super().__init__(resource)
        self.well = frozenset(well)


class Superseded:
    """The resource is still unwell, in another way. Its old findings close once a new one tells of that."""

    def __init__(self, resource: Named) -> None:
        self.subject = Subject.of(resource)


class Gone:
    """It was asked for by name, and is not there. For where no listing of them all was read."""

    def __init__(self, name: str) -> None:
        self.name = name


class _Listing:
    def __init__(self, resources: Iterable[Named]) -> None:
        self._subjects: dict[str, list[Subject]] = {}
        for subject in map(Subject.of, resources):
            self._subjects.setdefault(subject.name, []).append(subject)

    def __contains__(self, subject: Subject) -> bool:
        return any(subject.is_same_as(listed) for listed in self._subjects.get(subject.name, ()))


class Existing(_Listing):
    """These are all the resources that there are. A finding on any other closes as deleted."""


class Checked(_Listing):
    """These are all the resources that the check applies to. A finding on any other closes as unchecked.

    Of this and `Existing`, the one that is yielded first decides.
    """


class Census:
    """For findings on things outside any cluster, which go by the ids of their nodes, or else by their resource's.

    It gives the use of every thing, by the `kind` that its findings have. None is a kind that was not read this time.
    """

    def __init__(self, kinds: Mapping[str, Mapping[str, Use] | None]) -> None:
        self.kinds = kinds


class Quiet:
    """Any series or event that the check has not raised again has stopped. This never closes a lasting state."""

    def __init__(self, except_on: Iterable[str] = ()) -> None:
        self.except_on = frozenset(except_on)

"""Findings grouped by their cause: one column, wrong in one way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from manyview.core.progress import log
from manyview.core.text import counted, shortened
from manyview.detect.explanation import Finding

_MOST_TOLD = 20
# These break a rule that their column keeps, so chance does not explain them as it may the others.
_RULE_NOUNS = {
    "type": "unreadable cell",
    "blank": "blank",
    "shape": "misshapen cell",
    "length": "odd length",
    "spelling": "misspelling",
    "key": "repeated key",
    "pace": "far-off value",
    "dependency": "conflict",
}
_NOUNS = _RULE_NOUNS | {
    "number": "odd value",
    "apart": "odd value",
    "together": "odd value",
    "place": "unusual area",
    "picture": "odd picture",
    "object": "odd object",
    "category": "unexpected value",
    "new": "new value",
    "view": "odd view",
    "mismatch": "mismatched view",
}


@dataclass
class Cause:
    """`count` findings of one column and kind, of which `example` is the first."""

    example: Finding
    count: int = 0

    @property
    def breaks_rule(self) -> bool:
        return self.example.kind in _RULE_NOUNS

    def __str__(self) -> str:
        return f"{self.example.name}: {counted(self.count, _NOUNS.get(self.example.kind, 'finding'))}"


def cause_key(finding: Finding) -> tuple[str, str]:
    return finding.name, _NOUNS.get(finding.kind, "")


class Causes:
    """Groups the findings of rows that come a batch at a time."""

    def __init__(self) -> None:
        self._causes: dict[tuple[str, str], Cause] = {}

    def add(self, findings: Iterable[Sequence[Finding]]) -> None:
        for finding in (finding for own in findings for finding in own):
            self._causes.setdefault(cause_key(finding), Cause(finding)).count += 1

    def in_order(self) -> list[Cause]:
        """Those that break a rule come first, and then the commonest."""
        return sorted(self._causes.values(), key=lambda cause: (not cause.breaks_rule, -cause.count))


def causes_of(findings: Iterable[Sequence[Finding]]) -> list[Cause]:
    """Group the findings of some rows."""
    (causes := Causes()).add(findings)
    return causes.in_order()


def tell_causes(findings: Iterable[Sequence[Finding]]) -> None:
    """Log a line for each cause, with an example."""
    causes = causes_of(findings)
    for cause in causes[:_MOST_TOLD]:
        log.info(f"  {cause} ({shortened(cause.example, 160)})")
    if others := causes[_MOST_TOLD:]:
        log.info(f"  and {counted(sum(cause.count for cause in others), 'more finding')}, which `findings` lists.")

"""Say where in a picture the fault is, whichever check or detector found it."""

from collections.abc import Sequence

from manyview.core.heat import Box, HeatMap
from manyview.core.views import Views
from manyview.detect.explanation import Finding

# The name of a finding in a picture, where there are no cameras to name.
IMAGE = "image"
_ROWS, _COLUMNS = ("top", "", "bottom"), ("left", "", "right")


def located(findings: Sequence[Finding], views: Views, row: int) -> Sequence[Finding]:
    """Return a row's findings, with the unusual places of a camera's picture instead of those that name its views."""
    told, found = set(), list[Finding]()
    for finding in findings:
        view = finding.name.partition("[")[0]  # One feature of a descriptor means no more to a person than the view.
        camera = view.rpartition(".")[0]
        heat = views.details[camera][row] if view in views.blocks and camera in views.details else None
        if not isinstance(heat, HeatMap):
            found.append(finding)
        elif camera not in told:
            told.add(camera)
            found += _places(camera, heat, finding.p_value)
    return found


def _places(camera: str, heat: HeatMap, p_value: float) -> list[Finding]:
    said = [("place", _words(box, *heat.size), box) for box in heat.boxes()]
    said = said or [("picture", "the picture as a whole is unlike the normal ones", (0, 0, *heat.size[::-1]))]
    prefix = f"camera {camera}: " if camera else ""
    return [
        Finding(camera or IMAGE, kind=kind, words=prefix + words, p_value=p_value, box=box) for kind, words, box in said
    ]


def _words(box: Box, height: int, width: int) -> str:
    left, top, right, bottom = box
    x, y = (left + right) // 2, (top + bottom) // 2
    where = f"{_ROWS[3 * y // height]} {_COLUMNS[3 * x // width]}".strip() or "centre"
    return f"an unusual area of {right - left} x {bottom - top} pixels at the {where} (x {x}, y {y})"

"""Units that are written beside numbers, as in `850 ms` and `1.2 s`."""

from functools import lru_cache

_SECONDS = {"sec": 1, "min mins": 60, "h hr hrs hour hours": 3600, "d day days": 86400}
_GRAMS = {"lb lbs": 453.59237, "oz": 28.349523125}
_WITHOUT_PREFIX = {
    name: (base, size)
    for base, sizes in (("s", _SECONDS), ("g", _GRAMS))
    for own, size in sizes.items()
    for name in own.split()
}
_PREFIXES = {"n": 1e-9, "\N{GREEK SMALL LETTER MU}": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3}
_PREFIXES |= {"K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_TAKE_PREFIXES = {"s", "m", "g", "l", "L", "W", "Wh", "V", "A", "Hz", "Pa", "bar", "N", "J", "B", "b", "bit", "bps"}
# They follow a bare number or a price, as in 1.2k and $3M.
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6}
_CURRENCIES = ("", "$", "€", "£", "¥")


@lru_cache(maxsize=1024)
def base_unit(unit: str) -> tuple[str, float]:
    """Return the unit without its prefix, and how many of that make one of it: ("s", 0.001) for `ms`."""
    own, slash, per = unit.partition("/")
    if own in _WITHOUT_PREFIX:
        base, size = _WITHOUT_PREFIX[own]
        return f"{base}{slash}{per}", size
    if unit[:-1] in _CURRENCIES and unit[-1:] in _MULTIPLES:
        return unit[:-1], _MULTIPLES[unit[-1]]
    for prefix, factor in _PREFIXES.items():
        if own.startswith(prefix) and own.removeprefix(prefix) in _TAKE_PREFIXES:
            return unit.removeprefix(prefix), factor
    return unit, 1.0


def conversion(unit: str, to: str) -> float | None:
    """Return the factor from a cell's unit to its column's, or None if there is none. A bare number needs none."""
    if unit in ("", to):
        return 1.0
    (base, size), (wanted, wanted_size) = base_unit(unit), base_unit(to)
    return size / wanted_size if base == wanted else None

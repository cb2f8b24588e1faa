"""Rows and keys that come twice, and training rows that come again."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from manyview.core.stored import Added, stored
from manyview.core.types import Array
from manyview.detect.batches.change import Change, Profile, in_rows, quoted, share_text
from manyview.detect.batches.measures import ROW_HASH
from manyview.detect.batches.summary import Summary
from manyview.detect.batches.variation import tail

# The least share of rows that matters, beyond twice the usual one.
_SHARE = 0.02
_MOST_REMEMBERED = 8192


@stored("batches.repeats", sizes="float[k]", shares="float[k]", keys={str: float})
@dataclass
class Repeats(Profile):
    """Where columns have few values, rows repeat by chance, and more so in a larger batch.

    `shares` are the most that repeated in stretches of training of these `sizes`, and `keys` that of each key.
    """

    sizes: Array
    shares: Array
    keys: dict[str, float]

    @classmethod
    def fit(cls, training: Summary) -> "Repeats":
        hashes, n = training.sample[:, ROW_HASH], len(training)
        order = np.argsort(hashes, kind="stable")
        twins = hashes[order[1:]] == hashes[order[:-1]]
        later, earlier = order[1:][twins], order[:-1][twins]
        parts = 2 ** np.arange(int(np.log2(max(n / 20, 1))), -1, -1)
        stretches = ((later * count // n, earlier * count // n, count) for count in parts.tolist())
        shares = [np.quantile(np.bincount(a[a == b], minlength=k), 0.9) * k / n for a, b, k in stretches]
        return cls(n / parts, np.array(shares), {name: own.repeated for name, own in training.keys.items()})

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        n, trained, now = len(batch), self.sizes[-1], batch.rows.repeated
        then = float(np.interp(n, self.sizes, self.shares))
        # Beyond the training size, the share grows at most in step with the size, and each training row stays distinct.
        most = then if n <= trained else min((then + 1 / trained) * n / trained, 1 - (1 - then) * trained / n)
        if _is_more(most, trained, now, n, level):
            counts = np.unique(batch.sample[:, ROW_HASH], return_counts=True)[1]
            copies = round(counts.max() * n / len(batch.sample))
            about = "about " * (n > len(batch.sample))
            which = f" (one row comes {about}{copies:,} times)" if counts.max() > 5 and copies > now * n / 2 else ""
            reason = f"{share_text(now)} of rows repeat an earlier row{which}; {share_text(then)} in training"
            yield Change("", "duplicates", reason, now)
            return
        for name, then in self.keys.items():
            own = batch.keys[name]
            # Keys are hashed to 32 bits, of which a few collide in a huge batch.
            if _is_more(then + own.total / 2**33, trained, own.repeated, own.total, level):
                yield Change(name, "keys", f"{quoted(name)} repeats {in_rows(own.repeated, then)}", own.repeated)


@stored("batches.replay", smallest="float[_]", limit=float, by_chance=float, count=int, has_batches=Added(bool, True))
@dataclass
class Replay(Profile):
    """Knows the training rows whose hashes are below `limit`. `by_chance` is the share that had a twin in training.

    Unless dates or files show that training `has_batches`, it may be a table that is exported whole every time.
    """

    smallest: Array
    limit: float
    by_chance: float
    count: int
    has_batches: bool

    @classmethod
    def fit(cls, training: Summary, has_batches: bool) -> "Replay":
        hashes, counts = np.unique(training.sample[:, ROW_HASH], return_counts=True)
        limit = float(hashes[_MOST_REMEMBERED]) if len(hashes) > _MOST_REMEMBERED else 1.0
        by_chance = float(counts[counts > 1].sum() / len(training))
        return cls(hashes[:_MOST_REMEMBERED].copy(), limit, by_chance, len(training), has_batches)

    def changes(self, batch: Summary, level: float) -> Iterator[Change]:
        known = np.isin(batch.rows.smallest[batch.rows.smallest < self.limit], self.smallest)
        if not self.has_batches and known.sum() > len(self.smallest) / 2:
            return
        if len(known) and _is_more(self.by_chance, self.count, known.mean(), len(known), level):
            yield Change("", "replay", f"{share_text(known.mean())} of rows were in the training data already")


def _is_more(then: float, rows_then: float, now: float, rows_now: int, level: float) -> bool:
    allowed = min(2 * then, then + 0.1, (1 + then) / 2)
    return now >= allowed + _SHARE and tail(allowed, rows_then, now, rows_now) < level

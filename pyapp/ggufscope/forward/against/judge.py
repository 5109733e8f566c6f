"""Whether the other side's values at one step lie further from the expected ones than noise does."""

from dataclasses import dataclass

import numpy as np

from ggufscope.forward.against.noise import squares
from ggufscope.forward.against.other import Seen
from ggufscope.forward.ops.pointwise import Norm
from ggufscope.forward.ops.routing import TopK
from ggufscope.forward.plan import LOGITS, Op, Step
from ggufscope.quants.block import Array

# How many times the noise an error may be: of the median token; of that if there are only a few; and of any token.
_MEDIAN, _OF_FEW, _ANY = 3, 5, 12
_FEW = 4
_COARSE, _OF_COARSE = 0.1, 2  # a noise of this nmse, as of a 2-bit type, and its limit. Three times it would hide all
_SUM = 20  # and of a log's sum
_SUM_ROUNDING = 1e-4  # of the values' sizes: the log adds them one by one in float32
_OF_THE_SCALE = 0.1  # the share of a row's nmse that may lie in its size
_UNRELATED = 2  # the nmse between unrelated values of one size
_TINY = 1e-60


@dataclass(frozen=True)
class Judged:
    nmse: float  # between the other side's values and what its own inputs should give
    explained: float  # the nmse that noise gives
    excess: float  # 1 at the limit
    is_telling: bool  # unrelated values would have been past the limit
    bad_rows: Array  # among those that were seen

    @property
    def diverges(self) -> bool:
        return self.excess > 1


def _errors(op: Op, values: Array, reference: Array) -> Array:
    """For each token. For experts, whether any other was chosen."""
    if isinstance(op, TopK):
        return np.asarray((np.sort(values) != np.sort(reference)).any(1), np.float64)
    return squares(values - reference)


def nmse(op: Op, values: Array, reference: Array) -> float:
    size = len(values) if isinstance(op, TopK) else squares(reference).sum()
    return float(_errors(op, values, reference).sum() / (size + _TINY))


def _sum_excess(seen: Seen, expected: Array, noisy: list[Array]) -> float:
    own = expected[-seen.n_rows :].astype(np.float64)
    if seen.total is None or not np.isfinite(own).all():
        return 0
    changes = [each[-seen.n_rows :] - own for each in noisy]
    spread = np.sqrt(np.mean([each.sum() ** 2 + np.square(each).sum() for each in changes]))
    excess = abs(seen.total - own.sum()) / (_SUM * spread + _SUM_ROUNDING * np.abs(own).sum() + seen.resolution)
    return float(excess) if np.isfinite(seen.total) else np.inf


def judge(step: Step, seen: Seen, expected: Array, noisy: list[Array], *, each_token: bool) -> Judged:
    """`each_token` is for values that are near their inputs. Over many steps, single tokens stray far by chance."""
    op, parts = step.op, [seen.values, *map(seen.part_of, (expected, *noisy))]
    if step.name == LOGITS and not seen.printed and not each_token:  # they drift together, which changes no prediction
        parts = [each - each.mean(1, keepdims=True) for each in parts]
    theirs, own, *others = parts
    errors, sizes = _errors(op, theirs, own), squares(own) + _TINY
    noise = np.mean([_errors(op, each, own) for each in others], 0) + seen.resolution**2 * own.shape[1]
    if seen.printed and isinstance(op, Norm):  # the columns that are not printed set the scale of those that are
        drift = np.mean([squares(each - expected) for each in noisy], 0) / (squares(expected) + _TINY)
        noise += _OF_THE_SCALE * drift[-seen.n_rows :][seen.printed[0]] * sizes
    if isinstance(op, TopK):
        wrong = (errors > 0) & (noise == 0)
        is_wrong = wrong.any() if each_token else wrong.mean() > 0.5
        return Judged(errors.mean(), noise.mean(), 2.0 * is_wrong, bool((noise == 0).any()), np.flatnonzero(wrong))

    is_sound, is_theirs_sound = np.isfinite(sizes), np.isfinite(squares(seen.values))
    rows = np.flatnonzero(is_sound & is_theirs_sound & np.isfinite(noise))
    if (broken := np.flatnonzero(is_sound != is_theirs_sound)).size or not rows.size:
        return Judged(np.nan, np.nan, np.inf if broken.size else 0, bool(broken.size), broken)
    errors, sizes, noise = errors[rows], sizes[rows], noise[rows]
    usual = np.median(noise / sizes)
    limit = _OF_FEW if len(rows) < _FEW or seen.printed else _OF_COARSE if each_token and usual > _COARSE else _MEDIAN
    ratios = np.sqrt(errors / (np.maximum(noise, usual * sizes) + _TINY))
    excess = max(np.median(ratios) / limit, ratios.max() / _ANY * each_token, _sum_excess(seen, expected, noisy))
    is_telling = excess > 1 or limit**2 * usual < _UNRELATED
    total = sizes.sum()
    return Judged(errors.sum() / total, noise.sum() / total, float(excess), bool(is_telling), rows[ratios > limit])

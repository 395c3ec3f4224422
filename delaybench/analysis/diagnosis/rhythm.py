"""Finds marks that recur as chunks do, evenly or nearly so, among marks that do not.

The marks' ranks give each tick a likelihood ratio of being a boundary, and dynamic programming finds the likeliest
chain of them for a given spacing. Evidence is in nats: e to that power is the odds against chance.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MIN_PERIOD, _MAX_PERIOD = 4, 1500  # ticks
_SEARCH_TICKS = 3000  # the spacing is chosen on this much of a log
_FAINT_EVIDENCE, _CLEAR_EVIDENCE = 10.0, 4.0  # needed from a chain of faint marks, and from the spacing of clear ones
_OVERWHELMING = 300.0  # from clear marks, which spares the search among faint ones
_UNMARKED_SHARE = 0.15  # of boundaries, at which nothing shows
_CLEAR_GAIN = 6.0
_LEAST_PER_GAP = 0.2  # on a long log, a slight regularity would add up to any total


@dataclass(frozen=True, kw_only=True)
class Rhythm:
    ticks: np.ndarray
    marked: int  # how many of them show a mark; the rest are placed by the spacing
    evidence: float


@dataclass(frozen=True)
class _Spacing:
    period: int
    spread: float  # a standard deviation, in ticks


@dataclass(frozen=True, kw_only=True)
class Signal:
    """One kind of mark. Arrays are (ticks,)."""

    strength: np.ndarray  # 0 where nothing shows
    notable: np.ndarray  # marks that are large enough to be evidence; the others only help to place boundaries
    clear: np.ndarray  # marks that are no noise
    idle: np.ndarray  # where a boundary could leave no mark, so that the lack of one says nothing
    prior: float = 0.0  # the evidence, for or against, in the look of the clear marks, whatever their spacing


def find_rhythm(signal: Signal, starts: np.ndarray) -> Rhythm | None:
    """`starts` are the episodes' first ticks."""
    clear, count = signal.clear, len(signal.clear)
    if np.count_nonzero(signal.strength * signal.notable) < 2:
        return None
    marked, rank = np.flatnonzero(signal.strength), np.ones(count)
    rank[marked[np.argsort(-signal.strength[marked])]] = (np.arange(len(marked)) + 0.5) / count
    notable_rank = np.where(signal.notable, rank, 1)
    episodes = [slice(*ends) for ends in pairwise([*starts, count])]
    busiest = _busiest(notable_rank, episodes)

    def chains(spacing: _Spacing, spans: list[slice], *, placing: bool) -> tuple[float, np.ndarray]:
        restart = np.log(sum(span.stop - span.start for span in spans)) + 2
        total, ticks = 0.0, []
        for span in spans:
            gain = _gain((rank if placing else notable_rank)[span], spacing.period)
            shown = gain > -1
            if placing:
                gain[signal.idle[span]] = np.maximum(gain[signal.idle[span]], 0)
                gain[clear[span]] = np.maximum(gain[clear[span]], 0) + _CLEAR_GAIN
            score, chain = _best_chain(gain, spacing, restart)
            # Only an even spacing can place a boundary at which nothing shows.
            is_placed = spacing.spread < 1 and (score > 0 or chain[:1].tolist() == [spacing.period])
            total += score
            ticks.append(span.start + (chain if is_placed else chain[(shown | clear[span])[chain]]))
        return total, np.concatenate(ticks)

    nats, period = regularity(np.flatnonzero(clear), starts)
    faint = _faint_spacings(notable_rank, busiest) if nats < _OVERWHELMING else []
    evidence = {each: chains(each, busiest, placing=False)[0] for each in faint}
    evidence = {spacing: found for spacing, found in evidence.items() if found >= _FAINT_EVIDENCE}
    if period and nats + signal.prior >= _CLEAR_EVIDENCE:
        spreads = {0.0, 0.7, *(share * period for share in (0.07, 0.17) if share * period > 1)}
        evidence = {_Spacing(period, spread): nats + signal.prior for spread in sorted(spreads)} | evidence
    if not evidence:
        return None
    best = max(evidence, key=lambda spacing: chains(spacing, busiest, placing=True)[0])
    ticks = chains(best, episodes, placing=True)[1]
    shown = clear[ticks] | (_gain(rank[ticks], best.period) > 0)
    return Rhythm(ticks=ticks, marked=int(shown.sum()), evidence=max(evidence.values())) if len(ticks) > 1 else None


def regularity(ticks: np.ndarray, starts: np.ndarray) -> tuple[float, int]:
    """The evidence that `ticks` are spaced more evenly than chance would, and their usual spacing.

    It compares gaps of about one period, or two or three where marks are missing, with those of a random process.
    """
    episode = np.searchsorted(starts, ticks, side="right") - 1
    opens = np.diff(episode, prepend=-1) != 0
    gaps = np.diff(ticks, prepend=0)[~opens]
    if len(gaps) < 2:
        return 0.0, 0
    lengths, counts = np.unique(gaps, return_counts=True)
    mean = max(np.minimum(gaps, 4 * np.median(gaps)).mean() - 2.5, 1)  # marks cannot be nearer than 3 ticks
    by_chance = np.exp(-(lengths - 2.5) / mean) / mean + 1e-300
    best = (0.0, 0)
    for period in np.unique(np.quantile(gaps, np.linspace(0.1, 0.7, 13)).round()).astype(int).tolist():
        if not MIN_PERIOD <= period <= _MAX_PERIOD:
            continue
        # The first chunk counts where it is exactly as long as the others.
        weights = counts + (lengths == period) * ((ticks - starts[episode])[opens] == period).sum()
        multiples = np.arange(1, 4)[:, None]
        for spread in (0.4, *(share * period for share in (0.03, 0.07, 0.16) if share * period > 0.5)):
            widths = spread * np.sqrt(multiples)
            near = np.exp(-0.5 * np.square((lengths - period * multiples) / widths)) / (2.507 * widths)
            ratios = np.log(0.1 + 0.9 * np.minimum(([0.8, 0.15, 0.05] @ near) / by_chance, 3 * period))
            # Choosing the period costs as much as a good fit of one gap gains.
            nats = float(weights @ ratios) - np.log(max(0.3 * period / spread, 1))
            if nats > _LEAST_PER_GAP * weights.sum():
                best = max(best, (nats, period))
    return best


def excess(hits: int, trials: int, chance: float) -> float:
    """The evidence that `hits` are more than `chance` gives."""
    if (share := hits / trials) <= chance:
        return 0.0
    return float(hits * np.log(share / chance) + (trials - hits) * np.log(max(1 - share, 1e-9) / (1 - chance)))


def _gain(rank: np.ndarray, period: int) -> np.ndarray:
    """The log-likelihood ratio of a boundary at each tick. If all stood out, they would rank below 1/period."""
    density = sum(np.exp(-rank / width) / (width * -np.expm1(-1 / width)) for width in (0.6 / period, 2.5 / period))
    return np.log(_UNMARKED_SHARE + (1 - _UNMARKED_SHARE) * density / 2)


def _busiest(rank: np.ndarray, episodes: list[slice]) -> list[slice]:
    """The episodes' parts within the stretch that has the most marks. Longer where marks are rare."""
    marks = np.cumsum(rank < min(0.05, np.mean(rank < 1)))
    length = int(np.clip(12 * len(rank) / max(marks[-1], 1), _SEARCH_TICKS, 12 * _MAX_PERIOD))
    if len(rank) <= length:
        return episodes
    first = int((marks[length:] - marks[:-length]).argmax())
    parts = [slice(max(span.start, first), min(span.stop, first + length)) for span in episodes]
    return [part for part in parts if part.stop > part.start]


def _faint_spacings(rank: np.ndarray, spans: list[slice]) -> list[_Spacing]:
    """The likeliest periods by autocorrelation, with a little spread and with none."""
    signal = np.maximum(-np.log(rank[spans[0].start : spans[-1].stop]) - 1, 0)
    longest = min(max(span.stop - span.start for span in spans) // 2, _MAX_PERIOD)
    if longest < MIN_PERIOD:
        return []
    power = np.fft.irfft(np.abs(np.fft.rfft(signal - signal.mean(), 2 * len(signal))) ** 2)[: longest + 4]
    power[:MIN_PERIOD] = 0
    found = []
    for spread, kernel in ((0.0, [1]), (0.7, [1, 2, 1]), (1.8, [1, 2, 3, 4, 3, 2, 1])):
        smoothed = np.convolve(power, kernel, "same")[: longest + 1]
        top = MIN_PERIOD + int(smoothed[MIN_PERIOD:].argmax())
        # The top may be a multiple of the period.
        parts = np.round(top / np.arange(1, top // MIN_PERIOD + 1)).astype(int)
        periods = {top, *parts[smoothed[parts] > 0.5 * smoothed[top]][-2:].tolist()}
        found += [_Spacing(period, spread) for period in sorted(periods) if period >= 8 * spread]
    return found


def _best_chain(gain: np.ndarray, spacing: _Spacing, restart: float) -> tuple[float, np.ndarray]:
    """The likeliest boundaries of one episode. For the cost of `restart`, the chain may break off and begin anew."""
    period, reach, count = spacing.period, round(2.6 * spacing.spread), len(gain)
    gaps = np.arange(period + reach, max(period - reach, 3) - 1, -1)
    prior = -0.5 * np.square((gaps - period) / max(spacing.spread, 0.1))
    prior -= np.log(np.exp(prior).sum())
    longest, shortest = int(gaps[0]), int(gaps[-1])
    opening = np.full(max(count, period + 1), -np.inf)
    opening[1 : longest + period // 2], opening[period] = -np.log(3 * period), -np.log(2)

    padded = np.full(longest + count, -np.inf)
    score, earlier = padded[longest:], sliding_window_view(padded, len(gaps))
    previous, top, top_at = np.full(count, -1), 0.0, -1
    for start in range(0, count, shortest):  # no tick of a block can follow another of it
        block = slice(start, min(start + shortest, count))
        options = earlier[block] + prior
        followed = options.max(axis=1)
        fresh = np.maximum(opening[block], top - restart)
        previous[block] = np.where(
            followed >= fresh,
            np.arange(start, block.stop) - gaps[options.argmax(axis=1)],
            np.where(fresh > opening[block], top_at, -1),
        )
        score[block] = np.maximum(followed, fresh) + gain[block]
        if score[at := start + int(score[block].argmax())] > top:
            top, top_at = float(score[at]), at
    tail = max(count - longest - 2, 0)
    last = tail + int(score[tail:].argmax())
    total = float(score[last])
    if total < top - restart / 2:
        total, last = top - restart / 2, top_at
    chain = []
    while last >= 0:
        chain.append(last)
        last = previous[last]
    return total, np.array(chain[::-1], int)

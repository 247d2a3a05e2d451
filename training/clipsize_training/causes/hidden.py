"""Searching for groups of series whose links an unobserved common cause explains better.

A hidden cause that lasts, or that reaches one series before another, shows in a regression as a bundle of
lagged links. Each such bundle is set against a model with one unobserved series, by BIC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, compress, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.causes.latent import Equations, Factor, FactorFit, Term
from clipsize_training.causes.series import complete_steps

MIN_ROWS_PER_TERM = 5
MIN_OWN_NOISE = 0.1
MAX_COLUMNS = 2_500
CORE_MEMBERS, MAX_MEMBERS = 4, 40
MOST_SUSPECTS, MOST_GROWN = 100, 10
PATIENCE = 5  # series that may fail to join a group
GAIN = attrgetter("gain")


class Link(NamedTuple):
    """A significant term or, at lag 0, correlated errors. Its strength is F, with the sign of the link."""

    cause: int
    effect: int
    lag: int
    strength: float


@dataclass(frozen=True)
class Structure:
    values: Floats
    lags: int
    links: tuple[Link, ...]

    def between(self, members: tuple[int, ...], other: int, least_lag: int = 0) -> list[Link]:
        """The links that join `other` to any of the members, strongest first."""
        ends = [{member, other} for member in members]
        joining = [link for link in self.links if link.lag >= least_lag and {link.cause, link.effect} in ends]
        return sorted(joining, key=lambda link: -abs(link.strength))


@dataclass(frozen=True)
class Account:
    """A hidden cause of `members`, the links that it makes needless, and the fall in BIC that it brings."""

    members: tuple[int, ...]
    factor: Factor
    explained: frozenset[Link] = frozenset()
    gain: float = -np.inf

    def without(self, member: int) -> "Account":
        kept = [other != member for other in self.members]
        delays, signs = tuple(compress(self.factor.delays, kept)), tuple(compress(self.factor.signs, kept))
        return Account(tuple(compress(self.members, kept)), Factor(delays, signs, self.factor.lasting))


def hidden_causes(structure: Structure) -> tuple[set[tuple[int, int]], set[Link]]:
    """The pairs that share a hidden cause, and the lagged links that are then no longer needed."""
    accounts: list[Account] = []
    fresh = (pair for pair in _suspects(structure) if not any({*pair} <= {*a.members} for a in accounts))
    grown = 0
    for first, second in islice(fresh, MOST_SUSPECTS):
        seeds = [Account((first,), Factor((0,), (1.0,), lasting)) for lasting in (False, True)]
        account = max((_joined(structure, seed, second) for seed in seeds), key=GAIN)
        if account.explained and grown < MOST_GROWN:
            account, grown = _grown(structure, account), grown + 1
        if account.gain > 0:
            accounts.append(account)
    pairs: set[tuple[int, int]] = set()
    explained: set[Link] = set()
    for account in sorted(accounts, key=GAIN, reverse=True):
        if explained.isdisjoint(account.explained):  # a link is explained once, by its best account
            pairs.update(combinations(sorted(account.members), 2))
            explained |= account.explained
    return pairs, explained


def _suspects(structure: Structure) -> Iterator[tuple[int, int]]:
    """Pairs with more than a lone link, strongest first.

    One lone link is suspect too if the effect seems to depend on a parent of the cause at the matching lag,
    since that is how a regression isolates a shock that only the cause shows.
    """
    terms = {link[:3] for link in structure.links if link.lag}
    seen = set()
    for cause, effect, lag, _ in sorted(structure.links, key=lambda link: -abs(link.strength)):
        pair = (min(cause, effect), max(cause, effect))
        echoed = any(child == cause and (parent, effect, lag + k) in terms for parent, child, k in terms)
        if lag and pair not in seen and (echoed or len(structure.between((cause,), effect)) > 1):
            seen.add(pair)
            yield pair


def _grown(structure: Structure, core: Account) -> Account:
    """Take in each series with a lagged link to the group that improves the account.

    Fits slow down as a group grows. So beyond a small core, each newcomer is tried with the core alone, and
    all are then fitted together once.
    """
    tried = set(core.members)
    newcomers: list[Account] = []
    while len(core.members) + len(newcomers) < MAX_MEMBERS:
        group = {*core.members, *(account.members[-1] for account in newcomers)}
        neighbours = [
            (abs(link.strength), other)
            for link in structure.links
            for member, other in ((link.cause, link.effect), (link.effect, link.cause))
            if link.lag and member in group and other not in tried
        ]
        if not neighbours or len(tried) - len(group) >= PATIENCE:
            break
        _, other = max(neighbours)
        tried.add(other)
        larger = _joined(structure, core, other)
        if larger.gain > core.gain and len(larger.explained) > len(core.explained):
            if len(core.members) < CORE_MEMBERS:
                core = _second_look(structure, larger)
            else:
                newcomers.append(larger)
    if not newcomers:
        return core
    members = (*core.members, *(account.members[-1] for account in newcomers))
    delays = (*core.factor.delays, *(account.factor.delays[-1] for account in newcomers))
    signs = (*core.factor.signs, *(account.factor.signs[-1] for account in newcomers))
    whole = _best_account(structure, members, [Factor(delays, signs, core.factor.lasting)])
    return max(core, whole, key=GAIN)


def _second_look(structure: Structure, account: Account) -> Account:
    """The earlier delays were chosen with a member missing. Choose again where links remain."""
    for member in account.members[:-1]:
        if set(structure.between(account.members, member, least_lag=1)) - account.explained:
            account = max(account, _joined(structure, account.without(member), member), key=GAIN)
    return account


def _joined(structure: Structure, account: Account, other: int) -> Account:
    """The best account with `other` added, at the delays that its strongest links suggest."""
    links, factor = structure.between(account.members, other), account.factor
    starts: dict[int, float] = {}
    for link in links[:2] + [link for link in links if link.lag == 0][:1]:
        follows = link.effect == other
        member = account.members.index(link.cause if follows else link.effect)
        delay = factor.delays[member] + (link.lag if follows else -link.lag)
        starts.setdefault(delay, factor.signs[member] * np.sign(link.strength))
    factors = [
        Factor((*factor.delays, d), (*factor.signs, sign), factor.lasting) for d, sign in starts.items()
    ]
    if not factors:
        return Account(account.members, factor)
    return _best_account(structure, (*account.members, other), factors)


def _best_account(structure: Structure, members: tuple[int, ...], factors: list[Factor]) -> Account:
    """The best of the factors for this group. Its gain is −∞ if none explains a link, or rows are too few."""
    optional = [link for link in structure.links if link.lag and link.effect in members]
    terms = [Term(members.index(link.effect), link.cause, link.lag) for link in optional]
    involved = sorted({*members, *(link.cause for link in optional)})
    memory = max(structure.lags + 2, 6)
    rows = len(complete_steps(structure.values[involved], structure.lags + memory))
    columns = len(terms) + len(members) * (structure.lags + 1)
    if rows < MIN_ROWS_PER_TERM * columns or max(columns, 2 * len(involved)) * memory > MAX_COLUMNS:
        return Account(members, factors[0])

    equations = Equations(structure.values, members, structure.lags, terms, memory)
    together = [{link.cause, link.effect} for link in structure.links if link.lag == 0]
    together = [pair for pair in together if pair <= set(members)]
    inside = np.array([link.cause in members for link in optional])
    accounts = [Account(members, factors[0])]
    for factor in factors:
        fit = equations.fit(factor, ~inside)
        # Beside a direct link, a hidden cause fits as well as one more lag. It needs evidence of its own.
        vouched = all(
            {link.cause, link.effect} in together for link in compress(optional, fit.needed & inside)
        )
        if vouched and (inside & ~fit.needed).any() and (together or not _is_a_member(factor, fit)):
            gain = equations.direct_bic(len(together)) - fit.bic
            # Correlated errors show that something is hidden already, so it wins a near tie with feedback.
            gain += np.log(rows) * (bool(together) and (inside & ~fit.needed).sum() > 1)
            accounts.append(Account(members, factor, frozenset(compress(optional, ~fit.needed)), gain))
    return max(accounts, key=GAIN)


def _is_a_member(factor: Factor, fit: FactorFit) -> bool:
    """A lasting cause that one member shows first, and almost without noise, is that member itself."""
    leaders = np.flatnonzero(np.array(factor.delays) == min(factor.delays))
    return factor.lasting and len(leaders) == 1 and fit.own_noise[leaders[0]] < MIN_OWN_NOISE

"""Searching for groups of series whose links an unobserved common cause explains better.

A hidden cause that lasts, or that reaches one series before another, shows in a regression as a bundle of
lagged links. Each such bundle is set against a model with one unobserved series, by BIC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np

from clipsize.arrays import Floats
from clipsize_training.causes.latent import Equations, Factor, FactorFit, Term
from clipsize_training.causes.series import complete_steps

MIN_ROWS_PER_TERM = 5
MIN_OWN_NOISE = 0.1
MAX_MEMBERS = 20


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
    for first, second in _suspects(structure):
        if any({first, second} <= set(account.members) for account in accounts):
            continue
        seeds = [Account((first,), Factor((0,), (1.0,), lasting)) for lasting in (False, True)]
        account = max((_joined(structure, seed, second) for seed in seeds), key=lambda found: found.gain)
        if account.explained and (account := _grown(structure, account)).gain > 0:
            accounts.append(account)
    pairs: set[tuple[int, int]] = set()
    explained: set[Link] = set()
    for account in sorted(accounts, key=lambda found: -found.gain):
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


def _grown(structure: Structure, account: Account) -> Account:
    """Take in, one at a time, each series with a lagged link to the group that improves the account."""
    tried = set(account.members)
    while len(account.members) < MAX_MEMBERS:
        neighbours = [
            (abs(link.strength), other)
            for link in structure.links
            for member, other in ((link.cause, link.effect), (link.effect, link.cause))
            if link.lag and member in account.members and other not in tried
        ]
        if not neighbours:
            break
        _, other = max(neighbours)
        tried.add(other)
        larger = _joined(structure, account, other)
        if larger.gain > account.gain and len(larger.explained) > len(account.explained):
            account = larger
    # The first delays were chosen with members still missing, so each gets a second look.
    for member in account.members if len(account.members) > 2 else ():
        if set(structure.between(account.members, member, 1)) - account.explained:
            again = _joined(structure, account.without(member), member)
            account = max(account, again, key=lambda found: found.gain)
    return account


def _joined(structure: Structure, account: Account, other: int) -> Account:
    """The best account with `other` added, at the delays that its strongest links suggest."""
    members, factor = (*account.members, other), account.factor
    links = structure.between(account.members, other)
    starts: dict[int, float] = {}
    for link in links[:2] + [link for link in links if link.lag == 0][:1]:
        follows = link.effect == other
        member = members.index(link.cause if follows else link.effect)
        delay = factor.delays[member] + (link.lag if follows else -link.lag)
        starts.setdefault(delay, factor.signs[member] * np.sign(link.strength))
    optional = [link for link in structure.links if link.lag and link.effect in members]
    terms = [Term(members.index(link.effect), link.cause, link.lag) for link in optional]
    involved = sorted({*members, *(link.cause for link in optional)})
    memory = max(structure.lags + 2, 6)
    rows = len(complete_steps(structure.values[involved], structure.lags + memory))
    if rows < MIN_ROWS_PER_TERM * (len(terms) + len(members) * (structure.lags + 2)):
        return Account(members, factor)

    equations = Equations(structure.values, members, structure.lags, terms, memory)
    together = [{link.cause, link.effect} for link in structure.links if link.lag == 0]
    together = [pair for pair in together if pair <= set(members)]
    inside = np.array([link.cause in members for link in optional])
    accounts = [Account(members, factor)]
    for delay, sign in starts.items():
        larger = Factor((*factor.delays, delay), (*factor.signs, sign), factor.lasting)
        fit = equations.fit(larger, ~inside)
        # Beside a direct link, a hidden cause fits as well as one more lag. It needs evidence of its own.
        vouched = all(
            {link.cause, link.effect} in together for link in compress(optional, fit.needed & inside)
        )
        if vouched and (inside & ~fit.needed).any() and (together or not _is_a_member(larger, fit)):
            gain = equations.direct_bic(len(together)) - fit.bic
            # Correlated errors show that something is hidden already, so it wins a near tie with feedback.
            gain += np.log(rows) * (bool(together) and (inside & ~fit.needed).sum() > 1)
            accounts.append(Account(members, larger, frozenset(compress(optional, ~fit.needed)), gain))
    return max(accounts, key=lambda found: found.gain)


def _is_a_member(factor: Factor, fit: FactorFit) -> bool:
    """A lasting cause that one member shows first, and almost without noise, is that member itself."""
    leaders = np.flatnonzero(np.array(factor.delays) == min(factor.delays))
    return factor.lasting and len(leaders) == 1 and fit.own_noise[leaders[0]] < MIN_OWN_NOISE

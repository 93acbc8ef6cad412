"""Integer polynomials over named symbols: the normal form of an index or a bound."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

Monomial = tuple[str, ...]


@dataclass(frozen=True)
class Polynomial:
    terms: tuple[tuple[Monomial, int], ...]

    @staticmethod
    def of(value: int | str) -> "Polynomial":
        return collected([((value,), 1) if isinstance(value, str) else ((), value)])

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return collected(self.terms + other.terms)

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + other * Polynomial.of(-1)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        return collected((left + right, x * y) for left, x in self.terms for right, y in other.terms)

    @property
    def symbols(self) -> set[str]:
        return {symbol for monomial, _ in self.terms for symbol in monomial}

    @property
    def constant(self) -> int | None:
        return None if self.symbols else sum(factor for _, factor in self.terms)

    @property
    def symbol(self) -> str | None:
        """Its name, where it is one symbol and nothing more."""
        return next((name for name in self.symbols if self == Polynomial.of(name)), None)

    def substituted(self, values: Mapping[str, "Polynomial"]) -> "Polynomial":
        total = ZERO
        for monomial, factor in self.terms:
            term = Polynomial.of(factor)
            for symbol in monomial:
                term *= values.get(symbol, Polynomial.of(symbol))
            total += term
        return total

    def __str__(self) -> str:
        ordered = sorted(self.terms, key=lambda term: (not term[0], -len(term[0]), -abs(term[1])))
        parts = (
            "*".join([*monomial, *([str(factor)] if factor != 1 or not monomial else [])])
            for monomial, factor in ordered
        )
        return " + ".join(parts).replace("+ -", "- ") or "0"


def collected(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    totals = Counter[Monomial]()
    for monomial, factor in terms:
        totals[tuple(sorted(monomial))] += factor
    return Polynomial(tuple(sorted(term for term in totals.items() if term[1])))


ZERO, ONE = Polynomial.of(0), Polynomial.of(1)

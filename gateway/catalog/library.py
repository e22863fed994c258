"""An allow-list of functions, and the choice among their overloads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from gateway.catalog.casts import cast, converts
from gateway.catalog.context import PgContext
from gateway.catalog.terms import PgTerm, element_of
from gateway.errors import Refused

Builder = Callable[..., PgTerm]  # takes the context, then the arguments


class Loose(Enum):
    VALUE = "left as it is, even an untyped literal"
    ARRAY = "an array of any type"


@dataclass(frozen=True, slots=True)
class Function:
    parameters: tuple[int | Loose, ...]
    build: Builder
    optional: int = 0  # how many of the last parameters may be left out
    variadic: bool = False  # the last parameter repeats
    aggregate: bool = False
    window: bool = False  # it needs OVER

    def converted(self, context: PgContext, arguments: Sequence[PgTerm]) -> list[PgTerm] | None:
        """The arguments in the parameters' types, or None if they do not fit."""
        extra = len(arguments) - len(self.parameters)
        if extra < -self.optional or (extra > 0 and not self.variadic):
            return None
        types = (self.parameters + self.parameters[-1:] * extra)[: len(arguments)]
        if not all(map(_fits, arguments, types)):
            return None
        return [
            term if isinstance(type, Loose) else cast(context, term, type)
            for term, type in zip(arguments, types, strict=True)
        ]


def _fits(term: PgTerm, type: int | Loose) -> bool:
    if isinstance(type, Loose):
        return type is Loose.VALUE or element_of(term.type) is not None
    return converts(term.type, type)


class Library:
    def __init__(self) -> None:
        self.overloads: defaultdict[str, list[Function]] = defaultdict(list)

    def add(self, names: str, *parameters: int | Loose, **options: Any) -> Callable[[Builder], Builder]:
        def register(build: Builder) -> Builder:
            for name in names.split():
                self.overloads[name].append(Function(parameters, build, **options))
            return build

        return register

    def template(
        self, names: str, parameters: Sequence[int | Loose], result: int, sql: str, **options: Any
    ) -> None:
        def build(_: PgContext, *arguments: PgTerm) -> PgTerm:
            return PgTerm(sql.format(*(argument.sql for argument in arguments)), result)

        self.add(names, *parameters, **options)(build)

    def resolve(
        self, context: PgContext, name: str, arguments: Sequence[PgTerm]
    ) -> tuple[Function, list[PgTerm]] | None:
        """The first overload that fits, and the arguments converted for it."""
        for function in self.overloads.get(name, ()):
            if (converted := function.converted(context, arguments)) is not None:
                return function, converted
        return None


def literal_of(term: PgTerm, what: str) -> Any:
    if not term.is_constant:
        raise Refused(f"{what} must be a constant in a catalog query")
    return term.value

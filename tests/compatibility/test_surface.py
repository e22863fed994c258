"""Scripts and dashboards are written against these names."""

from tests.compatibility.surface import PINNED, library, surface


def test_nothing_public_was_removed_or_changed():
    pinned = set(PINNED.read_text(encoding="utf-8").splitlines())
    assert "accountant.Accountant.charge requires (analyst, costs, request)" in pinned
    assert sorted(pinned - surface()) == []


def test_an_addition_keeps_every_line_and_a_change_does_not():
    def keeps(changed):
        return set(library(lambda a, b=1: None, "f")) <= set(library(changed, "f"))

    assert keeps(lambda a, b=1, c=2, *, d=3: None)
    assert not keeps(lambda a: None)
    assert not keeps(lambda a, b=2: None)
    assert not keeps(lambda a, c=2, b=1: None)
    assert not keeps(lambda a, b=1, *, c: None)

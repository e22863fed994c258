"""`gateway selftest`: measures each mechanism's privacy loss on tables of its own."""

from __future__ import annotations

from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.output import Format, print_csv, print_json, print_table
from gateway.errors import GatewayError, UsageError
from gateway.util import progress

if TYPE_CHECKING:
    from gateway.admin.selftest import AuditResult

_LEAST_EFFORT, _MOST_EFFORT = 0.01, 100
_HEADERS = ("audit", "trials", "unit", "charged", "measured", "verdict")


class Timing(StrEnum):
    PRIVATE = "private"
    OPEN = "open"


def selftest(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[AUDIT]...",
            help="The audits to run. `timing` names all the timing audits. By default, all the others run.",
            show_default=False,
        ),
    ] = None,
    effort: Annotated[float, typer.Option(help="Multiply the number of trials by this.")] = 1.0,
    confidence: Annotated[
        float, typer.Option(help="The chance that all the measured bounds hold at once.")
    ] = 0.999,
    timing: Annotated[
        Timing, typer.Option(help="The value of server.timing under which the timing audits run.")
    ] = Timing.PRIVATE,
    format: Annotated[Format, typer.Option(help="How to print the findings.")] = Format.TABLE,
) -> None:
    """Measure each mechanism's privacy loss, and compare it with the charge.

    It makes its own tables and ledgers, and reads no policy. It takes about ten minutes.
    """
    from gateway.admin.selftest import AUDITS, PROBES, run_audit, run_probes

    probes = {f"timing.{name}": probe for name, probe in PROBES.items()}
    chosen = list(
        dict.fromkeys(it for name in names or AUDITS for it in (probes if name == "timing" else [name]))
    )
    for name in chosen:
        if name not in AUDITS and name not in probes:
            known = probes if name.startswith("timing") else [*AUDITS, "timing"]
            raise UsageError(f"there is no audit named {name!r}", hint=f"They are {', '.join(known)}.")
    if not _LEAST_EFFORT <= effort <= _MOST_EFFORT:
        raise UsageError(f"--effort must be from {_LEAST_EFFORT} to {_MOST_EFFORT}")
    if not 0.5 <= confidence < 1:
        raise UsageError("--confidence must be at least 0.5 and below 1, such as 0.999")
    with progress.shown():
        risk = (1 - confidence) / len(chosen)
        findings = [run_audit(AUDITS[name], effort, risk) for name in chosen if name in AUDITS]
        if timed := [probes[name] for name in chosen if name in probes]:
            findings += run_probes(timed, timing.value, effort, risk)
    _print(findings, confidence, format)
    if leaking := [finding.audit for finding in findings if finding.leaks]:
        raise GatewayError(
            f"more was revealed than was charged for: {', '.join(leaking)}",
            hint='Under open timing that is expected. Set timing = "private" under [server].'
            if timing is Timing.OPEN and timed
            else f"Chance does this in at most {1 - confidence:.3g} of runs. "
            "If it happens again, do not serve private data with this installation.",
        )


def _verdict(finding: AuditResult) -> str:
    if finding.leaks or finding.refused:
        return "LEAKS" if finding.leaks else "refused alike"
    # A probe seeks a gross leak. Unlike a mechanism's audit, it is not made to come near the charge.
    is_telling = finding.could_leak if finding.audit.startswith("timing.") else finding.measured
    return "within" if is_telling else "too few trials"


def _print(findings: list[AuditResult], confidence: float, format: Format) -> None:
    rows = [
        (f.audit, f.trials, f.unit, f"{f.charged:.3g}", f"{f.measured:.3g}", _verdict(f)) for f in findings
    ]
    if format is Format.JSON:
        listed = [asdict(finding) | {"verdict": _verdict(finding)} for finding in findings]
        print_json({"confidence": confidence, "audits": listed})
    elif format is Format.CSV:
        print_csv(_HEADERS, rows)
    else:
        print_table(_HEADERS, rows)
        print(f"\nEach true loss is at least the measured one, with {100 * confidence:.10g}% confidence.")

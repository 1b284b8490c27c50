from dataclasses import asdict

from typer import Exit

import slr_core
from slr_cli import arguments, terminal


def check_installation(*, as_json: arguments.JsonOption = False) -> None:
    """Check the installation, and print the diagnostics for a bug report."""
    checks = slr_core.diagnose()
    if as_json:
        terminal.print_json([asdict(check) for check in checks])
    else:
        for check in checks:
            terminal.print_result(f"{check.name}: {'' if check.ok else 'PROBLEM. '}{check.finding}")
    if not all(check.ok for check in checks):
        raise Exit(1)

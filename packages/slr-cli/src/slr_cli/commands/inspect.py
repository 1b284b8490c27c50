import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import quantity

MAX_PRINTED_COUNTS = 12


@arguments.add_data_source_options
def inspect_dataset(
    data: arguments.DataArgument,
    *,
    as_json: arguments.JsonOption = False,
    assignments: arguments.InputOverridesOption = None,
    source: arguments.SourceFactory,
) -> None:
    """Count a data set's clips, and report problems that would make its scores misleading."""
    with terminal.show_progress() as progress:
        overrides = arguments.parse_assignments(assignments or ())
        audit = slr_core.inspect(source(data), overrides=overrides, progress=progress)
    if as_json:
        terminal.print_json(audit.to_json())
        return

    terminal.print_result(
        f"{quantity(len(audit.dataset.clips), 'clip')} in the {audit.dataset.layout} layout."
    )
    for field, name in (("label", "sign"), ("signer", "signer"), ("split", "split")):
        counts = audit.count_by(field)
        terminal.print_result(
            f"{quantity(len(counts), name)}: {_format_counts(counts)}"
            if counts
            else f"No {name}s given."
        )
    if audit.dataset.terms:
        terminal.print_result(f"Terms: {audit.dataset.terms}")
    terminal.print_result(f"\nProblems: {len(audit.problems) or 'none'}.")
    for problem in audit.problems:
        terminal.print_result(f"- {problem.format_note()}")


def _format_counts(counts: dict[str, int]) -> str:
    """Format `counts` in descending order, eliding the middle of a long list."""
    items = [f"{name} ({counts[name]})" for name in sorted(counts, key=lambda name: -counts[name])]
    if len(items) > MAX_PRINTED_COUNTS:
        items[MAX_PRINTED_COUNTS // 2 : -MAX_PRINTED_COUNTS // 2] = ["…"]
    return ", ".join(items)

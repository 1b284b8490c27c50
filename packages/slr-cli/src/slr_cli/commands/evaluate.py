from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import output_path


@arguments.add_data_source_options
def evaluate_model(
    model: arguments.ModelArgument,
    data: Annotated[
        list[Path],
        Argument(
            metavar="DATA",
            help="A directory of clips or an index. For a fused model, their keypoints may follow.",
        ),
    ],
    *,
    split: Literal["test", "val", "train", "all"] = "test",
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write an HTML report.")
    ] = None,
    report_frames: Annotated[
        bool, Option("--report-frames", help="Put video frames, with faces, in the report.")
    ] = False,
    report_names: Annotated[
        bool, Option("--report-names", help="Name signers and clips in the report.")
    ] = False,
    predictions: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also write per-clip predictions.")
    ] = None,
    overwrite: arguments.OverwriteOption = False,
    as_json: arguments.JsonOption = False,
    device: arguments.DeviceOption = "auto",
    assignments: arguments.InputOverridesOption = None,
    source: arguments.SourceFactory,
) -> None:
    """Evaluate a model on held-out clips."""
    if (report_frames or report_names) and not report:
        raise slr_core.OptionError("--report-frames and --report-names need --report FILE.html.")
    if report:  # validate the output path before the slow step
        output_path(report, ".html", ".htm", overwrite=overwrite)
    if predictions:
        output_path(predictions, ".csv", overwrite=overwrite, inputs=data)
    with terminal.show_progress() as progress:
        recognizer = arguments.load_recognizer(model, device, assignments)
        scores = slr_core.evaluate(recognizer, [*map(source, data)], split=split, progress=progress)

    if as_json:
        terminal.print_json(scores.to_json())
    else:
        terminal.print_scores(scores.summary())
        terminal.print_confusions(scores)
    if predictions:
        slr_core.write_predictions(scores, predictions, overwrite=overwrite)
        terminal.print_note(f"Wrote {predictions}")
    if report:
        slr_core.write_report(
            recognizer,
            scores,
            report,
            frames=report_frames,
            names=report_names,
            overwrite=overwrite,
        )
        terminal.print_note(f"Wrote {report}")

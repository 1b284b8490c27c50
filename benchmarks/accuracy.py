"""Train one recipe with several seeds, and print the mean top-k accuracies.

python benchmarks/accuracy.py DATA PLUGIN --out DIRECTORY [--seeds 3] [--test] [--set KEY=VALUE]...

Finished runs in DIRECTORY are reused, and interrupted runs are resumed. Add --test only for a final
recipe.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import slr_core
from slr_cli.arguments import parse_assignments

if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data")
    parser.add_argument("plugin")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arch")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--split-by")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()

    overrides = parse_assignments(arguments.set)
    recipe = slr_core.Recipe.resolve(
        arguments.plugin, arch=arguments.arch, preset=arguments.preset, overrides=overrides
    )
    summaries_by_split: dict[str, list[dict[str, Any]]] = {"val": [], "test": []}
    for seed in range(arguments.seeds):
        start = time.perf_counter()
        output_directory = arguments.out / f"seed-{seed}"
        run = slr_core.train(
            arguments.data,
            recipe,
            out=output_directory,
            seed=seed,
            split_by=arguments.split_by,
            resume=True,
        )
        print(f"Seed {seed}: {time.perf_counter() - start:.0f} s", flush=True)
        summaries_by_split["val"].append(run.recognizer.card.metrics["val"])
        if arguments.test:
            summaries_by_split["test"].append(
                slr_core.evaluate(run.recognizer, arguments.data).summary()
            )

    for split, summaries in summaries_by_split.items():
        if summaries:
            means = " / ".join(
                f"{fmean(summary[f'top{k}'] for summary in summaries):.1%}" for k in (1, 5, 10)
            )
            top1_by_seed = ", ".join(f"{summary['top1']:.1%}" for summary in summaries)
            print(
                f"{split} top-1/5/10: {means} (top-1 by seed: {top1_by_seed}).",
                *summaries[0]["caveats"],
            )

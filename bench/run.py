"""Times fermik beside its peers, and rewrites the tables and the plot of docs/performance.md."""

import argparse
import importlib
import json
import os
import time
from dataclasses import asdict
from pathlib import Path

BENCH = Path(__file__).resolve().parent
FEATURES = sorted(path.stem for path in (BENCH / "features").glob("*.py"))


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", nargs="+", choices=["cpu", "cuda"], help="default: all that are present")
    parser.add_argument("--features", nargs="+", choices=FEATURES, default=FEATURES, help="default: all")
    parser.add_argument("--results", type=Path, default=BENCH / "results", help="the folder of result files")
    parser.add_argument(
        "--docs", type=Path, default=BENCH.parent / "docs", help="the folder of performance.md"
    )
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--measure-only", action="store_true", help="leave the docs as they are")
    only.add_argument("--report-only", action="store_true", help="use the result files as they are")
    return parser.parse_args()


def measure(machine, features, path):
    """Updates a result file. Other features' rows are kept if they came from the same hardware."""
    results = machine.describe()
    earlier = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    results["tables"] = earlier["tables"] if earlier.get("hardware") == results["hardware"] else {}
    print(results["hardware"], results["ceilings"], flush=True)
    for name in features:
        feature, rows, started = importlib.import_module(f"features.{name}"), [], time.perf_counter()
        for row in feature.rows(machine):
            rows.append(asdict(row))
            print(
                f"{name}, {row.case}:",
                ", ".join(f"{k} {v:.3g} s" for k, v in row.seconds.items()),
                flush=True,
            )
        print(f"{name} took {time.perf_counter() - started:.1f} s", flush=True)
        if rows:
            results["tables"][name] = {**asdict(feature.TABLE), "rows": rows}
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def main():
    arguments = parse_arguments()
    # These would tie OpenBLAS to slower kernels. It reads them when NumPy is imported.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    if not arguments.report_only:
        from machines import MACHINES, present

        for device in arguments.device or present():
            measure(MACHINES[device](), arguments.features, arguments.results / f"{device}.json")
    if not arguments.measure_only:
        from report import write_report

        write_report(arguments.results, arguments.docs)


if __name__ == "__main__":
    main()

"""``python -m benchmarks [JOB ...]``: check each answer, time it, and print each target as met or missed."""

import argparse
import compileall
import logging
import sys

import gpuloss

from . import chart, combinations, comparing, programs, ranking, resampling, scan, streaming, sweep, two_models
from .harness import Bench

SUITES = {
    "scan": scan.JOBS,
    "ranking": ranking.JOBS,
    "streaming": streaming.JOBS,
    "two_models": two_models.JOBS,
    "resampling": resampling.JOBS,
    "comparing": comparing.JOBS,
    "combinations": combinations.JOBS,
    "sweep": sweep.JOBS,
    "programs": programs.JOBS,
    "chart": chart.JOBS,
}


def main():
    jobs = {job.__name__: [job] for suite in SUITES.values() for job in suite} | SUITES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(jobs))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rehearse", action="store_true", help="tiny inputs, to see that it all runs")
    parser.add_argument("--out", help="write the raw rows to this JSON file")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # torcheval logs every absent class
    compileall.compile_dir(gpuloss.__path__[0], quiet=2)  # as an installer does; start-up times depend on it
    bench = Bench(arguments.device, arguments.rehearse, arguments.out)
    left_out = ("programs", "combinations") if bench.gpu else ("chart",)  # the GPU's run has a time limit
    for name in arguments.jobs or [name for name in SUITES if arguments.rehearse or name not in left_out]:
        for job in jobs[name]:
            bench.run(job)
    return 0 if bench.summarize() else 1


if __name__ == "__main__":
    sys.exit(main())

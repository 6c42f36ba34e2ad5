"""Run a Python program on the software device: ``python -m tests.support.software_device -m gpuloss doctor``."""

import argparse
import json
import runpy
import sys
from pathlib import Path

from . import counting, finish, install
from .cards import CARDS


def _parse():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory-size", type=int, default=CARDS[0].memory_size, help="of each card, in bytes")
    parser.add_argument("--compute-capability", type=int, default=CARDS[0].compute_capability, help="such as 80")
    parser.add_argument("--counts", type=Path, help="write what the program asked of the device there, as JSON")
    program = parser.add_mutually_exclusive_group(required=True)
    program.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments")
    program.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="Python code and its arguments")
    return parser.parse_args()


def _run(arguments):
    if arguments.module:
        sys.argv = list(arguments.module)
        runpy.run_module(arguments.module[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = ["-c", *arguments.code[1:]]
        exec(arguments.code[0], {"__name__": "__main__"})


def main():
    arguments = _parse()
    for card in CARDS:
        card.memory_size, card.compute_capability = arguments.memory_size, arguments.compute_capability
    install()
    with counting() as counts:
        try:
            _run(arguments)
        finally:
            finish()
            if arguments.counts:
                facts = vars(counts) | {"cards": sorted(counts.cards), "programs": len(counts.programs)}
                arguments.counts.write_text(json.dumps(facts))


main()

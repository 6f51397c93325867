"""Parses the command line, and turns a user's mistakes into short messages."""

import sys
from collections.abc import Sequence

import tyro

import spikeloop
from spikeloop.cli import status
from spikeloop.cli.commands import evaluate, export, train
from spikeloop.errors import SpikeloopError


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if list(arguments) == ["--version"]:
        print(f"spikeloop {spikeloop.__version__}")
        return status.OK
    try:
        return tyro.extras.subcommand_cli_from_dict(
            {"train": train, "eval": evaluate, "export": export},
            prog="spikeloop",
            description="Teach a small spiking neural network to control a machine.",
            args=arguments or ["--help"],
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
    except (SpikeloopError, OSError) as error:
        print(f"spikeloop: {error}", file=sys.stderr)
        return status.BAD_INPUT
    except KeyboardInterrupt:
        return status.INTERRUPTED

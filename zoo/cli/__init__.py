"""The `zoo` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`.

Those modules import the heavy libraries inside `run`, which keeps `--help` quick.
"""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from zoo.cli.arguments import Parser
from zoo.errors import JobError, ZooError, unknown_name
from zoo.workers import imports_kept_from_the_collector

COMMANDS = {
    "train": "Train an agent",
    "enjoy": "Watch or score a trained agent",
    "compare": "Train algorithms on envs over several seeds, and compare them",
    "plot": "Tables and learning curves of existing runs",
    "benchmark": "Replay stored agents",
    "list": "Show the algorithms and the local runs",
    "record_video": "Film an agent, as MP4 or GIF",
    "collect": "Record an agent's or a rule's play as a table or a Minari dataset",
    "distill": "Turn an agent into one small tree",
    "explain": "Show what a forest or a tree looks at, and why it acts",
    "export": "Write an agent as ONNX, C or Python",
    "push_to_hub": "Publish an agent on the Hugging Face Hub",
    "load_from_hub": "Download an agent, ours or RL Zoo's",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit status."""
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print("usage: zoo COMMAND [options]\n\ncommands:")
            print("\n".join(f"  {name:16}{summary}" for name, summary in COMMANDS.items()))
            return 0
        if command not in COMMANDS:
            raise unknown_name("command", command, COMMANDS)
        module = import_module(f"zoo.cli.{command}")
        parser = Parser(prog=f"zoo {command}", description=COMMANDS[command])
        module.add_arguments(parser)
        args = parser.parse_all(arguments)
        # As with `python train.py`, the packages that the user names may be in the working folder.
        sys.path.append(str(Path.cwd()))
        _import_libraries()
        return int(module.run(args) or 0)
    except BrokenPipeError:  # as after `| head`; Python would otherwise complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except JobError as error:
        print("error:", error, file=sys.stderr)
        return 1
    except (ZooError, OSError) as error:
        print("error:", " ".join(str(error).split()), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


@cache
def _import_libraries() -> None:
    with imports_kept_from_the_collector():
        import_module("zoo.experiment.agents")

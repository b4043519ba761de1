"""The `trackjax` console script, which hands over to one command.

A command is a module of this package whose docstring is its help, with `define_flags(values)` and
`run(arguments, values)`. It imports the heavy packages inside `run`, so that `--help` is quick.
"""

import contextlib
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from absl import flags

from trackjax.errors import InputError, InputNote, is_out_of_memory

COMMANDS = {
    "demo": "Render a scene with known truth, track it and score it.",
    "track": "Track everything in a video.",
    "review": "Write a page on which to check and mend a run's doubtful moments.",
    "correct": "Write a run again with corrections, units, zones or bins, with no new tracking.",
    "export": "Write a run for movement, as a GEFF graph, or for the Cell Tracking Challenge.",
    "follow": "Follow one target from its box in the first frame.",
    "pick": "Find a target's box, by dragging it or from a picture with axes.",
    "score": "Score any tracker's output against the truth.",
    "learn-filters": "Train a bank of filters with a CRBM.",
    "select-filters": "Keep the filters that best tell annotated objects from their surroundings.",
    "sweep": "Run a grid of settings in one compiled program, on every device.",
    "distil": "Teach a VGG-M from a hub network, as a start for pretrain.",
    "pretrain": "Pre-train the gated VGG-M of follow's paper preset.",
    "trax": "Serve follow to the VOT toolkit.",
}
_HELP_FLAGS = {"-h", "-help", "--help", "--helpfull", "--helpshort"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs `trackjax ARGV` and returns its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # a path need not be valid text
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv), own_process=argv is None)
        sys.stdout.flush()
    except BrokenPipeError:  # as from `| head`; Python would flush, and fail, again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, flags.Error, OSError) as error:
        print("trackjax:", " ".join(str(error).splitlines()), file=sys.stderr)
        return 1
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        print("trackjax: out of memory; try a lower --scale or smaller settings", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("trackjax: interrupted", file=sys.stderr)
        return 130
    return 0


def _dispatch(argv: list[str], own_process: bool) -> None:
    if not argv or argv[0] in _HELP_FLAGS:
        print("Usage: trackjax COMMAND [--help]\n")
        print("\n".join(f"  {name:16}{job}" for name, job in COMMANDS.items()))
        return
    if argv[0] not in COMMANDS:
        raise InputError(f"unknown command {argv[0]!r}; there are: {', '.join(COMMANDS)}")
    command = importlib.import_module(f"trackjax.cli.{argv[0].replace('-', '_')}")
    values = flags.FlagValues()
    command.define_flags(values)
    if _HELP_FLAGS.intersection(argv):
        print(f"{command.__doc__}\nFlags:\n{_describe(values)}")
        return
    arguments = values(argv)[1:]
    gc.set_threshold(700, 10, 1000)  # full collections during the imports would cost 0.2 s
    if argv[0] not in ("pick", "score", "review", "correct", "export"):  # which have no use for JAX
        from trackjax.runner import cache, hosts, programs

        if own_process:
            hosts.share_memory()
            hosts.tune_process(frames_in_parallel=argv[0] == "track")
        folder = cache.enable_cache()
        programs.keep_in(folder if own_process else None)
    with _plain_notes():
        command.run(arguments, values)
    if own_process:
        gc.freeze()  # or Python would collect its garbage, only to exit


@contextlib.contextmanager
def _plain_notes() -> Iterator[None]:
    """Prints each note on an input once, as a line of its own."""
    usual, seen = warnings.showwarning, set()

    def show(message: Any, category: type[Warning], *rest: Any) -> None:
        if category is not InputNote:
            usual(message, category, *rest)
        elif str(message) not in seen:
            seen.add(str(message))
            print("trackjax:", message, file=sys.stderr)

    with warnings.catch_warnings(action="always", category=InputNote):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def _describe(values: flags.FlagValues) -> str:
    lines = []
    for name in sorted(values):
        flag = values[name]
        text = flag.help.split(";\n")[0]  # absl appends boilerplate to repeatable flags
        default = f" (default: {flag.default})" if flag.default not in (None, False, []) else ""
        lines.append(flags.text_wrap(f"--{name}: {text}{default}", 100, "      ", "  "))
    return "\n".join(lines)

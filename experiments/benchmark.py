"""Speed and memory of both trackers beside their peers, each case in turn in a process of its own.

  track, track_paper, follow, follow_paper, crbm    each beside its peer or reference
  stages     the machine's limits, and each heavy stage as a share of them
  start      seconds until a first and a second run are tracking, and until --help answers
  sweeps     16 settings in a sweep, beside 16 single runs
  scaling    time and memory at up to ten times the frames, pixels and subtrackers
  long, crowd    100,000 frames, and 500 animals; these two run only if asked for

The peers need an environment of their own; docs/speed.md says how to make it. Without it, or
without --targets or --peer_models, the figures that need them are left out.

./launch.sh experiments/benchmark.py MOT15/PETS09-S2L1 --targets=OTB9 --peer_python=peers/bin/python
"""

from pathlib import Path

import pandas as pd
from absl import app, flags

from experiments.speed import peers, scaling, stages, start, sweeps
from experiments.speed.measuring import Inputs, in_own_process
from trackjax.cli.shared_flags import define_path
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import write_table

CASES = {
    "track": peers.track,
    "track_paper": peers.track_paper,
    "follow": peers.follow,
    "follow_paper": peers.follow_paper,
    "crbm": peers.crbm_steps,
    "stages": stages.measure,
    "start": start.measure,
    "sweeps": sweeps.measure,
    "scaling": scaling.measure,
    "long": scaling.long,
    "crowd": scaling.crowd,
}
CHOSEN = flags.DEFINE_list("cases", list(CASES)[:-2], "Which to run.")
TARGETS = define_path("targets", None, "A folder of sequences with one target each.")
PEER_PYTHON = define_path("peer_python", None, "The Python of the peers' environment.")
PEER_MODELS = define_path("peer_models", None, "The folder of OpenCV's trackers' networks.")
OUT = define_path("out", "out/benchmark", "The folder for a table of each case, and plots.")


def main(argv: list[str]) -> None:
    if len(argv) != 2 or not set(CHOSEN.value) <= set(CASES):
        raise app.UsageError(f"give one video or sequence, and cases from {list(CASES)}")
    targets = Path(TARGETS.value) if TARGETS.value else None
    others = PEER_PYTHON.value, PEER_MODELS.value
    inputs = Inputs(find_sequences(argv[1])[0], targets, *others, Path(OUT.value))
    inputs.out.mkdir(parents=True, exist_ok=True)
    for case in CHOSEN.value:
        table = pd.DataFrame(in_own_process(CASES[case], inputs)).round(2)
        if not table.empty:
            write_table(inputs.out / f"{case}.csv", table)
            print(f"\n{case}\n{table.to_string(index=False, na_rep='')}", flush=True)


if __name__ == "__main__":
    app.run(main)

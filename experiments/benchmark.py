"""Speed and memory, each case in turn in a process of its own. Linux only.

Whole commands, which a rerun does not time again:
  long         the scene repeated to 10,000 frames, with and without learning
  scenes       each of --scenes, with its detector
  detections   --detected repeated to 10,000 frames, with its det/det.txt
  sweep        16 settings in a sweep, beside 16 single runs
  live         track_live on a file and on a stream, beside the command with --causal
  features     outputs, library and live loop, on the scene, on 4K and on 500 animals
Without starting or compiling:
  track_paper, follow_paper, crbm    each beside its peer or reference
  host         the scene's run with every compiled program replayed
  crowd        a frame's time with 100 animals and with 1,000
  stages       the machine's limits, and each heavy stage as a share of them
  sweeps       those of the other trackers
  scaling      time and memory at up to ten times the frames, pixels and subtrackers

docs/methods/speed.md says how to install the peers. follow_benchmark.py times the default `follow`.
Figures that need a flag which is not given are left out.

./launch.sh experiments/benchmark.py MOT13/PETS09-S2L1 --cases=long \\
    --peer='long:peers/bin/python experiments/mog2_peer.py {sequence}/video.mp4 --out={out}'
"""

from pathlib import Path

import pandas as pd
from absl import app, flags

from experiments.speed import crowd, host, peers, scaling, stages, sweeps, whole
from experiments.speed.measuring import Inputs, in_own_process
from trackjax.cli.shared_flags import define_path
from trackjax.io.sequences import find_sequences
from trackjax.io.tables import write_table

CASES = {
    "long": whole.long,
    "scenes": whole.scenes,
    "detections": whole.detections,
    "sweep": whole.sweep,
    "live": whole.live,
    "features": whole.features,
    "track_paper": peers.track_paper,
    "follow_paper": peers.follow_paper,
    "crbm": peers.crbm_steps,
    "host": host.measure,
    "crowd": crowd.measure,
    "stages": stages.measure,
    "sweeps": sweeps.measure,
    "scaling": scaling.measure,
}
CHOSEN = flags.DEFINE_list("cases", list(CASES), "Which to run.")
SCENES = define_path("scenes", None, "A folder of MOTChallenge sequences, each with video.mp4.")
DIVIDING = flags.DEFINE_list("divide", [], "Those of them whose objects divide.")
DETECTED = define_path("detected", None, "Such a sequence with det/det.txt.")
TARGETS = define_path("targets", None, "A folder of sequences with one target each.")
PEERS = flags.DEFINE_multi_string(
    "peer", [], "CASE:COMMAND, in which {sequence}, {out} and {divide} are filled in. May repeat."
)
PEER_PYTHON = define_path("peer_python", None, "A Python with PyTorch, for follow_paper.")
OUT = define_path("out", "out/benchmark", "The folder for a table of each case, and plots.")


def main(argv: list[str]) -> None:
    if len(argv) != 2 or not set(CHOSEN.value) <= set(CASES):
        raise app.UsageError(f"give one sequence with video.mp4, and cases from {list(CASES)}")
    commands: dict[str, list[str]] = {"long": [], "scenes": [], "detections": []}
    for case, _, command in (each.partition(":") for each in PEERS.value):
        if case not in commands:
            raise app.UsageError(f"a peer is for one of {list(commands)}, not {case!r}")
        commands[case].append(command)
    folders = (Path(each.value) if each.value else None for each in (SCENES, DETECTED, TARGETS))
    scenes, detected, targets = folders
    others = DIVIDING.value, commands, PEER_PYTHON.value, Path(OUT.value).absolute()
    inputs = Inputs(find_sequences(argv[1])[0], scenes, detected, targets, *others)
    inputs.out.mkdir(parents=True, exist_ok=True)
    for case in CHOSEN.value:
        table = pd.DataFrame(in_own_process(CASES[case], inputs)).round(2)
        if not table.empty:
            write_table(inputs.out / f"{case}.csv", table)
            print(f"\n{case}\n{table.to_string(index=False, na_rep='')}", flush=True)


if __name__ == "__main__":
    app.run(main)

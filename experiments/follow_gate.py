"""Pre-trains the default preset's gate, from layer 2 to layer 3 of the frozen ResNet-18.

A location head is fitted to one frame and tested on another of the same video, and the gate
follows the gradient of that test error through the fit.

./launch.sh experiments/follow_gate.py DATASET --out=trackjax/assets/resnet-gate.safetensors
"""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import app, flags
from jaxtyping import Array

from trackjax.cli.shared_flags import define_path
from trackjax.gated.vggm import Params
from trackjax.geometry.boxes import from_corner
from trackjax.io.annotations import read_target_boxes
from trackjax.io.frames import open_frames
from trackjax.io.sequences import Sequence
from trackjax.io.training_videos import cut_patch, select_sequences
from trackjax.io.weights.backbone import GATE_KIND, load_backbone
from trackjax.io.weights.tensors import save_tensors
from trackjax.single import heads
from trackjax.single.features import GATE, Pyramid, join, pixel_step, run_backbone
from trackjax.single.learning import fit_afresh
from trackjax.single.settings import Hparams, Spec

OUT = define_path("out", None, "The file to write.", required=True)
STEPS = flags.DEFINE_integer("steps", 100, "Steps of Adam.")
SPEC, HPARAMS = Spec(gate=True), Hparams()
FRAMES, PAIRS, HELD_OUT = 16, 8, 2


def observe(sequence: Sequence, weights: Params, random: np.random.Generator) -> tuple:
    """Feature maps of some frames, with the target off the middle, and its box in each."""
    assert sequence.frames is not None
    truth = read_target_boxes(sequence)
    chosen = random.choice(np.flatnonzero(np.isfinite(truth[:, 0])), FRAMES)
    patches, boxes = [], []
    for frame in open_frames(sequence.frames).read():
        for _ in range(np.count_nonzero(chosen == frame.index)):
            box = from_corner(truth[frame.index])
            scale, offset = np.asarray(pixel_step(HPARAMS, box)), random.uniform(-16, 16, 2)
            region = np.r_[box[:2] - offset * scale, scale * SPEC.patch_size]
            patches.append(cut_patch(frame.image, region, SPEC.patch_size))
            boxes.append(np.r_[offset, box[2:] / scale])
    pyramid = jax.jit(run_backbone)(weights, np.stack(patches).astype(np.float32))
    return {name: pyramid[name] for name in ("layer2", "layer3")}, np.stack(boxes)


def test_error(gate: Params, pyramid: Pyramid, boxes: Array) -> Array:
    """The error on the second map of a head that was fitted to the first."""
    head, pyramid = heads.location_head(SPEC, HPARAMS), join(SPEC, {"gate": gate}, pyramid)
    first, second = (jax.tree.map(lambda x, i=i: x[i : i + 1], pyramid) for i in range(2))
    filters = fit_afresh(head, first, boxes[:1], rounds=6).filters
    lattices, labels = jax.vmap(head.targets)(boxes[1:])
    scores = heads.total(heads.score(head, filters, second, lattices))
    return (head.emphasis(labels, scores) * (scores - labels) ** 2).mean()


def main(argv: list[str]) -> None:
    if len(argv) != 2:
        raise app.UsageError("give one folder of annotated sequences")
    random, weights = np.random.default_rng(0), {"backbone": load_backbone()}
    sequences = select_sequences(Path(argv[1])).kept
    sequences = [sequences[i] for i in random.permutation(len(sequences))]
    videos = jax.tree.map(lambda *x: np.stack(x), *(observe(s, weights, random) for s in sequences))

    def draw(low: int, high: int) -> tuple:
        owners, frames = (
            random.integers(low, high, (PAIRS, 1)),
            random.integers(FRAMES, size=(PAIRS, 2)),
        )
        return jax.tree.map(lambda x: x[owners, frames], videos)

    @jax.jit
    @jax.value_and_grad
    def loss(gate: Params, batch: tuple) -> Array:
        return jax.vmap(test_error, (None, 0, 0))(gate, *batch).mean()

    held_out = [draw(0, HELD_OUT) for _ in range(8)]
    gate = GATE.init(jax.random.key(0), jnp.zeros((1, 9, 9, 128)))["params"]
    before = np.mean([loss(gate, batch)[0] for batch in held_out])
    optimizer = optax.adam(optax.cosine_decay_schedule(1e-4, STEPS.value))
    moments, descend = optimizer.init(gate), jax.jit(optimizer.update)
    for _ in range(STEPS.value):
        updates, moments = descend(loss(gate, draw(HELD_OUT, len(sequences)))[1], moments)
        gate = optax.apply_updates(gate, updates)
    ratio = float(np.mean([loss(gate, batch)[0] for batch in held_out]) / before)
    names = [sequence.name for sequence in sequences]
    provenance = {
        "made_by": "experiments/follow_gate.py",
        "steps": STEPS.value,
        "trained_on": names[HELD_OUT:],
        "validated_on": names[:HELD_OUT],
        "error_ratio": round(ratio, 3),
    }
    save_tensors(Path(OUT.value), GATE_KIND, jax.tree.map(np.float16, gate), provenance)
    print(f"error on {', '.join(names[:HELD_OUT])}, left out: {ratio:.3f} of that with no gate")


if __name__ == "__main__":
    app.run(main)

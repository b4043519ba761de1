"""Rendered scenes with exact truth, for the demo, the tests and the benchmarks."""

from trackjax.io.scenes.arenas import cell_scene, swarm_scene
from trackjax.io.scenes.herd import herd_scene
from trackjax.io.scenes.scene import Scene, write_scene
from trackjax.io.scenes.streets import demo_scene, mixed_size_scene

__all__ = [
    "Scene",
    "cell_scene",
    "demo_scene",
    "herd_scene",
    "mixed_size_scene",
    "swarm_scene",
    "write_scene",
]

"""The gated VGG-M in PyTorch, in float32, scoring 64 crops a frame, for benchmark.py.

It tries both memory layouts and several batch sizes, and prints the quickest as JSON.

python vggm_peer.py WEIGHTS VIDEO X Y W H
"""

import itertools
import json
import sys
import time
from typing import Any

import cv2
import numpy as np
import torch
from peak_memory import peak_mb
from safetensors.numpy import load_file
from torch.nn import functional

CANDIDATES, SIDE = 64, 96
MEAN = torch.tensor([122.8, 114.9, 101.6])


def forward(weights: dict[str, Any], crops: Any, layout: Any) -> Any:
    def conv(name: str, maps: Any, stride: int = 1, padding: int = 1) -> Any:
        kernel, bias = weights[f"{name}/kernel"], weights[f"{name}/bias"]
        return functional.conv2d(maps, kernel, bias, stride, padding)

    def dense(name: str, values: Any) -> Any:
        return torch.addmm(weights[f"{name}/bias"], values, weights[f"{name}/kernel"])

    def pool(maps: Any) -> Any:
        return functional.max_pool2d(maps, 3, 2, ceil_mode=True)

    maps = (crops - MEAN).permute(0, 3, 1, 2).contiguous(memory_format=layout)
    for name, padding in (("conv1", 0), ("conv2", 1)):
        maps = conv(name, maps, 2, padding).relu_()
        maps = pool(functional.local_response_norm(maps, 5, 5e-4, 0.75, 2))
    conv5 = conv("conv5", conv("conv4", conv("conv3", maps).relu_()).relu_()) + conv("gate", maps)
    flat = pool(conv5.relu_()).permute(0, 2, 3, 1).flatten(1)
    return dense("fc8", dense("fc7", dense("fc6", flat).relu_()).relu_())


def score_frame(
    weights: dict[str, Any], video: Any, box: np.ndarray, layout: Any, batch: int
) -> float:
    """The seconds to decode a frame and score its candidates."""
    start, image = time.perf_counter(), cv2.cvtColor(video.read()[1], cv2.COLOR_BGR2RGB)
    centres = box[:2] + box[2:] * np.random.default_rng(0).normal(0.5, 0.3, (CANDIDATES, 2))
    size = (1.3 * box[2:]).astype(int).tolist()
    crops = [cv2.resize(cv2.getRectSubPix(image, size, centre), (SIDE, SIDE)) for centre in centres]
    for part in torch.from_numpy(np.stack(crops)).float().split(batch):
        forward(weights, part, layout)
    return time.perf_counter() - start


@torch.inference_mode()
def main(path: str, video_path: str, *numbers: str) -> None:
    stored = {name: torch.from_numpy(array).float() for name, array in load_file(path).items()}
    video, box, times = cv2.VideoCapture(video_path), np.array(numbers, float), []
    for layout, batch in itertools.product(
        [torch.contiguous_format, torch.channels_last], [16, CANDIDATES]
    ):
        weights = {
            name: array.permute(3, 2, 0, 1).contiguous(memory_format=layout)
            if array.ndim == 4
            else array
            for name, array in stored.items()
        }
        times.append(np.median([score_frame(weights, video, box, layout, batch) for _ in range(3)]))
    crop = torch.from_numpy(np.random.default_rng(0).uniform(0, 255, (1, SIDE, SIDE, 3))).float()
    figures = {
        "frames_per_second": 1 / min(times),
        "peak_mb": peak_mb(),
        "logits": forward(weights, crop, layout)[0].tolist(),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""A picture of the examples that a detector learned from."""

import cv2
import numpy as np

from trackjax.multi.examples.example import Example
from trackjax.multi.scene.background import Background

_SIDE, _COLUMNS, _MOST = 96, 10, 80


def sheets_png(sheets: list[np.ndarray]) -> bytes:
    return cv2.imencode(".png", np.concatenate(sheets)[..., ::-1])[1].tobytes()


def examples_sheet(background: Background, examples: list[Example]) -> np.ndarray:
    """Each example in its surroundings, outlined. Of very many, an even share is shown."""
    distinct = list({id(example): example for example in examples}.values())
    shown = distinct[:: len(distinct) // (_MOST + 1) + 1]
    sheet = np.zeros((_SIDE * -(-len(shown) // _COLUMNS), _SIDE * _COLUMNS, 3), np.uint8)
    for index, example in enumerate(shown):
        margin = max(example.mask.shape) // 4 + 2
        window, mask = example.surroundings(margin, background.image.shape)
        size = [max(1, side * (_SIDE - 2) // max(mask.shape)) for side in mask.shape[::-1]]
        image = cv2.resize(background.samples[example.sample][window], size)
        mask = cv2.resize(mask.astype(np.float32), size) > 0.5
        image[mask > cv2.erode(mask.view(np.uint8), np.ones((3, 3)))] = 255, 220, 0
        top, left = (_SIDE * place for place in divmod(index, _COLUMNS))
        sheet[top : top + size[1], left : left + size[0]] = image
    return sheet

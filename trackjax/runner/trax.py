"""A TraX server, through which the VOT toolkit runs a tracker."""

from pathlib import Path

import cv2
import numpy as np

from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.runner.follower import Follower


def serve(follower: Follower, masks: bool = False) -> None:
    """Answers the toolkit's requests until it says to quit.

    If the follower gives `masks`, a target that is given as a mask is answered with masks.
    """
    try:
        import trax
    except ImportError:
        raise InputError("the TraX protocol needs one more package: pip install vot-trax") from None

    formats = [trax.Region.RECTANGLE] + [trax.Region.MASK] * masks
    with trax.Server(formats, [trax.Image.PATH], tracker_name="trackjax") as server:
        while (request := server.wait()).type != trax.TraxStatus.QUIT:
            image = _read_bgr(Path(request.image["color"].path()))
            if request.type == trax.TraxStatus.INITIALIZE:
                region, _ = request.objects[0]
                outlined = region.type == trax.Region.MASK
                box = (
                    cv2.boundingRect(region.array(normalize=True)) if outlined else region.bounds()
                )
                follower.init(image, box)
            else:
                follower.update(image)
            if outlined:
                reply = trax.Mask.create(np.ascontiguousarray(follower.mask, np.uint8))
            else:
                reply = trax.Rectangle.create(*follower.box.tolist())
            server.status([(reply, {"confidence": follower.confidence})])


def _read_bgr(path: Path) -> np.ndarray:
    return next(open_frames([path]).read()).image[..., ::-1]

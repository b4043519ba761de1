"""A TraX server, through which the VOT toolkit runs a tracker."""

from pathlib import Path

import numpy as np

from trackjax.errors import InputError
from trackjax.io.frames import open_frames
from trackjax.runner.follower import Follower


def serve(follower: Follower) -> None:
    """Answers the toolkit's requests until it says to quit."""
    try:
        import trax
    except ImportError:
        raise InputError("the TraX protocol needs one more package: pip install vot-trax") from None

    with trax.Server([trax.Region.RECTANGLE], [trax.Image.PATH], tracker_name="trackjax") as server:
        while (request := server.wait()).type != trax.TraxStatus.QUIT:
            image = _read_bgr(Path(request.image["color"].path()))
            if request.type == trax.TraxStatus.INITIALIZE:
                region, _ = request.objects[0]
                follower.init(image, region.bounds())
            else:
                follower.update(image)
            box = trax.Rectangle.create(*follower.box.tolist())
            server.status([(box, {"confidence": follower.confidence})])


def _read_bgr(path: Path) -> np.ndarray:
    return next(open_frames([path]).read()).image[..., ::-1]

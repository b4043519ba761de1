"""The paper preset in plain NumPy and OpenCV, one subtracker and one filter at a time."""

import cv2
import numpy as np

from tests.reference.filters import respond

MASK_LEVELS, LEAST_PEAK = 31, 1e-9


def normalise(mass):
    mass = mass + 1e-30
    return mass / mass.sum()


def quantise(response, bins, knee):
    centred = response - response.mean()
    squashed = centred / (np.abs(centred) + knee * centred.std() + 1e-6)
    return np.clip((squashed + 1) * (bins / 2), 0, bins - 1).astype(np.uint8)


def observe(spec, hparams, filters, image):
    responses = respond(filters, image, spec.cell)
    planes = np.ascontiguousarray(responses.transpose(2, 0, 1))
    return np.stack([quantise(plane, spec.bins, hparams.bin_knee) for plane in planes])


def correlate(image, template):
    return np.maximum(cv2.filter2D(image, -1, template, borderType=cv2.BORDER_CONSTANT), 0)


def convolve(image, kernel):
    return correlate(image, kernel[::-1, ::-1].copy())


def blur(grid, sigma):
    size = (min(2 * len(grid) - 1, 2 * int(6 * sigma) + 3),) * 2
    return normalise(cv2.GaussianBlur(grid, size, sigma, borderType=cv2.BORDER_CONSTANT))


def around(centre, radius, margin):
    """Slices of the window round a cell, in an image with `margin` cells of padding."""
    x, y = np.asarray(centre) + margin
    return slice(y - radius, y + radius + 1), slice(x - radius, x + radius + 1)


def shifted(grid, offset):
    move = np.array([[1, 0, -offset[0]], [0, 1, -offset[1]]], float)
    return cv2.warpAffine(grid, move, grid.shape, flags=cv2.INTER_NEAREST)


def mutual_information(target, background):
    marginal = (target + background) / 2
    return sum((p / 2 * np.log2(p / marginal)).sum(-1) for p in (target, background))


def detect(spec, hparams, binned, mask, visible, learned):
    """Eqs. 1-4. Returns the fused map and the measured target distributions."""
    mask = np.round(mask * MASK_LEVELS) / MASK_LEVELS
    inside, outside = (mask * visible).ravel(), ((1 - mask) * visible).ravel()
    cells = binned.reshape(len(binned), -1)
    counts = np.array(
        [[np.bincount(each, side, spec.bins) for each in cells] for side in (inside, outside)]
    )
    counts = (counts + 1e-30) / (counts + 1e-30).sum(-1, keepdims=True)
    target, background = (
        1 - hparams.histogram_floor
    ) * counts + hparams.histogram_floor / spec.bins
    information = mutual_information(target, background)
    best = np.argsort(-information, kind="stable")[: spec.chosen_features]
    weights = normalise(information[best] * np.sqrt(target[best] * learned[best]).sum(-1))
    ratio = target / (target + background)
    if not hparams.ratio_saturation:
        ratio = target / background / (target / background).max(1, keepdims=True)
    fused = sum(weight * ratio[n][binned[n]] for weight, n in zip(weights, best, strict=True))
    return fused * visible, target


def box_of(shape, hparams):
    """The core's mean, and its (width, height, degrees), in cells."""
    height = (shape / shape.max()) ** 16
    core = shape * height / (height + hparams.box_threshold**16)
    m = cv2.moments(core / core.sum())
    covariance = np.array([[m["mu20"], m["mu11"]], [m["mu11"], m["mu02"]]]) + np.eye(2) / 12
    variances, axes = np.linalg.eigh(covariance)
    across = np.abs(axes[0]).argmax()
    sides = 2 * hparams.box_sigmas * np.sqrt(variances[[across, 1 - across]])
    angle = np.degrees(np.arctan(axes[1, across] / axes[0, across]))
    return np.array([m["m10"], m["m01"]]) - len(shape) // 2, sides, angle


def update(spec, hparams, subtrackers, binned):
    """One frame. A subtracker is a dict of centre, position, velocity, shape and target."""
    speed, radius, margin = spec.max_speed, spec.shape_radius, spec.window
    reach, size = speed + radius, np.array(binned.shape[:0:-1])
    binned = np.pad(binned, [(0, 0), (margin, margin), (margin, margin)])
    in_frame = np.pad(np.ones(size[::-1], bool), margin)
    claims, places, predictions = np.zeros(in_frame.shape), np.zeros(in_frame.shape), []
    for sef in subtrackers:
        velocity = blur(sef["velocity"], hparams.acceleration_sigma)
        position = normalise(convolve(sef["position"], velocity))
        shape = blur(sef["shape"], hparams.deformation_sigma)
        image = convolve(np.pad(shape, speed), position)
        claims[around(sef["centre"], reach, margin)] += image
        places[around(sef["centre"], speed, margin)] += position
        predictions.append((velocity, position, shape, image))

    updated, boxes = [], []
    for sef, (velocity, position, shape, image) in zip(subtrackers, predictions, strict=True):
        window, moves = around(sef["centre"], reach, margin), around(sef["centre"], speed, margin)
        visible = in_frame[window]
        mask = image if hparams.mask_lead else np.pad(sef["shape"], speed)
        fused, target = detect(
            spec, hparams, binned[:, *window], mask / mask.max(), visible, sef["target"]
        )
        ownership = image / (claims[window] + hparams.unclaimed)
        excess = np.maximum(fused - hparams.evidence_offset * fused[visible].mean(), 0)
        evidence = ownership * excess**hparams.evidence_power

        match = correlate(evidence, shape)[radius:-radius, radius:-radius]
        sharpened = (match / (match.max() + LEAST_PEAK)) ** hparams.position_sharpness
        measured = normalise(position / (places[moves] + 1e-6) * sharpened + 1e-6)
        position = normalise(measured * position) * in_frame[moves]
        move = np.array(np.unravel_index(position.argmax(), position.shape))[::-1] - speed
        velocity = normalise((correlate(measured, sef["position"]) + 1e-6) * velocity)
        velocity = (1 - hparams.velocity_floor) * velocity + hparams.velocity_floor / velocity.size

        seen = evidence[around(move, radius, reach)]
        seen = seen / (seen.max() + LEAST_PEAK) + hparams.shape_floor
        shape = normalise((shape + 1e-30) ** hparams.shape_memory * seen**hparams.shape_gain)
        mean, sides, angle = box_of(shape, hparams)
        centre = sef["centre"] + move
        boxes.append([*(centre + mean + 0.5) * spec.cell, *sides * spec.cell, angle])

        drift = np.clip(centre + np.round(mean).astype(int), 0, size - 1) - centre
        memory = hparams.target_memory
        past, present = (memory, 1 - memory) if hparams.target_tempering else (1, 1)
        target = sef["target"] ** past * target**present
        updated.append(
            {
                "centre": centre + drift,
                "position": normalise(shifted(position, move)),
                "velocity": velocity,
                "shape": normalise(shifted(shape, drift)),
                "target": target / target.sum(-1, keepdims=True),
            }
        )
    return updated, np.array(boxes)


def step(spec, hparams, filters, subtrackers, image):
    return update(spec, hparams, subtrackers, observe(spec, hparams, filters, image))


def from_state(state):
    """The jitted tracker's state, as this module keeps it."""
    fields = state.sef._asdict() | {"target": state.target}
    arrays = {n: np.asarray(v, int if n == "centre" else float) for n, v in fields.items()}
    return [dict(zip(arrays, values, strict=True)) for values in zip(*arrays.values(), strict=True)]

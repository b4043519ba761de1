"""The gated VGG-M in NumPy, one output pixel at a time, for one image, and its file."""

import math

import numpy as np
import scipy.io


def conv(maps, layer, stride=1, padding=1):
    kernel = np.float64(layer["kernel"])
    size = len(kernel)
    maps = np.pad(maps, [(padding, padding), (padding, padding), (0, 0)])
    rows, columns = ((side - size) // stride + 1 for side in maps.shape[:2])
    result = np.empty((rows, columns, kernel.shape[-1]))
    for y, x in np.ndindex(rows, columns):
        window = maps[y * stride : y * stride + size, x * stride : x * stride + size]
        result[y, x] = np.tensordot(window, kernel, 3)
    return result + np.float64(layer["bias"])


def normalise(maps):
    result = np.empty_like(maps)
    for channel in range(maps.shape[-1]):
        energy = (maps[..., max(channel - 2, 0) : channel + 3] ** 2).sum(-1)
        result[..., channel] = maps[..., channel] / (2 + 1e-4 * energy) ** 0.75
    return result


def pool(maps):
    side = math.ceil((len(maps) - 3) / 2) + 1
    result = np.empty((side, side, maps.shape[-1]))
    for y, x in np.ndindex(side, side):
        result[y, x] = maps[2 * y : 2 * y + 3, 2 * x : 2 * x + 3].max((0, 1))
    return result


def relu(values):
    return np.maximum(values, 0)


def dense(values, layer):
    return values @ np.float64(layer["kernel"]) + np.float64(layer["bias"])


def forward(params, crop, gate_source):
    """fc7 and fc8."""
    crop = crop - np.array([122.8, 114.9, 101.6])
    maps = {"conv1": pool(normalise(relu(conv(crop, params["conv1"], 2, 0))))}
    maps["conv2"] = pool(normalise(relu(conv(maps["conv1"], params["conv2"], 2))))
    maps["conv3"] = relu(conv(maps["conv2"], params["conv3"]))
    maps["conv4"] = relu(conv(maps["conv3"], params["conv4"]))
    conv5 = conv(maps["conv4"], params["conv5"])
    maps["conv1"] = pool(pool(maps["conv1"][:21, :21]))
    if gate_source != "none":
        conv5 += conv(maps[gate_source], params["gate"], 1, len(params["gate"]["kernel"]) // 2)
    fc7 = relu(dense(relu(dense(pool(relu(conv5)).ravel(), params["fc6"])), params["fc7"]))
    return fc7, dense(fc7, params["fc8"])


def write_matconvnet(path, params, old):
    layers = []
    for name in (f"conv{number}" for number in range(1, 6)):
        kernel, bias = params[name]["kernel"], params[name]["bias"][:, None]
        cell = np.empty(2, object)
        cell[:] = kernel, bias
        values = {"filters": kernel, "biases": bias.T} if old else {"weights": cell}
        layers += [
            {"name": name, "type": "conv", **values},
            {"name": f"relu{name[-1]}", "type": "relu"},
        ]
    meta = {"normalization": {"averageImage": np.full((224, 224, 3), [120.0, 110, 100])}}
    scipy.io.savemat(
        path, {"layers": np.array(layers, object), **(meta if old else {"meta": meta})}
    )

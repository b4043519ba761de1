"""A bank's response in plain NumPy and OpenCV."""

import cv2
import numpy as np


def whiten(grey, margin=16):
    height, width = grey.shape
    rows, columns = (cv2.getOptimalDFTSize(side + 2 * margin) for side in grey.shape)
    below, right = rows - height - margin, columns - width - margin
    padded = cv2.copyMakeBorder(grey, margin, below, margin, right, cv2.BORDER_REFLECT)
    frequency = np.hypot(np.fft.fftfreq(rows)[:, None], np.fft.rfftfreq(columns)).astype(grey.dtype)
    gain = frequency * np.exp(-np.square(np.square(frequency / 0.4)))
    white = np.fft.irfft2(np.fft.rfft2(padded) * gain, padded.shape)
    return white[margin : margin + height, margin : margin + width]


def preprocess(image, channels=1):
    pixels = np.asarray(image, np.float32)
    if channels == 3:
        return (pixels - 118.380948) / 61.896913
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    white = whiten(grey - grey.mean())
    return ((white - white.mean()) / max(white.std(), 0.01))[..., None]


def respond(filters, image, stride=1):
    """(rows, columns, count) responses of (count, size, size, channels) filters to an RGB image."""
    filters = np.asarray(filters, np.float32)
    size, channels = filters.shape[2:]
    prepared = preprocess(image, channels)
    rows, columns = (-(-side // stride) for side in prepared.shape[:2])
    start = size - (size - stride) // 2
    padded = np.pad(prepared, ((size, size + stride), (size, size + stride), (0, 0)), "symmetric")
    padded = padded[start:, start:][: (rows - 1) * stride + size, : (columns - 1) * stride + size]
    planes = cv2.split(padded)
    maps = np.zeros((len(filters), rows, columns), np.float32)
    for response, kernel in zip(maps, filters, strict=True):
        for channel, plane in enumerate(planes):
            dense = cv2.filter2D(plane, -1, kernel[..., channel], anchor=(0, 0))
            response += dense[::stride, ::stride][:rows, :columns]
    return maps.transpose(1, 2, 0)

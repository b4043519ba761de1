"""`python -m trackjax.requirements` lists what trackjax needs, less OpenCV.

OpenCV's wheels overwrite each other, so someone who has one installs the rest from this list.
"""

import importlib.metadata


def without_opencv() -> list[str]:
    needed = importlib.metadata.requires("trackjax") or []
    return [line for line in needed if not line.startswith("opencv") and "extra ==" not in line]


if __name__ == "__main__":
    print("\n".join(without_opencv()))

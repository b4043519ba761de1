"""Reading frames from the one stack of images in an HDF5 file."""

import json
from pathlib import Path
from typing import Any

from trackjax.errors import InputError
from trackjax.io.footage.arrays import open_array
from trackjax.io.footage.axes import Depth
from trackjax.io.footage.stacks import StackReader

HDF5_SUFFIXES = {".h5", ".hdf5"}
_LEAST_SIDE = 5  # narrower arrays are tables of points, boxes or colours
_LISTED = 8


def open_hdf5(path: Path, channel: int | None, z: Depth) -> StackReader:
    """The file's only stack, which is read as it is used. HDF5 has no usual place for times."""
    import h5py  # here, since few runs need it and every run would wait for it

    try:
        file, names = h5py.File(path, "r", locking=False), list[str]()
        file.visit(names.append)
        stack = _only_stack(path, {n: file[n] for n in names if _is_stack(file[n])})
        filters = stack.id.get_create_plist()
        for number, *_ in map(filters.get_filter, range(filters.get_nfilters())):
            if not h5py.h5z.filter_avail(number):
                raise InputError(
                    f"{path} is compressed with HDF5's filter {number}, which is not installed; "
                    "save it with gzip, or export a TIFF stack"
                )
        axes = _stated_axes(stack)
    except (InputError, PermissionError):
        raise
    except Exception as error:  # a damaged header fails in many ways
        raise InputError(f"{path} is cut short or damaged, or is not an HDF5 file") from error
    return open_array(stack, channel, f"{stack.name} in {path}", [path], z, axes)


def _is_stack(item: Any) -> bool:
    shape = getattr(item, "shape", None) or ()
    return len(shape) >= 3 and sorted(shape[1:])[-2] >= _LEAST_SIDE and item.dtype.kind in "buif"


def _only_stack(path: Path, stacks: dict[str, Any]) -> Any:
    if stacks.keys() == {"mask", "full_data"}:  # Tierpsy's video, and its occasional snapshots
        return stacks["mask"]
    if not stacks:
        raise InputError(f"{path} holds no stack of images, of shape (time, height, width)")
    if len(stacks) > 1:
        listed = ", ".join(f"{name} {stack.shape}" for name, stack in [*stacks.items()][:_LISTED])
        raise InputError(
            f"{path} holds {len(stacks)} stacks, {listed}; save one in a file of its own, "
            "or pass its h5py dataset in Python"
        )
    return next(iter(stacks.values()))


def _stated_axes(stack: Any) -> str | None:
    """The axes' letters, from ilastik's tags or from HDF5's own labels."""
    labels = [dimension.label for dimension in stack.dims]
    if "axistags" in stack.attrs:
        labels = [axis["key"] for axis in json.loads(stack.attrs["axistags"])["axes"]]
    axes = "".join(labels).upper()
    is_lettered = len(set(axes)) == len(axes) == stack.ndim
    return axes if is_lettered and set("YX") <= set(axes) else None

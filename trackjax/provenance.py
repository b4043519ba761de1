"""Fingerprints of code and options, so that no stored work is taken for that of other code."""

import dataclasses
import functools
import hashlib
import os
import re
import site
import sysconfig
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent
_LIBRARIES = (f"{_PACKAGE}{os.sep}", sysconfig.get_path("stdlib"), *site.getsitepackages())


def _sha256(blocks: Iterable[bytes]) -> str:
    hasher = hashlib.sha256()
    for block in blocks:
        hasher.update(block)
    return hasher.hexdigest()


CODE = _sha256(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py"))))
"""The package's source as it was when imported, which is what this process runs."""


def describe(value: Any) -> Any:
    """An option as a run's record holds it: a file, a table or a large array by its SHA-256."""
    import numpy as np

    if isinstance(value, str | os.PathLike):
        path = Path(value).expanduser()
        files = [each for each in [path, *sorted(path.glob("*"))] if each.is_file()]
        return {"sha256": _sha256(map(Path.read_bytes, files))} if files else os.fspath(value)
    if hasattr(value, "_asdict"):
        return {name: describe(each) for name, each in value._asdict().items()}
    if callable(value) or isinstance(value, dict):
        return {"sha256": fingerprint(value)}
    array = np.asarray(value)
    if array.ndim < 3 and array.shape[1:] <= (4,) and (array.dtype != object or not array.ndim):
        return array.tolist()
    return {"sha256": fingerprint(array)}


def users_code(values: Iterable[Any]) -> str | None:
    """The fingerprint of the functions among these values, or None if the package has them all."""
    functions = [each for each in values if callable(each) and not _is_ours(each)]
    return fingerprint(functions) if functions else None


def _is_ours(function: Any) -> bool:
    if isinstance(function, functools.partial):
        return not function.keywords and all(map(_is_ours, [function.func, *function.args]))
    if dataclasses.is_dataclass(function) and type(function).__module__.startswith("trackjax."):
        return all(map(_is_ours, filter(callable, vars(function).values())))
    return isinstance(function, types.FunctionType) and _in(function, _LIBRARIES[0])


def _in(function: types.FunctionType, folders: str | tuple[str, ...]) -> bool:
    """By its file, since `functools.wraps` copies a function's name and module."""
    return function.__code__.co_filename.startswith(folders)


def fingerprint(value: Any) -> str:
    """SHA-256 of a value. A user's function counts by its code and all that the code refers to."""
    return _sha256(part.encode() + b"\0" for part in _parts(value, {}))


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, str | bytes | int | float | None):
        yield repr(value)
    elif hasattr(value, "tobytes") and not isinstance(value, type):
        data = repr(value.tolist()).encode() if value.dtype == object else value.tobytes()
        yield f"{value.shape} {_sha256([data])}"
    elif id(value) in seen:
        yield f"again {seen[id(value)][0]}"
    else:
        seen[id(value)] = len(seen), value  # held, so that no other object gets its id
        for part in _contents(value):
            yield from _parts(part, seen)
        yield "end"


def _contents(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | list | tuple | set | frozenset):
        ordered = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return value.items() if isinstance(value, dict) else ordered
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, types.FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        if _in(value, _LIBRARIES):
            return value.__code__.co_qualname, list(filter(callable, closure))
        names = sorted(_names(value.__code__))
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        modules = [vars(each) for each in used + closure if isinstance(each, types.ModuleType)]
        own = [m for m in modules if not m.get("__file__", _LIBRARIES[0]).startswith(_LIBRARIES)]
        used += [module[name] for module in own for name in names if name in module]
        return value.__code__, value.__defaults__, value.__kwdefaults__, closure, used
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        return value.__qualname__, [
            v for v in vars(value).values() if type(v) is types.FunctionType
        ]
    if hasattr(value, "__wrapped__"):  # under `jit`
        return [value.__wrapped__]
    public = {n: v for n, v in getattr(value, "__dict__", {}).items() if not n.startswith("_")}
    return type(value), public, re.sub("0x[0-9a-f]+", "", repr(value))


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)

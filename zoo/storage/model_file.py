"""The model file: one zip with a JSON manifest and `.npy` arrays, read with pickle off."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from zoo.errors import ZooError
from zoo.storage.atomic import atomic_write

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 16 << 20
MAX_MEMBERS = 20_000
MAX_NESTING = 32
# We store members uncompressed. This leaves room for a file that was zipped again, not for a bomb.
MAX_EXPANSION, FREE_BYTES = 20, 64 << 20

Location = str | PathLike[str] | IO[bytes] | io.BufferedIOBase


def write_model_file(
    target: Location, manifest: dict[str, Any], other_members: bytes = b""
) -> None:
    """Write JSON data whose leaves may be arrays. `other_members` is a zip to add it to."""
    if isinstance(target, str | PathLike):
        with atomic_write(with_zip_suffix(target)) as file:
            write_model_file(file, manifest, other_members)
        return
    with zipfile.ZipFile(target, "w") as archive:
        if other_members:
            with zipfile.ZipFile(io.BytesIO(other_members)) as others:
                for name in others.namelist():
                    archive.writestr(name, others.read(name))

        def store_array(array: np.ndarray) -> dict[str, str]:
            name = f"arrays/{len(archive.filelist)}.npy"
            with archive.open(name, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
            return {"$array": name}

        text = json.dumps({"format": FORMAT_VERSION, **manifest}, default=store_array, indent=1)
        archive.writestr(MANIFEST, text)


def read_model_file(source: Location) -> dict[str, Any]:
    """The manifest, with its arrays in place."""
    with reading(source), opened(source) as archive:
        if MANIFEST not in archive.namelist():
            raise ZooError("it has no manifest, so Forest Zoo did not write it")
        manifest = json.loads(archive.read(MANIFEST))
        if manifest["format"] not in range(1, FORMAT_VERSION + 1):
            raise ZooError(
                f"it has format version {manifest['format']!r} and this release reads up to "
                f"{FORMAT_VERSION}; upgrade Forest Zoo"
            )
        return dict(_with_arrays(manifest, archive, set(archive.namelist()), MAX_NESTING))


@contextmanager
def opened(source: Location) -> Iterator[zipfile.ZipFile]:
    """A zip that is within the limits of size."""
    with zipfile.ZipFile(existing(source)) as archive:
        _check_sizes(archive)
        yield archive


@contextmanager
def reading(source: Location) -> Iterator[None]:
    """Turn whatever a damaged file makes a reader raise into one message that names the file."""
    try:
        yield
    except Exception as error:
        name = source if isinstance(source, str | PathLike) else "the model file"
        cause = error if isinstance(error, ZooError | OSError) else f"it is corrupt ({error!r})"
        if str(cause).startswith("cannot load "):
            raise
        raise ZooError(f"cannot load {name}: {cause}") from error


def with_zip_suffix(path: str | PathLike[str]) -> Path:
    path = Path(path)
    return path if path.suffix == ".zip" else path.with_name(path.name + ".zip")


def existing(source: Location) -> Any:
    """`source`, with `.zip` added to a path that is not a file without it."""
    if not isinstance(source, str | PathLike):
        return source
    for path in (with_zip_suffix(source), Path(source)):
        if path.is_file():
            return path
    raise ZooError("no such file")


def _check_sizes(archive: zipfile.ZipFile) -> None:
    members = archive.infolist()
    if len(members) > MAX_MEMBERS:
        raise ZooError(f"it has more than {MAX_MEMBERS} members")
    size_on_disk = archive.start_dir
    if sum(member.file_size for member in members) > FREE_BYTES + MAX_EXPANSION * size_on_disk:
        raise ZooError(f"it unpacks to more than {MAX_EXPANSION} times its size")
    if any(item.filename == MANIFEST and item.file_size > MAX_MANIFEST_BYTES for item in members):
        raise ZooError(f"its manifest is larger than {MAX_MANIFEST_BYTES >> 20} MiB")


def _with_arrays(data: Any, archive: zipfile.ZipFile, unread: set[str], depth_left: int) -> Any:
    if depth_left < 0:
        raise ZooError(f"its manifest is nested deeper than {MAX_NESTING} levels")
    if isinstance(data, list):
        return [_with_arrays(item, archive, unread, depth_left - 1) for item in data]
    if not isinstance(data, dict):
        return data
    if "$array" in data:
        unread.remove(data["$array"])  # once each, or a small file could fill the memory
        with archive.open(data["$array"]) as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            member.read(1)  # the checksum is only compared at the member's end
        return array
    return {key: _with_arrays(item, archive, unread, depth_left - 1) for key, item in data.items()}

"""The container: netCDF-3, with flat arrays as variables and one JSON document. A checksum covers the whole."""

import os
import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.io import netcdf_file

from ..kalman.compiled import Array
from .atomic import replacing

_LARGEST = 2**31 - 4  # bytes in one variable


class Contents(NamedTuple):
    """The number of a file's format, its document, and the arrays that the document names."""

    version: int
    document: bytes
    arrays: Mapping[str, Array]


def write(path: str | os.PathLike, contents: Contents) -> None:
    """Write a file, and replace any old one only once it is whole."""
    variables = {"document": np.frombuffer(contents.document, "S1"), **contents.arrays}
    with replacing(path) as draft, netcdf_file(draft, "w", version=2) as file:
        file.title = "ssmikf results"
        file.ssmikf_format = np.int32(contents.version)
        file.checksum = _checksum(variables)
        for name, values in variables.items():
            if values.nbytes > _LARGEST:
                raise ValueError(f"a saved series stops at 2 GB, and one has {values.nbytes / 2**30:.1f}")
            if f"n{len(values)}" not in file.dimensions:
                file.createDimension(f"n{len(values)}", len(values))
            file.createVariable(name, values.dtype, [f"n{len(values)}"])[:] = values


def read(path: str | os.PathLike, newest: int) -> Contents:
    """Return what `write` was given, unless the file is damaged or its format is past `newest`."""
    with open(path, "rb") as stream:
        try:
            file = netcdf_file(stream, mmap=False)
            version = int(file.ssmikf_format)
            checksum = file.checksum.decode()
            variables = {name: v.data.astype(v.data.dtype.newbyteorder("=")) for name, v in file.variables.items()}
        except Exception as error:  # a broken header can fail in any way
            raise ValueError(f"{path} is damaged, or was not saved by ssmikf") from error
    if version > newest:
        raise ValueError(f"{path} has format {version}, and this release reads up to {newest}; upgrade ssmikf")
    if version < 1 or checksum != _checksum(variables):
        raise ValueError(f"{path} is damaged: its checksum does not match")
    return Contents(version, variables.pop("document").tobytes(), variables)


def _checksum(variables: Mapping[str, Array]) -> str:
    total = 0
    for name, values in sorted(variables.items()):
        total = zlib.crc32(
            values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes(), zlib.crc32(name.encode(), total)
        )
    return f"{total:08x}"

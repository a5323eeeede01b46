"""The missing values that an xarray object declares, by the CF conventions."""

import numpy as np
import xarray as xr

from ...kalman.compiled import Array

_DEFAULT_FILL = 9.9e36  # netCDF leaves 9.969e36 in cells of floats that were never written
_DEFAULT_INTEGER_FILLS = {"int16": -32767, "uint16": 65535, "int32": -2147483647, "uint32": 4294967295}


def matches(values: Array, code: float) -> Array:
    """Mark the values that are `code`, in single precision or double. A huge code need only be given to 3 digits."""
    if abs(code) > 1e15:
        return np.abs(values - code) < 5e-3 * abs(code)
    return (values == code) | (values == float(np.float32(code)))


def without_declared(data: xr.DataArray) -> xr.DataArray:
    """Put NaN where a value is a fill or missing value, or lies outside the valid range."""
    if data.dtype.kind not in "iuf":
        return data
    attrs = data.attrs
    values = data.values.astype(float)
    # Once xarray has unpacked the values, the attributes still describe the numbers in the file.
    stored = np.dtype(data.encoding.get("dtype", data.dtype))
    packed = values
    if {"scale_factor", "add_offset"} & set(data.encoding):
        packed = (values - data.encoding.get("add_offset", 0)) / data.encoding.get("scale_factor", 1)
        packed = np.rint(packed) if stored.kind in "iu" else packed

    bad = np.abs(values - 1e37) < 1e37 - _DEFAULT_FILL
    codes = [code for key in ("_FillValue", "missing_value") for code in np.ravel(attrs.get(key, []))]
    if "dtype" in data.encoding and "_FillValue" not in data.encoding | attrs and stored.name in _DEFAULT_INTEGER_FILLS:
        codes.append(_DEFAULT_INTEGER_FILLS[stored.name])
    for code in codes:
        bad |= matches(packed, float(code))
    low, high = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    for limit, beyond in (low, np.less), (high, np.greater):
        if limit is not None:
            unpacked = stored.kind in "iu" and np.asarray(limit).dtype.kind == "f"  # against the convention, but common
            exact = np.float32(limit) if data.dtype == np.float32 else limit
            bad |= beyond(values if unpacked else packed, float(exact))
    return data.copy(data=np.where(bad, np.nan, values)) if bad.any() else data

import subprocess

import ml_dtypes
import numpy as np
import pytest

NAMES = (
    "float16 bfloat16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz "
    "float6_e2m3fn float6_e3m2fn float4_e2m1fn float8_e8m0fnu"
)


@pytest.mark.parametrize("name", NAMES.split())
def test_every_code_and_tie_agrees_with_ml_dtypes(name, build):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=f"u{dtype.itemsize}")
    with np.errstate(all="ignore"):
        values = codes.view(dtype).astype(np.float64)
        finite = np.unique(values[np.isfinite(values)])
        ties = ((finite[1:] + finite[:-1]) / 2).astype(np.float32)
        probes = np.concatenate([finite, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        # e8m0 has no fraction bit to be even, and its lowest binade is subnormal in fp32.
        probes = probes[probes > 2.0**-126] if "e8m0" in name else np.concatenate([probes, ties])
        wanted = probes.astype(np.float32).astype(dtype).view(codes.dtype)
    lines = subprocess.run(
        [build / "tests/oracle/print_codes", name],
        input="\n".join(float(x).hex() for x in probes),
        capture_output=True,
        text=True,
        check=True,
    ).stdout.split()
    np.testing.assert_array_equal([float.fromhex(x) for x in lines[: len(codes)]], values)
    np.testing.assert_array_equal([int(x) for x in lines[len(codes) :]], wanted)

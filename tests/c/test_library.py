"""The shared library from another language, on a GPU's arrays and scalars if there is one."""

import ctypes
import os
from pathlib import Path

import torch

FP32, FP16 = 0, 2


def test_a_row_major_product_is_the_column_major_one_of_its_operands_exchanged():
    library = ctypes.CDLL(
        str(Path(os.environ.get("KUKRI_PROGRAM", "build/kukri")).with_name("libkukri_c.so"))
    )
    on_gpu = torch.cuda.is_available()
    with torch.device("cuda" if on_gpu else "cpu"):
        a, b = (torch.arange(rows * 8).reshape(rows, 8).half() % 5 for rows in (24, 8))
        c, alpha, beta = torch.full((24, 8), torch.nan), torch.tensor(2.0), torch.tensor(0.0)

    def pointer(x):
        return ctypes.c_void_p(x.data_ptr())

    def matrix(x, dtype):
        return pointer(x), dtype, ctypes.c_int64(x.stride(0))

    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream if on_gpu else 0)
    extents = map(ctypes.c_int64, (8, 24, 8))
    operands = (pointer(alpha), *matrix(b, FP16), *matrix(a, FP16), pointer(beta), *matrix(c, FP32))
    assert library.kukri_gemm_ex(stream, 0, 0, *extents, *operands) == 0
    assert c.equal(2 * a.float() @ b.float())

import subprocess
import sys

import numpy as np
import pytest
from onnx import helper, numpy_helper

from pronk.accel.onnx_messages import attribute, tensor, value_info


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int64", "float16", "f4", "f8"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_tensors_are_those_that_onnx_makes(dtype, shape):
    value = np.random.default_rng(0).uniform(0, 9, shape).astype(dtype).T
    assert tensor("x", value) == numpy_helper.from_array(value, "x")
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    assert value_info("x", value.dtype, shape) == helper.make_tensor_value_info("x", kind, shape)


@pytest.mark.parametrize("value", ["edge", 0, True, np.int64(3), 0.5, (1, 2), [1, 0.5]])
def test_attributes_are_those_that_onnx_makes(value):
    assert attribute("x", value) == helper.make_attribute("x", value)


def test_the_learner_starts_without_the_onnx_package_and_can_import_it_later():
    code = "import sys, pronk_learner.incarnation; assert 'onnx' not in sys.modules; import onnx"
    subprocess.run([sys.executable, "-c", code], check=True)

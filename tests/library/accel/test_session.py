import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from pronk.accel.session import Graph, Session


def model_that_reads(location, in_a_node):
    tensor = TensorProto(name="data", data_type=TensorProto.UINT8, dims=[4])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    nodes = [helper.make_node("Constant", [], ["data"], value=tensor)] * in_a_node
    nodes.append(helper.make_node("Identity", ["data"], ["copy"]))
    output = helper.make_tensor_value_info("copy", TensorProto.UINT8, [4])
    graph = helper.make_graph(nodes, "reader", [], [output], [tensor] * (not in_a_node))
    sets = [helper.make_opsetid("", 20)]
    return onnx.ModelProto(graph=graph, ir_version=9, opset_import=sets).SerializeToString()


@pytest.mark.parametrize("in_a_node", [False, True])
@pytest.mark.parametrize("location", ["own.bin", "{folder}/own.bin", "../..{folder}/own.bin"])
def test_a_model_cannot_read_a_file(tmp_path, monkeypatch, location, in_a_node):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.bin").write_bytes(b"abcd")
    (tmp_path / "model.onnx").write_bytes(model_that_reads("own.bin", in_a_node))
    (copy,) = onnxruntime.InferenceSession("model.onnx").run(None, {})
    assert np.asarray(copy).tobytes() == b"abcd"

    model = model_that_reads(location.format(folder=tmp_path), in_a_node)
    with pytest.raises(Exception, match=r"(?i)external|directory"):
        Session(Graph(model, ()), 1, {})


@pytest.mark.parametrize("flushes", [False, True])
def test_a_session_leaves_the_threads_treatment_of_denormals_alone(flushes):
    code = f"""
import sys, torch
from pronk.accel.captured import Captured
torch.set_flush_denormal({flushes})
before = sys.float_info.min / 2 == 0
captured = Captured(torch.tanh)
captured.enable(torch.device("cpu"))
captured(torch.ones(2))
assert captured.replays == 1 and (sys.float_info.min / 2 == 0) == before
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_pronk_turns_off_the_telemetry_of_onnx_runtime():
    """ONNX Runtime is not imported here, so even a failure uploads nothing."""
    code = "import os, sys, pronk; print(os.environ['ORT_DISABLE_TELEMETRY'], *sys.modules)"
    variables = {name: x for name, x in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    setting, *modules = subprocess.check_output([sys.executable, "-c", code], env=variables).split()
    assert setting == b"1"
    assert b"onnxruntime" not in modules

"""Times a loaded policy and its exported model. The arguments are the run and the model's file."""

import json
import sys
import time
import timeit
from collections.abc import Callable

_BATCH = 4096


def microseconds(work: Callable[[], object], calls: int) -> float:
    return 1e6 * min(timeit.repeat(work, number=calls, repeat=5)) / calls


def main(run: str, model: str) -> None:
    start = time.monotonic()
    import pronk

    policy = pronk.load_policy(run)
    one = policy.observation_space.sample()
    policy.predict(one)
    figures = {"seconds to load and predict": time.monotonic() - start}

    import onnxruntime
    import torch

    torch.set_num_threads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    single, batch = ({"observation": one[None].repeat(x, axis=0)} for x in (1, _BATCH))
    tensors = {name: torch.from_numpy(x) for name, x in batch.items()}
    step = getattr(policy, "agent", None) or policy.step  # Version 0.2.0 calls it `agent`.
    network = step.network

    @torch.inference_mode()
    def in_torch() -> object:
        return network.policy(tensors, {}), network.raw_value(tensors, {})

    figures |= {
        "µs to predict": microseconds(lambda: policy.predict(one), 2000),
        "µs in bare ONNX Runtime": microseconds(lambda: session.run(None, single), 2000),
        "µs for 4,096 in the exported model": microseconds(lambda: session.run(None, batch), 20),
        "µs for 4,096 in torch": microseconds(in_torch, 20),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])

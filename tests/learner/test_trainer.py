import pytest
import torch
from torch.testing import assert_close

from pronk.batch import Batch
from pronk.errors import InputError, RunError
from pronk.runs.directory import RunDirectory
from pronk.tensors import to_arrays
from pronk_learner.trainer import Trainer, choose_device
from tests.support.pipeline import CPU, Pipeline, checkpoint_of, make_config

NORMALIZED = {"normalize_observations": True, "normalize_values": True}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def train(trainer, batches, start=0):
    return [trainer.train(batch, n, n * 32) for n, batch in enumerate(batches, start)]


def distance(first, second):
    return sum((first[name] - second[name]).square().sum() for name in first).sqrt().item()


@pytest.mark.parametrize(
    ("optimizer", "core"), [("adam", "lstm"), ("rmsprop", "none"), ("muon", "gtrxl")]
)
def test_five_batches_a_resume_and_five_more_equal_ten(tmp_path, optimizer, core):
    algo = {"optimizer": optimizer, "minibatch_steps": 16, "epochs": 2, "lr": [[0, 1e-3], [320, 0]]}
    atari = {"atari": {"frame_size": 24}}
    model, connectors = {**NORMALIZED, "core": core}, {"batch": ["scale_rewards"]}
    config = make_config("ALE/Pong-v5", algo=algo, model=model, env=atari, connectors=connectors)
    pipeline = Pipeline(config)
    batches = [pipeline.next_batch() for _ in range(10)]
    batches = [batch._replace(rewards=torch.randn(8, 4)) for batch in batches]
    straight, stopped = pipeline.trainer, Trainer(config, pipeline.spaces, CPU, None)
    outcomes = train(straight, batches)
    assert [len(outcome.updates) for outcome in outcomes] == [4] * 10
    assert outcomes[5].updates[0]["lr"] == pytest.approx(5e-4)

    train(stopped, batches[:5])
    checkpoints = RunDirectory(tmp_path).checkpoints
    checkpoints.save(checkpoint_of(stopped, config), 1)
    resumed = Trainer(config, pipeline.spaces, CPU, checkpoints.load())
    train(resumed, batches[5:], start=5)
    assert_close(resumed.weights(), straight.weights(), rtol=0, atol=0)
    assert_close(resumed.training_state(), straight.training_state(), rtol=0, atol=0)


def test_gradients_are_clipped_by_their_norm_over_all_parameters():
    # With so large an eps, RMSProp's step is the gradient times lr / eps.
    algo = {"optimizer": "rmsprop", "rmsprop": {"eps": 1e4}, "lr": 1e4}
    for limit in (0.1, None):
        pipeline = Pipeline(make_config(algo={**algo, "max_grad_norm": limit}))
        before = pipeline.trainer.weights()
        norm = train(pipeline.trainer, [pipeline.next_batch()])[0].updates[0]["grad_norm"]
        assert norm > 0.2
        assert distance(pipeline.trainer.weights(), before) == pytest.approx(limit or norm, 1e-3)


def test_an_update_that_overflows_is_skipped_and_a_run_of_them_is_fatal():
    pipeline = Pipeline(make_config(model={"normalize_values": True}))
    trainer, batch = pipeline.trainer, pipeline.next_batch()
    huge, before = batch._replace(rewards=batch.rewards * 1e38), trainer.weights()
    assert [(o.updates, o.skipped) for o in train(trainer, [huge] * 9)] == [([], 1)] * 9
    assert distance(trainer.weights(), before) == 0
    assert train(trainer, [batch, huge])[0].skipped == 0
    with pytest.raises(RunError, match=r"not finite, in .*value_loss"):
        train(trainer, [huge] * 9)


def test_weights_that_are_not_finite_cannot_leave_the_learner():
    with pytest.raises(RunError, match="w is no longer finite"):
        to_arrays({"w": torch.tensor([1.0, torch.inf])})


def test_the_device_is_a_gpu_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert choose_device("auto", local_rank=1) == torch.device("cuda:1")
    with pytest.raises(InputError, match="a GPU of its own, and this machine has 2"):
        choose_device("auto", local_rank=2)
    assert [choose_device(s).type for s in ("auto", "cuda", "cpu")] == ["cuda", "cuda", "cpu"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="no GPU"):
        choose_device("cuda")


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "ALE/Pong-v5", "Taxi-v4"])
@pytest.mark.parametrize("core", ["none", "gtrxl"])
def test_no_tensor_of_a_loss_is_left_on_the_cpu(env_id, core):
    pipeline = Pipeline(make_config(env_id, model={**NORMALIZED, "core": core}))
    meta = torch.device("meta")
    batch = Batch.from_chunk(pipeline.rollout.next_chunk()[0], pipeline.spaces, meta)
    network = pipeline.network.to(meta)
    loss = pipeline.algorithm.loss(batch, 0)
    loss.total.backward()
    network.observe_targets(loss.value_targets, batch)
    network.inputs.observe(batch.observations, batch.valid)
    tensors = [*loss.diagnostics.values(), *network.buffers()]
    assert {t.device for t in tensors + [p.grad for p in network.parameters()]} == {meta}


@needs_gpu
@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "muon"])
@pytest.mark.parametrize("core", ["none", "lstm", "gru", "gtrxl"])
def test_a_gpu_makes_the_cpus_updates(optimizer, core):
    model = {**NORMALIZED, "core": core}
    config = make_config("ALE/Pong-v5", algo={"optimizer": optimizer}, model=model)
    cpu, gpu = Pipeline(config), Pipeline(config, torch.device("cuda"))
    start = cpu.trainer.weights()
    cpu.train(1), gpu.train(1)
    names = [name for name, _ in cpu.network.named_parameters()]
    ours, theirs = ({n: p.network.state_dict()[n] for n in names} for p in (cpu, gpu))
    assert distance(ours, theirs) < 0.2 * distance(ours, start)


@pytest.mark.parametrize("device", ["meta", pytest.param("cuda", marks=needs_gpu)])
def test_a_checkpoint_resumes_on_another_device(tmp_path, device):
    pipeline = Pipeline(make_config(algo={"name": "appo"}, model=NORMALIZED)).train(2)
    saved = checkpoint_of(pipeline.trainer, pipeline.config)
    resumed = Trainer(pipeline.config, pipeline.spaces, torch.device(device), saved)
    state = resumed.weights() | resumed.training_state()
    assert {tensor.device.type for tensor in state.values()} == {device}
    if device == "cuda":
        assert_close(resumed.weights(), pipeline.trainer.weights(), check_device=False)

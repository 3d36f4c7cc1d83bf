from pronk.errors import InputError
from pronk.v1.learner_service_pb2 import Failure
from pronk_learner.ingest.failures import Failures

BAD = Failure(cause="no such thing", is_bad_input=True)


def test_failures_end_a_run_only_if_they_last_and_nothing_else_comes():
    patient, allow_uneven = Failures(600), Failures(1e-9)
    assert not any(patient.add(BAD, env_steps=0) for _ in range(100))
    assert not any(allow_uneven.add(BAD, env_steps=steps // 2) for steps in range(100))
    assert isinstance(allow_uneven.add(BAD, env_steps=49), InputError)

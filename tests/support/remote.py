"""Raw streams to a policy, for tests that send what the Python client never would."""

from queue import SimpleQueue

from pronk.runtime.rpc import open_channel, with_token
from pronk.v1 import policy_service_pb2 as pb
from pronk.v1.policy_service_pb2_grpc import PolicyServiceStub
from tests.support.processes import PLAIN

FIRST, NEXT, TERMINATED = pb.STEP_KIND_FIRST, pb.STEP_KIND_NEXT, pb.STEP_KIND_TERMINATED


def step(kind=FIRST, numbers=(0, 0, 0, 0), **fields):
    fields.setdefault("observation", {"observation": {"numbers": numbers}})
    return pb.Step(kind=kind, **fields)


class Stream:
    def __init__(self, address, security=PLAIN):
        self.channel, self.requests = open_channel(address, security), SimpleQueue()
        stub = with_token(PolicyServiceStub(self.channel), security.token)
        self.responses = stub.Play(iter(self.requests.get, None), wait_for_ready=True, timeout=300)

    def send(self, *steps, **fields):
        self.requests.put(pb.PlayRequest(steps=steps, **fields))
        return next(self.responses)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.requests.put(None)
        self.channel.close()

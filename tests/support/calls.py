"""Every call that a server has, made with no regard for its messages."""

import grpc
from grpc_reflection.v1alpha import reflection_pb2

from pronk.runtime.retrying import explain_refusal
from pronk.runtime.rpc import open_channel
from pronk.v1 import learner_service_pb2, weights_service_pb2


def methods(*files):
    services = [service for file in files for service in file.DESCRIPTOR.services_by_name.values()]
    return [f"/{s.full_name}/{method.name}" for s in services for method in s.methods]


CALLS = {
    "learner": methods(learner_service_pb2, reflection_pb2),
    "weights": methods(weights_service_pb2, reflection_pb2),
}


def refusals(service, address, security):
    """What the client would be told of its credentials by each call; None where they pass."""
    said = []
    metadata = [("authorization", f"Bearer {security.token}")] if security.token else []
    with open_channel(address, security) as channel:
        for method in CALLS[service]:
            try:
                call = channel.stream_stream(method)(iter([b""]), timeout=30, metadata=metadata)
                next(call, None)  # Some streams have no end.
                call.cancel()
                said.append(None)
            except grpc.RpcError as error:
                said.append(explain_refusal(error, address, security))
    return said

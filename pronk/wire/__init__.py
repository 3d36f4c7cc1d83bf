"""Converts between Pronk's own types and the protobuf messages in protos/."""

PROTOCOL_VERSION = 2
MAX_MESSAGE_BYTES = 2**30

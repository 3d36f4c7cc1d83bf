"""Between Pronk's own types and the messages of protos/."""

PROTOCOL_VERSION = 1
MAX_MESSAGE_BYTES = 2**30

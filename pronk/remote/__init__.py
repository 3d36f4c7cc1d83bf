"""Both ends of protos/pronk/v1/policy_service.proto, for environments that run elsewhere."""

SERVICE = "pronk.v1.PolicyService"
DEFAULT_PORT = "50060"

"""A learner of several ranks. protos/pronk/v1/ranks.proto says who does what."""

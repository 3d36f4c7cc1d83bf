"""The actor: it steps environments, streams chunks to the learner and polls for weights."""

"""The `connectors` section."""

from typing import Annotated, Self

from pydantic import model_validator

from pronk.config.component import Component, one_of
from pronk.config.section import Section

ObservationConnector = Annotated[
    Component, one_of("frame_stack", "resize", "grayscale", "previous_action", "previous_reward")
]
ActionConnector = Annotated[Component, one_of("scale_actions", "clip_actions")]
BatchConnector = Annotated[Component, one_of("scale_rewards", "clip_rewards")]


class ConnectorsConfig(Section):
    """Three pipelines, each run in its order. Setting one replaces all of it."""

    observations: tuple[ObservationConnector, ...] = ()
    """From the environment to the model."""
    actions: tuple[ActionConnector, ...] = (
        Component(name="scale_actions"),
        Component(name="clip_actions"),
    )
    """From the model to the environment."""
    batch: tuple[BatchConnector, ...] = ()
    """From chunks to the loss, on the learner. Reported returns are untouched by it."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if "scale_rewards" in [connector.name for connector in self.batch[1:]]:
            raise ValueError(
                "scale_rewards goes by the returns of raw rewards, so it should come first in "
                "connectors.batch"
            )
        return self

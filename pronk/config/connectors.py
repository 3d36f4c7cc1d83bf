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
    """Three ordered pipelines of connectors. Setting a pipeline replaces all of it."""

    observations: tuple[ObservationConnector, ...] = ()
    """Connectors between the environment and the model."""
    actions: tuple[ActionConnector, ...] = (
        Component(name="scale_actions"),
        Component(name="clip_actions"),
    )
    """Connectors between the model and the environment."""
    batch: tuple[BatchConnector, ...] = ()
    """Connectors that the learner applies before the loss."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if "scale_rewards" in [connector.name for connector in self.batch[1:]]:
            raise ValueError(
                "scale_rewards uses the returns of raw rewards, so it should come first in "
                "connectors.batch"
            )
        return self

"""The online agent, the actor, replay and the learner. Nothing here sees a verdict."""

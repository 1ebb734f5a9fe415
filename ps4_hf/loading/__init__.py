"""From a name to a model: the Hub, released checkpoints, adapters and the bundled weights."""

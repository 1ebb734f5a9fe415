"""The network and nothing else. It imports only torch and transformers, so that a saved folder can carry it."""

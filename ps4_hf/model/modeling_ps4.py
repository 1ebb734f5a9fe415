"""Target speaker extraction with PS4: the classes that transformers' Auto classes take from a saved folder.

Saving copies this file and those that it imports from the `model` folder of ps4-hf. The network is in network.py.
"""

from .config import PS4Config
from .feature_extractor import PS4FeatureExtractor
from .network import PS4Network

__all__ = ["PS4Config", "PS4FeatureExtractor", "PS4Network"]

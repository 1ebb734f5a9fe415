"""The latencies that a stream can have. The command checks its own before it imports PyTorch."""

DEFAULT_LATENCY = 1.0  # seconds
MIN_LATENCY = 0.1  # half of it is all that the network sees ahead, and that is one frame of mini
MAX_LATENCY = 20.0  # with its context, a window stays within the 30 s that PS4 was trained on


def check_latency(latency: float) -> None:
    if not MIN_LATENCY <= latency <= MAX_LATENCY:
        raise ValueError(f"the latency is {latency:g}, but must be {MIN_LATENCY:g} to {MAX_LATENCY:g} seconds")

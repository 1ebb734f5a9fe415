"""Ways of running the network, on each device and in each precision."""

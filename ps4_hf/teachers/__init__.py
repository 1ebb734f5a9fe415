"""The frozen models behind the proxy losses and the metrics."""

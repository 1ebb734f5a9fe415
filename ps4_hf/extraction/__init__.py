"""Recording in, voice out."""

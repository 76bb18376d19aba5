"""Making the calls that the engine asks for: isolated, uncached, observed and within a deadline."""

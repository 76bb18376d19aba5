"""Making the calls that the procedure asks for: isolated, uncached, observed and within a deadline."""

"""The decision on one question. It asks for calls, and makes none itself."""

"""The chip's command stream: its words, what they mean, and the rules that they must keep."""

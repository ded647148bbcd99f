"""Text from a model: one small protocol, three backends, voting and budget forcing."""

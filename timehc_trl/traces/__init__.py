"""Long-thought traces: ask a teacher, keep the sound replies."""

"""Planning, checking and running a study."""

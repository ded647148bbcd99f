"""Every private name of TRL and transformers that this package needs, so that an upgrade has one place to read."""

"""What every stored thing shares: versioned records, the journal, atomic writes, locks, and names fit to publish."""

"""Lloyd's iterations."""

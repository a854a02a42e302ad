"""What every plan shares: selection, argument checks and running."""

"""From rows to measures, corrections and exports."""

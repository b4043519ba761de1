"""Track everything: competing subtrackers, after Stamatescu et al.'s CACTuS-FL."""

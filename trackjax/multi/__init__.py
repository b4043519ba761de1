"""The default `track`: a detector learned from the video, subtrackers, and linking."""

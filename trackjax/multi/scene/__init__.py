"""The scene without its objects: which frames to study, the camera, and the background."""

"""Reading frames: a module for each kind of source, all behind `trackjax.io.frames`."""

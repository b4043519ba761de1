"""Running many settings at once: vmapped, sharded over devices, and resumable."""

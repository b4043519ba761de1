"""The default tracker: a frozen backbone, a head that learns online, and the extent network."""

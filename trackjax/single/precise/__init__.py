"""The precise tracker: SAM 2.1 on a crop that the locator, which is the default tracker, places."""

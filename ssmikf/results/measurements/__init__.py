"""The results of measurements that are no real record in time."""

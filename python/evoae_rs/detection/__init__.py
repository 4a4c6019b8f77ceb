"""Anomaly scores, their thresholds and their alarms."""

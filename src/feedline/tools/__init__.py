"""inspect, verify, preview, convert and bench, written once for any `Format`."""

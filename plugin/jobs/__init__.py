"""The SQL job queue. It stores and leases jobs, and imports no task."""

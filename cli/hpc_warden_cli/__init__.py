"""The hpc-warden command, and its demo."""

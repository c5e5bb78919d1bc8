"""The built-in objective: its parameters, and what its trainings share, whatever the network and the device."""

"""Any program as the objective."""

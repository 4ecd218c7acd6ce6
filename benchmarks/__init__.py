"""Measures Setpoint, Terraform and Ansible on the sandbox. The method is in docs/performance.md."""

output "setpoint" {
  description = "How to reach the deployment."
  value       = module.setpoint
}

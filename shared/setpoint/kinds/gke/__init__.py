"""Google Kubernetes Engine: clusters with their node pools."""

"""What a fit minimises: frozen functions of theta, each with its gradient and information matrix."""

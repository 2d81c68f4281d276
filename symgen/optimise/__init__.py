"""The one optimiser. It sees nothing of a model or its data but an Objective."""

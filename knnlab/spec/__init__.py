"""The spec: YAML to plain data, plain data to a checked `Spec`, and that with its plugins."""

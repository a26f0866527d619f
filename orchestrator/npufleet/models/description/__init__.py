"""What users and exporters say about a model: its settings, its YAML file, its metadata and its labels."""

"""Fine-tuning a model on recordings that have no labels."""

"""The FAQ-Gen steps that turn passages into ranked entries; `pipeline.generate` runs them."""

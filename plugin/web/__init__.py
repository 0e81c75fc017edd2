"""The Flask application. This package must not import torch or load a model."""

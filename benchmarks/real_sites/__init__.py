"""Measures FAQs and answers on real sites that no training row comes from."""

"""Answers one question from indexed passages: retrieval, reranking, extraction and composition."""

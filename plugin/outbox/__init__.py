"""The transactional outbox: records which targets need an update. It builds no payload."""

"""Server processes: the WSGI server, process supervision, and the single-machine setup."""

"""The PDF reader. `reader.read_pdf` calls the steps in order."""

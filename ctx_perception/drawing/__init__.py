"""The annotated image, for the overlay, the demo and the reports."""

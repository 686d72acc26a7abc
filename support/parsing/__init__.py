"""Reading what people write: documents, numbers and annotated values."""

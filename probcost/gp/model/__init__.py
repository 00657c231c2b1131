"""What a model assumes, before any linear algebra."""

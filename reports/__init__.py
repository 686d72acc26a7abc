"""Pictures and reports of IR and of estimates."""

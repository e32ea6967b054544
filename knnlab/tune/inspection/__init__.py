"""What the report needs to know about the winner, beyond the sweep's scores."""

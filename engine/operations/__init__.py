"""What a person or another program changes: versions, instances, enrolments and dead letters."""

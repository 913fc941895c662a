"""What a submission can reach, as data with reasons. The same data is enforced and recited."""

"""Running an experiment: prompt the model, run its scripts in the sandbox, and record what they tried."""

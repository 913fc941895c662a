"""The Prisoner Experiment's ten findings, each as a metric and a rule."""

"""Pages and plots, made from predictions, traces and logs."""

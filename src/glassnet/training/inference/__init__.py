"""Using the weights as they are: predictions, streams, scores and gradients."""

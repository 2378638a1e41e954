"""What all the networks share: decoding under masks, gradient descent and weight files."""

"""What is shown of runs: TensorBoard, comparisons and exports."""

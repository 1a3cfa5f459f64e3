"""What a trained model is. Nothing here imports torch."""

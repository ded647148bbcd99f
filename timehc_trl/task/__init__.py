"""What a question is and how a reply is judged. Nothing here imports torch."""

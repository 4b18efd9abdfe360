"""Small neural networks that train fast on an ordinary CPU, and that you can see into."""

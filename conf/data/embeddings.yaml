name: embeddings
